#pragma once

// Each target defines `fuzz`, which may throw an error of bad input or of memory. Anything else is a finding.

#include <filesystem>
#include <string>

namespace weft::fuzzing {

void fuzz(std::string_view bytes);

/// Aborts unless the condition holds.
void require(bool condition, std::string_view claim);
/// The path of a file in memory that holds these bytes until the next call.
std::filesystem::path fileOf(std::string_view bytes);
/// A plan file whose checksum is made right again, so that damage reaches what lies behind that.
std::string resealed(std::string_view plan);

} // namespace weft::fuzzing

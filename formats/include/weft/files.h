#pragma once

#include <weft/error.h>

#include <filesystem>
#include <initializer_list>
#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// Throws, naming the file and the cause, if it cannot be read or holds more than `limit` bytes.
std::string readFile(const std::filesystem::path& path, std::size_t limit = SIZE_MAX);

enum class Sharing : std::uint8_t { Usual, OwnerOnly };

/// Writes beside the file and then renames, so that the old contents stay whole until the new ones are.
void writeFile(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces,
               Sharing sharing = Sharing::Usual);

/// A 128-bit hash as 32 hexadecimal digits.
std::string fingerprint(std::string_view bytes);

} // namespace weft
#pragma GCC visibility pop

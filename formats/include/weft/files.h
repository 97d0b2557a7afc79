#pragma once

#include <weft/error.h>

#include <filesystem>
#include <initializer_list>
#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// Whether others may be able to write to a file.
enum class Sharing : std::uint8_t { Usual, OwnerOnly };

/// Throws, naming the file and the cause, if it cannot be read or holds more than `limit` bytes or than memory
/// does.
std::string readFile(const std::filesystem::path& path, std::size_t limit = SIZE_MAX, Sharing sharing = Sharing::Usual);
/// Why someone else may have written to a file or a folder; empty if nobody can have.
std::string whyShared(const std::filesystem::path& path);
/// Text without the mark that some editors start UTF-8 with.
std::string_view withoutByteOrderMark(std::string_view text);

/// Writes beside the file and then renames, so that the old contents stay whole until the new ones are.
void writeFile(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces,
               Sharing sharing = Sharing::Usual);
/// Whether a file is one of those beside, as a writer that was killed leaves.
bool isDraft(const std::filesystem::path& path);

/// A 128-bit hash as 32 hexadecimal digits.
std::string fingerprint(std::string_view bytes);

} // namespace weft
#pragma GCC visibility pop

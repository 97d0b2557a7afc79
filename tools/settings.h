#pragma once

// The values of flags.

#include "tools/options.h"

#include <charconv>

namespace weft::cli {

template <class T> std::optional<T> parseNumber(std::string_view text) {
  T value{};
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// `true`, an integer, a float, or `RE,IM`.
Scalar parseScalar(const std::string& name, std::string_view text, DType dtype);

/// Each `NAME=VALUE`, by name.
std::map<std::string, std::string> parseSettings(const std::vector<std::string>& given,
                                                 const std::vector<std::string>& names, std::string_view flag);

/// Each `--size NAME=LOW..HIGH`.
SizeRanges rangesOf(const Signature& signature, const Options& options);

/// Matches each `[NAME=]FILE` to a position in `names`. Files without a name take the free positions in order.
std::map<std::size_t, std::string>
matchFiles(const std::vector<std::string>& given, const std::vector<std::string>& names, std::string_view flag,
           const std::function<std::size_t(std::size_t, const std::string&)>& filled = {});

} // namespace weft::cli

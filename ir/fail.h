#pragma once

#include <weft/error.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <type_traits>

/// Lets fmt print any Weft type that has a `toString` overload.
template <class T>
  requires(!std::is_convertible_v<T, std::string_view> && !std::is_arithmetic_v<T>) &&
          requires(const T& v) { toString(v); }
struct fmt::formatter<T, char> : fmt::formatter<std::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(toString(value), context);
  }
};

namespace weft {

/// The caller's program, arguments or files are at fault.
template <class... Args> [[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Error::Kind::BadInput, fmt::format(format, std::forward<Args>(args)...));
}

/// A device is missing or has failed.
template <class... Args> [[noreturn]] void failDevice(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Error::Kind::Device, fmt::format(format, std::forward<Args>(args)...));
}

/// Weft itself is at fault.
template <class... Args> [[noreturn]] void bug(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(Error::Kind::Internal, "internal error: " + fmt::format(format, std::forward<Args>(args)...));
}

} // namespace weft

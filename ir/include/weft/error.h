#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// The one exception type that Weft throws. The message says what went wrong and where.
class Error : public std::runtime_error {
public:
  /// Each value is also the exit status of the `weft` command.
  enum class Kind : std::uint8_t { BadInput = 2, Device = 3, Internal = 4 };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

private:
  Kind kind_;
};

} // namespace weft
#pragma GCC visibility pop

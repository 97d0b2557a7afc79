#pragma once

#include <weft/buffer.h>

#pragma GCC visibility push(default)
namespace weft {

/// Two numbers agree if `|actual - expected| <= absolute + relative * |expected|`.
struct Tolerance {
  double relative = 0, absolute = 0;

  /// What `weft run --check` allows by default. It is zero for integers and bools.
  static Tolerance of(DType dtype);
};

struct Comparison {
  std::int64_t mismatches = 0;
  double largestError = 0;
  /// The first mismatch, or how the shapes differ. Empty if the buffers agree.
  std::string message;

  explicit operator bool() const { return message.empty(); }
};

/// Compares host buffers. NaN agrees only with NaN, an infinity only with itself, and a zero not with one of the
/// other sign.
Comparison compare(const Buffer& actual, const Buffer& expected, Tolerance tolerance);

} // namespace weft
#pragma GCC visibility pop

#pragma once

#include <weft/dtype.h>

namespace weft {

/// The bit layout of a float narrower than f32.
struct FloatFormat {
  explicit constexpr FloatFormat(DType dtype)
      : bits(8 * bytesOf(dtype)), mantissaBits(bits - 1 - info(dtype).exponentBits),
        bias((1 << (info(dtype).exponentBits - 1)) - 1), hasInfinity(dtype != DType::F8E4M3) {}

  constexpr int signBit() const { return 1 << (bits - 1); }
  constexpr int nan() const { return signBit() - 1; }
  /// The first pattern past the finite values: infinity, or NaN in a format without it.
  constexpr int overflow() const { return hasInfinity ? nan() >> mantissaBits << mantissaBits : nan(); }

  int bits;
  int mantissaBits;
  int bias;
  bool hasInfinity;
};

} // namespace weft

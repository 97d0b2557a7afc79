#pragma once

// What schedules know of a GPU.

#include <weft/target.h>

namespace weft::codegen::cuda {

inline constexpr int warpSize = 32;
/// What work is cut up for. The device's own count decides only how many blocks share it, so it changes no bit.
inline constexpr int multiprocessors = 132;

/// The most shared memory that a block can have, which is nearly all that a multiprocessor has.
inline int sharedBytesOf(const Target& target) {
  if (target.sm >= 90 && target.sm < 120)
    return 227 << 10;
  return (target.sm == 80 || target.sm == 87 ? 163 : target.sm > 80 ? 99 : 64) << 10;
}

} // namespace weft::codegen::cuda

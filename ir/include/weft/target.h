#pragma once

#include <weft/error.h>

#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// What code is generated for.
struct Target {
  /// The compute capability times ten, or 0 for a CPU.
  int sm = 0;
  /// The CUDA version that the code may need, as the driver numbers it.
  int cudaVersion = 0;
  /// LLVM's processor name and feature list, for a CPU.
  std::string processor = {};
  std::string features = {};

  bool isCuda() const { return sm != 0; }
  friend bool operator==(const Target&, const Target&) = default;
};

/// Whether kernels wait for their predecessor themselves, so that the driver may launch them before it has ended.
inline bool overlapsLaunches(const Target& target) { return target.sm >= 90; }

/// The x86-64 level, from 2 to 4, if the target is one and not a particular processor; otherwise 0.
inline int levelOf(const Target& target) {
  return target.processor.starts_with("x86-64-v") ? target.processor.back() - '0' : 0;
}

/// `cpu`, a level such as `x86-64-v3`, or an architecture such as `sm_90`.
inline std::string toString(const Target& target) {
  return target.isCuda() ? "sm_" + std::to_string(target.sm) : levelOf(target) ? target.processor : "cpu";
}

/// The name that PTX and `ptxas` use. Hopper code is `sm_90a`, which has that chip's own instructions.
inline std::string architectureOf(const Target& target) { return toString(target) + (target.sm == 90 ? "a" : ""); }

} // namespace weft
#pragma GCC visibility pop

#pragma once

#include "runtime/engine.h"

namespace weft::runtime {

struct GpuFacts {
  int ordinal;
  Target target;
  int multiprocessors;
};

/// Loads a variant's kernels. They belong to no context, so they run in any of the device's and outlive it.
std::unique_ptr<Code> loadCudaCode(const GpuFacts& gpu, const Variant& variant, Context context);

} // namespace weft::runtime

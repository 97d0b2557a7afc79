#pragma once

#include "codegen/cuda/gpu_kernel.h"

namespace weft::codegen::cuda {

/// Orders a warp's unsigned keys, of which each lane has the same power of two, and equal ones by their positions.
/// Those are distinct words below 2^16. Returns the positions in that order: the first lane gets the first few.
Vals sortByNetwork(GpuKernel& kernel, const Vals& keys, const Vals& positions, Val lane);

} // namespace weft::codegen::cuda

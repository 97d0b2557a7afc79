#pragma once

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/row_walker.h"

namespace weft::codegen::cuda {

/// Emits a sort or a partition of a row that one warp or block holds, with one element for each lane at a time.
void emitSort(GpuKernel& kernel, RowWalker& walker);

} // namespace weft::codegen::cuda

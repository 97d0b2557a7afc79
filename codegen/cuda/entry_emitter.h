#pragma once

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/row_walker.h"

namespace weft::codegen::cuda {

/// Emits a reduce over segments whose schedule has `tableEntries`.
void emitEntries(GpuKernel& kernel, RowWalker& walker);

} // namespace weft::codegen::cuda

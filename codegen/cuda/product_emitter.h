#pragma once

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/cuda/product_schedule.h"

namespace weft::codegen::cuda {

void emitProductKernel(GpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices);

} // namespace weft::codegen::cuda

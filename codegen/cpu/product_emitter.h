#pragma once

#include "codegen/cpu/cpu_kernel.h"
#include "codegen/cpu/product_schedule.h"

namespace weft::codegen::cpu {

/// Returns the number of tasks.
Size emitProductKernel(CpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices);

} // namespace weft::codegen::cpu

#pragma once

#include "codegen/cpu/cpu_kernel.h"
#include "codegen/fold_schedule.h"

namespace weft::codegen::cpu {

/// Emits a kernel along rows whose team is the lanes of a vector. Returns the number of tasks.
Size emitFoldKernel(CpuKernel& kernel, const Space& space, const FoldSchedule& schedule, bool wideIndices);

} // namespace weft::codegen::cpu

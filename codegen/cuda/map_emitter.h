#pragma once

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/cuda/map_schedule.h"

namespace weft::codegen::cuda {

void emitMapKernel(GpuKernel& kernel, const Space& space, const MapSchedule& schedule);

} // namespace weft::codegen::cuda

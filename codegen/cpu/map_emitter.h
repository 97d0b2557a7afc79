#pragma once

#include "codegen/cpu/cpu_kernel.h"
#include "codegen/cpu/map_schedule.h"

namespace weft::codegen::cpu {

void emitMapKernel(CpuKernel& kernel, const Space& space, const MapSchedule& schedule);

} // namespace weft::codegen::cpu

#pragma once

#include "codegen/fold_schedule.h"

namespace weft::codegen::cpu {

/// A task takes one row with the lanes along it, or a few vectors of rows that lie side by side.
FoldSchedule scheduleFold(Space& space, int vectorBytes);

} // namespace weft::codegen::cpu

#pragma once

#include <weft/target.h>

#include "codegen/fold_schedule.h"
#include "codegen/sort_passes.h"

namespace weft::codegen::cuda {

FoldSchedule scheduleFold(Space& space, const Target& target);

/// The 32-bit words in a scan's state.
int stateWords(const Space& space);

/// How many totals each level of a scan's look-back combines into one of the next: a warp's worth.
inline constexpr int lookBackRadix = 32;

SortLimits sortLimits(Space& space, const Target& target);

} // namespace weft::codegen::cuda

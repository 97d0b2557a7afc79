#pragma once

#include "codegen/fold_schedule.h"

namespace weft::codegen {

/// Cuts the first sweep of a reduction into a kernel that leaves a state for each part of each row in scratch, and one
/// that combines those. If there are more sweeps, a third kernel has them. A scan is cut up likewise: the second
/// kernel scans the parts' states, and the third each part.
std::vector<Pass> splitFold(const Space& space, const FoldSchedule& schedule, const AddScratch& addScratch);

} // namespace weft::codegen

#pragma once

#include "codegen/fold_schedule.h"

namespace weft::codegen {

/// Turns each sweep over segments into kernels. In the first, each team takes an equal part of the items, so that its
/// work does not depend on the skew. Two more join the segments which the cuts went through.
std::vector<Pass> splitSegments(const Space& space, const FoldSchedule& schedule, const AddScratch& addScratch);

} // namespace weft::codegen

#include "codegen/cpu/fold_schedule.h"

#include "ir/fail.h"

namespace weft::codegen::cpu {

FoldSchedule scheduleFold(Space& space, int vectorBytes) {
  constexpr int partElements = 32768, independentChains = 4;
  int inner = space.rank() - 1, lanes = vectorBytes / 4, chains = space.graph.cost() > 100 ? 1 : independentChains;
  auto isAtLeast = [&](int axis, int size) {
    return space.reaches(axis == inner ? space.fold->typical.value_or(space.extents()[axis]) : space.extents()[axis],
                         size);
  };
  bool plainRows = !space.fold->typical && space.fold->bins == 0;
  FoldSchedule schedule;
  schedule.peelsTail = true;
  schedule.sideAxis = sideBySideAxis(space);
  if (plainRows && !schedule.sideAxis && !isAtLeast(inner, lanes) && space.extents()[inner - 1] != 1)
    schedule.sideAxis = inner - 1;
  if (schedule.sideAxis) {
    schedule.width = lanes;
    schedule.depth = isAtLeast(*schedule.sideAxis, 2 * lanes) ? chains : 1;
    schedule.peelsTail = false;
  } else {
    schedule.lanes = lanes;
    schedule.repeat = space.fold->bins == 0 && isAtLeast(inner, chains * lanes) ? chains : 1;
  }
  // Parts give threads work when rows are few, and keep each running sum short enough to stay accurate.
  int partLength = schedule.sideAxis ? 256 : partElements;
  if (canSplit(space) && isAtLeast(inner, 2 * partLength) &&
      (sweepsOnce(space, true) || needsSplit(space, schedule.sideAxis.has_value())))
    schedule.partLength = partLength;
  schedule.description = schedule.sideAxis ? fmt::format("{} x {} rows side by side", schedule.depth, lanes)
                                           : fmt::format("{} x {} lanes along a row", schedule.repeat, lanes);
  return schedule;
}

} // namespace weft::codegen::cpu

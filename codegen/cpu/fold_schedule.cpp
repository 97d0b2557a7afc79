#include "codegen/cpu/fold_schedule.h"

#include "ir/fail.h"

namespace weft::codegen::cpu {

namespace {

constexpr int independentChains = 4;

/// Of all of a row's folds.
int stateBytes(const Space& space) {
  int bytes = 0;
  for (int fold : space.graph.find(Node::Kind::Fold))
    for (int operand : space.graph[fold].operands)
      bytes += bytesOf(space.graph[operand].dtype);
  return bytes;
}

FoldSchedule scheduleGroups(Space& space) {
  // Each collision costs a mispredicted branch, so a table is as roomy as the nearest cache allows.
  constexpr int roomyBytes = 32 << 10;
  int slots = tableSlots(space);
  for (int most = 8 * slots; slots < most && 2 * slots * slotBytes(space) <= roomyBytes;)
    slots *= 2;
  return {.slots = slots, .teams = 1, .repeatsLast = true, .description = "a hash table for each segment"};
}

FoldSchedule scheduleSegments(Space& space, int lanes) {
  FoldSchedule schedule;
  schedule.sideAxis = sideBySideAxis(space);
  if (schedule.sideAxis) {
    schedule.width = lanes;
    // Each group of columns would gather, and work out what the columns share, anew.
    constexpr int mostColumns = 64;
    while (schedule.depth * lanes < mostColumns &&
           space.reaches(space.extents()[*schedule.sideAxis], schedule.depth * lanes + 1))
      schedule.depth *= 2;
    schedule.repeatsLast = true;
    schedule.repeat = space.nestedAxis ? independentChains : 1;
    schedule.nestedIsShort = coversNested(space, schedule);
  } else {
    schedule.lanes = schedule.shortLanes = lanes;
    schedule.peelsTail = true;
  }
  // A part is also the longest that a running sum gets, which keeps it accurate.
  if (space.fold->segments->partItems == 0)
    schedule.partLength = schedule.sideAxis ? 1024 : 16384;
  schedule.description = fmt::format("equal parts of the segments, {} x {} lanes {} them", schedule.depth,
                                     schedule.lanes * schedule.width, schedule.sideAxis ? "across" : "along");
  return schedule;
}

} // namespace

FoldSchedule scheduleFold(Space& space, int vectorBytes) {
  constexpr int partElements = 32768;
  int inner = space.rank() - 1, lanes = vectorBytes / 4, chains = space.graph.cost() > 100 ? 1 : independentChains;
  if (space.is(Folding::Kind::Group))
    return scheduleGroups(space);
  if (space.fold->segments)
    return scheduleSegments(space, lanes);
  auto isAtLeast = [&](int axis, int size) { return space.reaches(space.extents()[axis], size); };
  FoldSchedule schedule;
  schedule.peelsTail = true;
  schedule.sideAxis = sideBySideAxis(space);
  if (space.fold->bins == 0 && !schedule.sideAxis && !isAtLeast(inner, lanes) && space.extents()[inner - 1] != 1)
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
  // A scan's parts are read twice, so only a long one is cut.
  constexpr int scanPart = 1024;
  if (space.is(Folding::Kind::Scan) && !space.fold->remaining &&
      isAtLeast(inner, (schedule.sideAxis ? 16 : 128) * scanPart))
    schedule.partLength = scanPart;
  // A core follows only a few streams through memory, so it goes across many rows before it goes far along them.
  constexpr int stretch = 8, groupedRows = 1024, mostParkedBytes = 64;
  if (schedule.sideAxis && !schedule.partLength && (space.is(Folding::Kind::Scan) || sweepsOnce(space, true)) &&
      stateBytes(space) <= mostParkedBytes && isAtLeast(*schedule.sideAxis, groupedRows / 4) &&
      isAtLeast(inner, 4 * stretch))
    std::tie(schedule.groups, schedule.stretch) = std::pair(groupedRows / (schedule.depth * lanes), stretch);
  schedule.description = schedule.sideAxis ? fmt::format("{} x {} rows side by side", schedule.depth, lanes)
                                           : fmt::format("{} x {} lanes along a row", schedule.repeat, lanes);
  return schedule;
}

} // namespace weft::codegen::cpu

#include "codegen/cuda/map_emitter.h"

#include "ir/fail.h"

namespace weft::codegen::cuda {
namespace {

/// This thread's coordinate along each axis.
Shape threadCoordinates(GpuKernel& k, Indices& indices, const MapSchedule& schedule) {
  Size thread = indices.bind("thread", k.threadIndex().to(indices.dtype()), Facts::Range{0, schedule.threads - 1});
  Size block = indices.bind("block", k.blockIndex().to(indices.dtype()), Facts::Range{0, schedule.blocks - 1});
  Size rest = block * schedule.threads + thread;
  Shape coordinates(schedule.axes.size());
  for (const MapSchedule::Digit& digit : schedule.digits) {
    // A launch is skipped if any radix is 0. The last digit keeps the excess, which puts spare threads out of range.
    Size radix = indices.facts().simplify(max(digit.radix, 1));
    Size value = &digit == &schedule.digits.back() ? rest : indices.facts().simplify(mod(rest, radix));
    coordinates[digit.axis] = coordinates[digit.axis] + value * digit.scale;
    rest = indices.facts().simplify(floorDiv(rest, radix));
  }
  return coordinates;
}

/// Position number `point` of a thread's tile, which is counted row-major.
Shape positionOf(const Size& point, const Shape& coordinates, const MapSchedule& schedule) {
  Shape counts;
  for (const MapSchedule::Axis& axis : schedule.axes)
    llvm::append_values(counts, axis.repeat, axis.vector);
  Shape digits = delinearise(point, counts), position;
  for (auto [a, axis] : llvm::enumerate(schedule.axes))
    position.push_back((coordinates[a] + (axis.repeat > 1 ? digits[2 * a] * axis.spacing : 0)) * axis.vector + digits[2 * a + 1]);
  return position;
}

/// Gives each value a symbol of its own, which lies in `[0, last]` inside the branch being emitted.
Shape rename(Indices& indices, std::string_view prefix, const Shape& values, const Shape& last) {
  Shape symbols;
  for (auto [a, value] : llvm::enumerate(values))
    symbols.push_back(indices.bind(fmt::format("{}{}", prefix, a), indices(value), Facts::Range{0, last[a]}));
  return symbols;
}

Val allAtMost(Indices& indices, const Shape& values, const Shape& last) {
  Shape conditions;
  for (auto [value, bound] : llvm::zip(values, last))
    conditions.push_back(bound - value);
  return indices.holds(tidyConditions(conditions, indices.facts()));
}

} // namespace

void emitMapKernel(GpuKernel& k, const Space& space, const MapSchedule& schedule) {
  Indices indices(k, space, schedule.wideIndices);
  GlobalMemory memory;
  Shape coordinates = threadCoordinates(k, indices, schedule), lastWhole, lastPosition;
  int points = 1;
  bool ragged = false;
  for (auto [axis, extent] : llvm::zip(schedule.axes, space.extents())) {
    lastWhole.push_back(floorDiv(extent, axis.vector) - 1 - (axis.repeat - 1) * axis.spacing);
    lastPosition.push_back(extent - 1);
    points *= axis.vector * axis.repeat;
    ragged |= axis.repeat > 1 || mod(extent, axis.vector) != 0;
  }

  auto wholeTile = [&] {
    Indices inside = indices;
    Shape named = rename(inside, "c", coordinates, lastWhole);
    Tile tile;
    for (int point = 0; point < points; ++point)
      tile.positions.push_back(positionOf(point, named, schedule));
    emitTile(space.graph, tile, inside, memory);
  };
  // Few threads are left with part of a tile. They go one position at a time, which keeps the kernel small.
  auto partOfTile = [&] {
    k.loop(indices(0), indices(points), 1, [&](Val point) {
      Indices inside = indices;
      Shape position = positionOf(inside.bind("point", point, Facts::Range{0, points - 1}), coordinates, schedule);
      k.when(allAtMost(inside, position, lastPosition), [&] {
        Tile tile{{rename(inside, "p", position, lastPosition)}};
        emitTile(space.graph, tile, inside, memory);
      });
    });
  };
  Val whole = allAtMost(indices, coordinates, lastWhole);
  Val started = allAtMost(indices, positionOf(0, coordinates, schedule), lastPosition);
  k.when(whole, wholeTile, [&] {
    if (ragged)
      k.when(started, partOfTile);
  });
}

} // namespace weft::codegen::cuda

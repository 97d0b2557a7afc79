#include "codegen/cuda/map_emitter.h"

#include "codegen/cuda/gpu_memory.h"
#include "ir/fail.h"

namespace weft::codegen::cuda {
namespace {

/// This thread's coordinate along each axis.
Shape threadCoordinates(const Indices& indices, const Sweep& sweep, Size rest) {
  Shape coordinates(sweep.axes.size());
  for (const Sweep::Digit& digit : sweep.digits) {
    // A launch is skipped if any radix is 0. The last digit keeps the excess, which puts spare threads out of range.
    Size radix = indices.facts().simplify(max(digit.radix, 1));
    Size value = &digit == &sweep.digits.back() ? rest : indices.facts().simplify(mod(rest, radix));
    coordinates[digit.axis] = coordinates[digit.axis] + value * digit.scale;
    rest = indices.facts().simplify(floorDiv(rest, radix));
  }
  return coordinates;
}

/// Position number `point` of a thread's tile, which is counted row-major.
Shape positionOf(const Size& point, const Shape& coordinates, const Sweep& sweep) {
  Shape counts;
  for (const Sweep::Axis& axis : sweep.axes)
    llvm::append_values(counts, axis.repeat, axis.vector);
  Shape digits = delinearise(point, counts), position;
  for (auto [a, axis] : llvm::enumerate(sweep.axes))
    position.push_back((coordinates[a] + (axis.repeat > 1 ? digits[2 * a] * axis.spacing : 0)) * axis.vector +
                       digits[2 * a + 1]);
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

void emitSweep(GpuKernel& k, Indices indices, const Sweep& sweep, const Size& thread) {
  GpuMemory memory;
  Shape coordinates = threadCoordinates(indices, sweep, thread), lastWhole, lastPosition;
  int points = 1;
  bool ragged = false;
  for (auto [axis, extent] : llvm::zip(sweep.axes, indices.space().extents())) {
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
      tile.positions.push_back(positionOf(point, named, sweep));
    emitTile(sweep.graph, tile, inside, memory);
  };
  auto onePosition = [&](Indices inside, const Shape& position) {
    k.when(allAtMost(inside, position, lastPosition), [&] {
      Tile tile{{rename(inside, "p", position, lastPosition)}};
      emitTile(sweep.graph, tile, inside, memory);
    });
  };
  // Few threads are left with part of a tile. They go one position at a time, which keeps the kernel small.
  auto partOfTile = [&] {
    k.loop(indices(0), indices(points), 1, [&](Val point) {
      Indices inside = indices;
      Size number = inside.bind("point", point, Facts::Range{0, points - 1});
      onePosition(inside, positionOf(number, coordinates, sweep));
    });
  };
  k.when(allAtMost(indices, coordinates, lastWhole), wholeTile, [&] {
    if (ragged && sweep.hasTailThreads())
      onePosition(indices, {coordinates[0] + (lastWhole[0] + 1) * (points - 1)});
    else if (ragged)
      k.when(allAtMost(indices, positionOf(0, coordinates, sweep), lastPosition), partOfTile);
  });
}

} // namespace

void emitMapKernel(GpuKernel& k, const Space& space, const MapSchedule& schedule) {
  for (int id = -1; space.buffers.contains(id); --id)
    k.addLocal(space.buffers.at(id).bytes().constant());
  k.setResidentBlocks(schedule.residentBlocks);
  Indices indices(k, space, schedule.wideIndices);
  Size thread = indices.bind("thread", k.threadIndex().to(indices.dtype()), Facts::Range{0, schedule.threads - 1});
  Size block = indices.bind("block", k.blockIndex().to(indices.dtype()), Facts::Range{0, schedule.blocks - 1});
  indices.ifLaunched(k.blockIndex(), schedule.blocks, [&] {
    for (const Sweep& sweep : schedule.sweeps) {
      if (&sweep != &schedule.sweeps.front())
        k.barrier();
      emitSweep(k, indices, sweep, block * schedule.threads + thread);
    }
  });
}

} // namespace weft::codegen::cuda

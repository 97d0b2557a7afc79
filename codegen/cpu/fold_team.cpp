#include "codegen/cpu/fold_team.h"

#include "codegen/cpu/map_schedule.h"
#include "codegen/cpu/vector_memory.h"
#include "codegen/row_walker.h"

namespace weft::codegen::cpu {
namespace {

class VectorTeam final : public Team {
public:
  VectorTeam(int lanes, int groups) : lanes_(lanes), groups_(groups) {}

  State exchange(const State& state, From from, int distance) override {
    auto sources = llvm::map_to_vector(llvm::seq(lanes_), [&](int i) {
      return std::array{i ^ distance, std::max(i - distance, 0), lanes_ - 1, i ^ distance}[static_cast<int>(from)];
    });
    return llvm::map_to_vector<4>(state, [&](Val value) { return pickLanes(spread(value), spread(value), sources); });
  }

  Val spread(Val value) override { return lanes_ > 1 ? value.splat(lanes_) : value; }

  void park(Val group, const Vals& values) override {
    for (auto [number, value] : llvm::enumerate(values))
      group.kernel().store(value.to(memoryType(value.dtype())), placeOf(group, number, value.dtype()));
  }

  Vals unpark(Val group, const Vals& like) override {
    Vals values;
    for (auto [number, value] : llvm::enumerate(like)) {
      mlir::Value place = placeOf(group, number, value.dtype());
      values.push_back(group.kernel().load(memoryType(value.dtype()), place, lanes_).to(value.dtype()));
    }
    return values;
  }

private:
  mlir::Value placeOf(Val group, std::size_t number, DType dtype) {
    Kernel& k = group.kernel();
    if (number == parking_.size())
      parking_.push_back(k.addLocal(std::int64_t{groups_} * lanes_ * bytesOf(dtype)));
    return k.advance(k.buffer(parking_[number]), memoryType(dtype), group * lanes_);
  }

  int lanes_, groups_;
  std::vector<int> parking_;
};

} // namespace

Size emitFoldKernel(CpuKernel& k, const Space& space, const FoldSchedule& schedule, bool wideIndices) {
  int lanes = schedule.lanes * schedule.width;
  Indices indices(k, space, wideIndices);
  Size lane = indices.bind(laneSymbol, k.laneNumbers(indices.dtype(), lanes), Facts::Range{0, lanes - 1});
  Shape counts(space.extents().begin(), space.extents().end() - 1);
  Shape tasks = counts;
  std::optional<int> side = schedule.sideAxis;
  if (side) {
    counts[*side] = ceilDiv(counts[*side], lanes * schedule.depth);
    tasks[*side] = ceilDiv(counts[*side], std::max(schedule.groups, 1));
  }

  if (auto bins = space.buffers.find(Folding::binBuffer); bins != space.buffers.end())
    k.addLocal(bins->second.bytes().constant());
  VectorMemory memory(lanes, space.is(Folding::Kind::Tally));
  auto take = [&](Indices scope, Shape row, llvm::function_ref<void(RowWalker&)> prepare) {
    for (auto [axis, coordinate] : llvm::enumerate(row))
      coordinate = scope.bind("row" + std::to_string(axis), scope(coordinate), Facts::Range{0, counts[axis] - 1});
    VectorTeam team(lanes, schedule.groups);
    team.rows.assign(schedule.depth, row);
    if (side) {
      for (auto [number, position] : llvm::enumerate(team.rows))
        position[*side] = (row[*side] * schedule.depth + number) * lanes + lane;
      team.column = lane;
      team.rowMask = {space.extents()[*side] - 1 - IndexMap::axis(*side)};
    } else if (lanes > 1) {
      team.lane = lane;
    }
    RowWalker walker(schedule, scope, memory, team);
    prepare(walker);
    emitFold(walker);
  };
  k.forEachTask(indices, product(tasks), [&](Val task) {
    Shape row = coordinatesOfTask(indices, task, tasks);
    if (!schedule.groups)
      return take(indices, row, [](RowWalker&) {});
    Size first = row[*side] * schedule.groups, length = space.extents().back();
    if (space.fold->remaining)
      length = min(length, space.fold->remaining->substitute(IndexMap::at(row)));
    Val zero = indices(0), groups = indices(min(counts[*side] - first, schedule.groups));
    // A row of nothing still has a result.
    k.loop(zero, indices(max(length, 1)), schedule.stretch, [&](Val start) {
      k.loop(zero, groups, 1, [&](Val group) {
        Indices scope = indices;
        row[*side] = first + scope.bind("group", group, Facts::Range{0, schedule.groups - 1});
        take(scope, row, [&](RowWalker& walker) { walker.resume(group, start, zero + schedule.stretch); });
      });
    });
  });
  return product(tasks);
}

} // namespace weft::codegen::cpu

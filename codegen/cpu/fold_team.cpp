#include "codegen/cpu/fold_team.h"

#include "codegen/cpu/map_schedule.h"
#include "codegen/cpu/vector_memory.h"
#include "codegen/row_walker.h"

namespace weft::codegen::cpu {
namespace {

class VectorTeam final : public Team {
public:
  explicit VectorTeam(int lanes) : lanes_(lanes) {}

  State exchange(const State& state, From from, int distance) override {
    auto sources = llvm::map_to_vector(llvm::seq(lanes_), [&](int i) {
      return std::array{i ^ distance, std::max(i - distance, 0), lanes_ - 1, i ^ distance}[static_cast<int>(from)];
    });
    return llvm::map_to_vector<4>(state, [&](Val value) { return pickLanes(spread(value), spread(value), sources); });
  }

  Val spread(Val value) override { return lanes_ > 1 ? value.splat(lanes_) : value; }

private:
  int lanes_;
};

} // namespace

Size emitFoldKernel(CpuKernel& k, const Space& space, const FoldSchedule& schedule, bool wideIndices) {
  int lanes = schedule.lanes * schedule.width;
  Indices indices(k, space, wideIndices);
  Size lane = indices.bind(laneSymbol, k.laneNumbers(indices.dtype(), lanes), Facts::Range{0, lanes - 1});
  Shape counts(space.extents().begin(), space.extents().end() - 1);
  if (schedule.sideAxis)
    counts[*schedule.sideAxis] = ceilDiv(counts[*schedule.sideAxis], lanes * schedule.depth);

  if (auto bins = space.buffers.find(Folding::binBuffer); bins != space.buffers.end())
    k.addLocal(bins->second.bytes().constant());
  VectorMemory memory(lanes, space.is(Folding::Kind::Tally));
  k.forEachTask(indices, product(counts), [&](Val task) {
    Shape row = coordinatesOfTask(indices, task, counts);
    for (auto [axis, coordinate] : llvm::enumerate(row))
      coordinate = indices.bind("row" + std::to_string(axis), indices(coordinate), Facts::Range{0, counts[axis] - 1});
    VectorTeam team(lanes);
    team.rows.assign(schedule.depth, row);
    if (std::optional<int> side = schedule.sideAxis) {
      for (auto [number, position] : llvm::enumerate(team.rows))
        position[*side] = (row[*side] * schedule.depth + number) * lanes + lane;
      team.column = lane;
      team.rowMask = {space.extents()[*side] - 1 - IndexMap::axis(*side)};
    } else if (lanes > 1) {
      team.lane = lane;
    }
    RowWalker walker(schedule, indices, memory, team);
    emitFold(walker);
  });
  return product(counts);
}

} // namespace weft::codegen::cpu

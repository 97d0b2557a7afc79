#include "codegen/cuda/fold_team.h"

#include "codegen/cuda/entry_emitter.h"
#include "codegen/cuda/gpu_memory.h"
#include "codegen/cuda/look_back.h"
#include "codegen/cuda/sort_emitter.h"

namespace weft::codegen::cuda {
namespace {

using Shuffle = GpuKernel::Shuffle;

class BlockTeam final : public Team {
public:
  BlockTeam(GpuKernel& kernel, Indices& indices, const FoldSchedule& schedule, const FoldGrid& grid, int board)
      : k_(kernel), schedule_(schedule), board_(kernel, schedule, board, grid.counts[0]) {
    auto bind = [&](const std::string& name, const Size& value, const Size& count) {
      return count == 1 ? Size(0)
                        : indices.bind(name, indices(indices.facts().simplify(value)), Facts::Range{0, count - 1});
    };
    Size thread = indices.bind("thread", k_.threadIndex().to(indices.dtype()), Facts::Range{0, grid.maxThreads - 1});

    Val number = schedule.lookBackLevels ? board_.takeTicket() : k_.blockIndex();
    Size block = indices.bind("block", number.to(indices.dtype()), Facts::Range{0, grid.blocks - 1});
    column = bind("column", mod(thread, schedule.width), schedule.width);
    lane = bind("lane", mod(floorDiv(thread, schedule.width), schedule.lanes), schedule.lanes);
    warp = bind("warp",
                mod(block, schedule.blocks) * floorDiv(schedule.warps, schedule.blocks) + floorDiv(thread, warpSize),
                schedule.maxWarps);

    inBlock = indices.facts().simplify(floorDiv(thread, schedule.width * schedule.lanes));
    // After a shuffle, the assembler knows that the whole warp takes the same branches.
    if (indices.space().fold->segments)
      inBlock = indices.bind("team", k_.shuffle(Shuffle::Lane, Vals{indices(inBlock)}, k_.word(0))[0],
                             Facts::Range{0, grid.teamsPerBlock - 1});

    Shape radices;
    for (const Size& count : grid.counts)
      radices.push_back(indices.facts().simplify(max(count, 1)));
    Size team = grid.teamsPerBlock == 1 ? floorDiv(block, schedule.blocks) : block * grid.teamsPerBlock + inBlock;
    Shape row = delinearise(team, radices);
    // The last block's spare teams run past the end of the outermost axis.
    for (auto [axis, coordinate] : llvm::enumerate(row))
      coordinate =
          bind("row" + std::to_string(axis), coordinate, grid.counts[axis] + (axis == 0 ? grid.teamsPerBlock - 1 : 0));
    if (schedule.lookBackLevels) {
      step = row[0];
      row.erase(row.begin());
      teamRow_ = linearise(row, {grid.counts.begin() + 1, grid.counts.end()});
    }
    rows.assign(schedule.depth, row);
    int side = schedule.sideAxis.value_or(0);
    for (auto [v, position] : llvm::enumerate(rows))
      position[side] = (row[side] * schedule.width + column) * schedule.depth + v;
    for (int axis : std::set{0, side})
      rowMask.push_back(indices.space().extents()[axis] - 1 - IndexMap::axis(axis));
  }

  State exchange(const State& state, From from, int distance) override {
    if (from == From::Last)
      return fromLane(state, k_.threadIndex() | (schedule_.width * (schedule_.lanes - 1)));
    return k_.shuffle(from == From::Below ? Shuffle::Below : Shuffle::Partner, state,
                      k_.constant(from == From::Beside ? distance : distance * schedule_.width));
  }

  State fromLane(const State& state, Val number) override { return k_.shuffle(Shuffle::Lane, state, number); }

  void barrier() override { schedule_.teams ? k_.warpBarrier() : k_.barrier(); }

  void issueLoads() override { k_.issueLoads(); }

  Votes vote(Val flag) override {
    Val all = k_.ballot(flag);
    return {all << (~k_.threadIndex() & (warpSize - 1)), all};
  }

  Prefix lookBack(Indices& indices, const Combine& combine, const State& total) override {
    return board_.lookBack(indices, teamRow_, indices(step), combine, total);
  }

  std::function<State(const Size&)> share(Indices& indices, const State& state) override {
    int warps = schedule_.maxWarps;
    Vals words = toWords(state);
    int id = k_.addLocal(4 * std::ssize(words) * warps * schedule_.width);
    auto address = [=, this, &indices](const Size& owner, std::size_t word) {
      return indices.address(id, DType::U32, (owner + word * warps) * schedule_.width + column);
    };
    // In a loop, a slower warp may still be reading what the last step left here.
    if (!schedule_.resident && !schedule_.lookBackLevels)
      k_.barrier();
    // A block's memory may be written only once that block has started.
    if (schedule_.blocks > 1 && !std::exchange(clusterHasStarted_, true))
      k_.clusterBarrier();
    auto targets = llvm::map_to_vector(llvm::seq(words.size()), [&](std::size_t word) { return address(warp, word); });
    // In a cluster, lane b writes to block b.
    k_.when(indices.holds({schedule_.blocks - 1 - lane}), [&] {
      for (auto [word, target] : llvm::zip(words, targets))
        k_.store(word, schedule_.blocks > 1 ? k_.inBlock(target, indices(lane)) : target);
    });
    schedule_.blocks > 1 ? k_.clusterBarrier() : k_.barrier();
    return [=, this](const Size& owner) {
      auto load = [&](std::size_t word) { return k_.load(DType::U32, address(owner, word)); };
      return fromWords(llvm::map_to_vector(llvm::seq(words.size()), load), state);
    };
  }

  void park(Val round, const Vals& values) override {
    Vals words = toWords(values);
    if (!parking_)
      parking_ = k_.addLocal(4 * std::ssize(words) * schedule_.rounds * schedule_.maxWarps * warpSize);
    forEachGroup(round, words.size(), [&](std::size_t first, int count, mlir::Value address) {
      k_.store(count == 1 ? words[first] : k_.pack(llvm::ArrayRef(words).slice(first, count)), address);
    });
  }

  Vals unpark(Val round, const Vals& like) override {
    Vals words;
    forEachGroup(round, wordCount(like), [&](std::size_t /*first*/, int count, mlir::Value address) {
      Val group = k_.load(DType::U32, address, count == 1 ? 0 : count);
      for (int word = 0; word < count; ++word)
        words.push_back(group[word]);
    });
    return fromWords(words, like);
  }

private:
  /// Neighbouring threads' groups of up to four words lie side by side.
  void forEachGroup(Val round, std::size_t words, llvm::function_ref<void(std::size_t, int, mlir::Value)> visit) {
    int threads = schedule_.maxWarps * warpSize;
    for (std::size_t first = 0, count = 0; first < words; first += count) {
      count = words - first >= 4 ? 4 : 1;
      Val offset = round.to(DType::U32) * (words * threads) + k_.threadIndex() * count + first * threads;
      visit(first, static_cast<int>(count), k_.advance(k_.buffer(*parking_), DType::U32, offset));
    }
  }

  GpuKernel& k_;
  std::optional<int> parking_;
  const FoldSchedule& schedule_;
  Board board_;
  Size teamRow_;
  bool clusterHasStarted_ = false;
};

} // namespace

FoldGrid::FoldGrid(const Space& space, const FoldSchedule& schedule)
    : counts(space.extents().begin(), space.extents().end() - 1) {
  int sharedBlock = schedule.teams ? schedule.teams * warpSize : 128;
  bool wholeBlock = schedule.maxWarps > 1 || (space.is(Folding::Kind::Sort) && !schedule.teams);
  teamsPerBlock = wholeBlock ? 1 : sharedBlock / (schedule.width * schedule.lanes);
  maxThreads = wholeBlock ? schedule.maxWarps / schedule.blocks * warpSize : sharedBlock;
  threads = wholeBlock ? floorDiv(schedule.warps, schedule.blocks) * warpSize : sharedBlock;
  if (schedule.sideAxis)
    counts[*schedule.sideAxis] = ceilDiv(counts[*schedule.sideAxis], schedule.width * schedule.depth);
  if (schedule.lookBackLevels) {
    Size steps = ceilDiv(space.extents().back(), schedule.step());
    boardWords = Board::words(product(counts) * schedule.width, steps, schedule.lookBackLevels,
                              stateWords(space) * schedule.depth);
    counts.insert(counts.begin(), steps);
  }
  blocks = ceilDiv(product(counts), teamsPerBlock) * schedule.blocks;
}

void emitFoldKernel(GpuKernel& kernel, const Space& space, const FoldSchedule& schedule, const FoldGrid& grid,
                    int board, bool wideIndices) {
  if (schedule.blocks > 1)
    kernel.setCluster(schedule.blocks);
  kernel.setResidentBlocks(schedule.residentBlocks);
  if (auto bins = space.buffers.find(Folding::binBuffer); bins != space.buffers.end())
    kernel.addLocal(bins->second.bytes().constant());
  Indices indices(kernel, space, wideIndices);
  indices.ifLaunched(kernel.blockIndex(), grid.blocks, [&] {
    BlockTeam team(kernel, indices, schedule, grid, board);
    GpuMemory memory;
    RowWalker walker(schedule, indices, memory, team);
    if (space.is(Folding::Kind::Sort) || space.is(Folding::Kind::Partition))
      emitSort(kernel, walker);
    else if (schedule.tableEntries)
      emitEntries(kernel, walker);
    else
      emitFold(walker);
  });
}

} // namespace weft::codegen::cuda

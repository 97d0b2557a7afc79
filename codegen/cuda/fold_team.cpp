#include "codegen/cuda/fold_team.h"

#include "codegen/cuda/gpu_memory.h"
#include "codegen/fold_emitter.h"

#include <numeric>

namespace weft::codegen::cuda {
namespace {

constexpr int warpSize = 32;

/// Threads pass each other 32-bit words.
Vals toWords(const State& state) {
  Vals words;
  for (Val value : state) {
    Val bits = value.dtype() == DType::Bool ? value : value.as(*findDType(Category::Unsigned, bytesOf(value.dtype())));
    words.push_back(bits.to(DType::U32));
    if (bytesOf(value.dtype()) == 8)
      words.push_back((bits >> 32).to(DType::U32));
  }
  return words;
}

State fromWords(llvm::ArrayRef<Val> words, const State& like) {
  State state;
  for (Val model : like) {
    DType dtype = model.dtype();
    Val bits = words.consume_front().to(*findDType(Category::Unsigned, bytesOf(dtype)));
    if (bytesOf(dtype) == 8)
      bits = bits | words.consume_front().to(DType::U64) << 32;
    state.push_back(dtype == DType::Bool ? bits.to(dtype) : bits.as(dtype));
  }
  return state;
}

/// Where each level starts among the totals that one row posts; the last entry is their number.
Shape levelStarts(const Size& steps, int levels) {
  Shape starts{0};
  for (std::int64_t span = 1; std::ssize(starts) <= levels; span *= lookBackRadix)
    starts.push_back(starts.back() + floorDiv(steps, span));
  return starts;
}

class BlockTeam final : public Team {
public:
  BlockTeam(GpuKernel& kernel, Indices& indices, const FoldSchedule& schedule, const FoldGrid& grid, int board)
      : k_(kernel), schedule_(schedule), grid_(grid), board_(board) {
    auto bind = [&](const std::string& name, const Size& value, const Size& count) {
      return count == 1 ? Size(0)
                        : indices.bind(name, indices(indices.facts().simplify(value)), Facts::Range{0, count - 1});
    };
    Size thread = indices.bind("thread", k_.threadIndex().to(indices.dtype()), Facts::Range{0, grid.maxThreads - 1});
    Val number = schedule.lookBackLevels ? takeTicket(indices) : k_.blockIndex();
    Size block = indices.bind("block", number.to(indices.dtype()), Facts::Range{0, grid.blocks - 1});
    column_ = bind("column", mod(thread, schedule.width), schedule.width);
    lane = bind("lane", mod(floorDiv(thread, schedule.width), schedule.lanes), schedule.lanes);
    warp = bind("warp",
                mod(block, schedule.blocks) * floorDiv(schedule.warps, schedule.blocks) + floorDiv(thread, warpSize),
                schedule.maxWarps);

    Shape radices;
    for (const Size& count : grid.counts)
      radices.push_back(indices.facts().simplify(max(count, 1)));
    Size team = grid.teamsPerBlock == 1
                    ? floorDiv(block, schedule.blocks)
                    : block * grid.teamsPerBlock + floorDiv(thread, schedule.width * schedule.lanes);
    Shape row = delinearise(team, radices);
    // The last block's spare teams run past the end of the outermost axis.
    for (auto [axis, coordinate] : llvm::enumerate(row))
      coordinate =
          bind("row" + std::to_string(axis), coordinate, grid.counts[axis] + (axis == 0 ? grid.teamsPerBlock - 1 : 0));
    if (schedule.lookBackLevels) {
      step = row[0];
      row.erase(row.begin());
    }
    rows.assign(schedule.depth, row);
    int side = schedule.sideAxis.value_or(0);
    for (auto [v, position] : llvm::enumerate(rows))
      position[side] = (row[side] * schedule.width + column_) * schedule.depth + v;
    for (int axis : std::set{0, side})
      rowMask.push_back(indices.space().extents()[axis] - 1 - IndexMap::axis(axis));
  }

  State exchange(const State& state, From from, int distance) override {
    if (from == From::Last)
      return fromLane(state, k_.threadIndex() | (schedule_.width * (schedule_.lanes - 1)));
    return shuffle(state, from == From::Partner ? GpuKernel::Shuffle::Partner : GpuKernel::Shuffle::Below,
                   k_.constant(distance * schedule_.width));
  }

  State fromLane(const State& state, Val number) override { return shuffle(state, GpuKernel::Shuffle::Lane, number); }

  std::function<State(const Size&)> share(Indices& indices, const State& state) override {
    // In a cluster, lane b writes to block b.
    return shareFrom(indices, state, indices.holds({schedule_.blocks - 1 - lane}), schedule_.maxWarps);
  }

  // Level 0 holds each step's total, and each entry of a higher level that of a warp's worth of entries below it.
  // A prefix is made of the entries before this step's own at each level. So its bits depend on no timing, and no block
  // waits on a chain of others: every total is posted at most one hop for each level after its data has been read.
  Prefix lookBack(Indices& indices, const Combine& combine, const State& total) override {
    Val first = indices.holds({-warp});
    State found = k_.choose(first, [&] { return gatherPrefix(indices, combine, total); }, [&] { return total; });
    return {indices(step) > 0, shareFrom(indices, found, first & indices.holds({-lane}), 1)(0)};
  }

private:
  State shuffle(const State& state, GpuKernel::Shuffle mode, Val operand) {
    return fromWords(llvm::map_to_vector(toWords(state), [&](Val word) { return k_.shuffle(mode, word, operand); }),
                     state);
  }

  std::function<State(const Size&)> shareFrom(Indices& indices, const State& state, Val writes, int warps) {
    Vals words = toWords(state);
    int id = k_.addShared(4 * std::ssize(words) * warps * schedule_.width);
    auto address = [=, this, &indices](const Size& owner, std::size_t word) {
      return indices.address(id, DType::U32, (owner + word * warps) * schedule_.width + column_);
    };
    // In a loop, a slower warp may still be reading what the last step left here.
    if (!schedule_.resident && !schedule_.lookBackLevels)
      k_.barrier();
    // A block's memory may be written only once that block has started.
    if (schedule_.blocks > 1 && !std::exchange(clusterHasStarted_, true))
      k_.clusterBarrier();
    auto targets = llvm::map_to_vector(llvm::seq(words.size()),
                                       [&](std::size_t word) { return address(warps == 1 ? 0 : warp, word); });
    k_.when(writes, [&] {
      for (auto [word, target] : llvm::zip(words, targets))
        k_.create<mlir::LLVM::StoreOp>(word.value(), schedule_.blocks > 1 ? k_.inBlock(target, indices(lane)) : target,
                                       4);
    });
    schedule_.blocks > 1 ? k_.clusterBarrier() : k_.barrier();
    return [=, this](const Size& owner) {
      auto load = [&](std::size_t word) {
        return Val(k_, k_.create<mlir::LLVM::LoadOp>(k_.typeOf(DType::U32), address(owner, word), 4), DType::U32);
      };
      return fromWords(llvm::map_to_vector(llvm::seq(words.size()), load), state);
    };
  }

  /// Blocks number themselves in the order in which they start, so a block only ever waits for one that is running.
  Val takeTicket(Indices& indices) {
    Val first = equal(k_.threadIndex(), 0), zero = k_.constant(Scalar::fromBits(DType::U32, 0));
    State ticket =
        k_.choose(first, [&] { return Vals{k_.fetchAndIncrement(k_.buffer(board_))}; }, [&] { return Vals{zero}; });
    return shareFrom(indices, ticket, first, 1)(0)[0];
  }

  /// Each word of a total is posted together with a mark, in one 8-byte store, so no fence is needed.
  State gatherPrefix(Indices indices, const Combine& combine, const State& total) {
    constexpr std::uint64_t mark = std::uint64_t{1} << 32;
    int levels = schedule_.lookBackLevels, words = static_cast<int>(toWords(total).size());
    Shape starts = levelStarts(grid_.counts[0], levels), kept(grid_.counts.begin() + 1, grid_.counts.end());
    auto entry = [&](int level, const Size& number) {
      Size slot = linearise(rows[0], kept) * starts.back() + starts[level] + number;
      return llvm::map_to_vector(
          llvm::seq(words), [&](int word) { return indices.address(board_, DType::U64, slot * words + word + 1); });
    };
    auto post = [&](int level, std::int64_t span, const State& state) {
      auto targets = entry(level, floorDiv(step, span));
      k_.when(indices.holds({-lane, -mod(step + 1, span)}), [&] {
        for (auto [word, target] : llvm::zip(toWords(state), targets))
          k_.storeRelaxed(word.to(DType::U64) | mark, target);
      });
    };
    post(0, 1, total);

    struct Level {
      Val before;
      llvm::SmallVector<mlir::Value> sources;
      Vals seen;
    };
    auto poll = [&](const Level& level) {
      return llvm::map_to_vector<4>(level.sources,
                                    [&](mlir::Value source) { return k_.loadRelaxed(DType::U64, source); });
    };
    std::vector<Level> pending;
    for (std::int64_t span = 1; std::ssize(pending) < levels; span *= lookBackRadix) {
      Size own = floorDiv(step, span), digit = mod(own, lookBackRadix);
      Level level{indices(digit), entry(static_cast<int>(pending.size()), own - digit + lane), {}};
      level.seen = k_.choose(
          indices(lane) < level.before, [&] { return poll(level); }, [&] { return Vals(words, k_.constant(mark)); });
      pending.push_back(level);
    }

    Prefix prefix{k_.constant(false), total};
    std::int64_t span = 1;
    for (auto [number, level] : llvm::enumerate(pending)) {
      auto missing = [&](const Vals& seen) {
        return std::accumulate(seen.begin() + 1, seen.end(), seen[0], [](Val a, Val b) { return a & b; }) < mark;
      };
      Vals seen = k_.repeatWhile(level.seen, missing, [&](const Vals&) { return poll(level); });
      State scanned =
          scanLanes(indices, combine,
                    fromWords(llvm::map_to_vector(seen, [](Val v) { return v.to(DType::U32); }), total), warpSize);
      prefix = join(combine, {level.before > 0, fromLane(scanned, level.before - 1)}, prefix);
      span *= lookBackRadix;
      if (std::cmp_less(number + 1, levels))
        post(static_cast<int>(number) + 1, span, combine(prefix.state, total));
    }
    return prefix.state;
  }

  GpuKernel& k_;
  const FoldSchedule& schedule_;
  const FoldGrid& grid_;
  int board_;
  Size column_;
  bool clusterHasStarted_ = false;
};

} // namespace

FoldGrid::FoldGrid(const Space& space, const FoldSchedule& schedule)
    : counts(space.extents().begin(), space.extents().end() - 1) {
  constexpr int sharedBlock = 128;
  bool wholeBlock = schedule.maxWarps > 1;
  teamsPerBlock = wholeBlock ? 1 : sharedBlock / (schedule.width * schedule.lanes);
  maxThreads = wholeBlock ? schedule.maxWarps / schedule.blocks * warpSize : sharedBlock;
  threads = wholeBlock ? floorDiv(schedule.warps, schedule.blocks) * warpSize : sharedBlock;
  if (schedule.sideAxis)
    counts[*schedule.sideAxis] = ceilDiv(counts[*schedule.sideAxis], schedule.width * schedule.depth);
  if (schedule.lookBackLevels) {
    Size steps = ceilDiv(space.extents().back(), schedule.step());
    boardWords = product(counts) * levelStarts(steps, schedule.lookBackLevels).back() * stateWords(space) + 1;
    counts.insert(counts.begin(), steps);
  }
  blocks = ceilDiv(product(counts), teamsPerBlock) * schedule.blocks;
}

void emitFoldKernel(GpuKernel& kernel, const Space& space, const FoldSchedule& schedule, const FoldGrid& grid,
                    int board, bool wideIndices) {
  if (schedule.blocks > 1)
    kernel.setCluster(schedule.blocks);
  if (schedule.residentBlocks)
    kernel.setResidentBlocks(schedule.residentBlocks);
  Indices indices(kernel, space, wideIndices);
  BlockTeam team(kernel, indices, schedule, grid, board);
  GpuMemory memory;
  emitFold(schedule, indices, memory, team);
}

} // namespace weft::codegen::cuda

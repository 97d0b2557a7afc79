// A step scans upwards, within each vector, across the lanes, over a warp's vectors and over the warps. Then each level
// hands its prefix down to the one inside it. Positions past the end of a row hold garbage, but only later positions
// could see it.

#include "codegen/row_walker.h"
#include "ir/evaluate.h"

namespace weft::codegen {
namespace {

using From = Team::From;

/// Bools that have to wait in registers, packed into words.
class Parked {
public:
  explicit Parked(std::vector<State> states) : states_(std::move(states)) {
    forEachFlag([&](Val& flag, int bit) {
      Val shifted = flag.to(DType::U32) << bit % 32;
      if (bit % 32 == 0)
        words_.push_back(shifted);
      else
        words_.back() = words_.back() | shifted;
    });
    for (Val& word : words_)
      word = word.kernel().opaque(word);
  }

  const Vals& words() const { return words_; }

  std::vector<State> fetch() {
    forEachFlag([&](Val& flag, int bit) { flag = (words_[bit / 32] & (1U << bit % 32)).to(DType::Bool); });
    return states_;
  }

private:
  void forEachFlag(llvm::function_ref<void(Val&, int)> visit) {
    int bit = 0;
    for (State& state : states_)
      for (Val& value : state)
        if (value.dtype() == DType::Bool)
          visit(value, bit++);
  }

  std::vector<State> states_;
  Vals words_;
};

class ScanEmitter {
public:
  explicit ScanEmitter(RowWalker& walker)
      : w_(walker), schedule_(w_.schedule), team_(w_.team), fold_(w_.graph.find(Node::Kind::Fold)[0]),
        combine_(w_.combineOf(fold_)), yes_(w_.k.constant(true)) {}

  void run() {
    Vals none = w_.constantState(llvm::map_to_vector(
        w_.graph[fold_].operands, [&](int operand) { return Scalar::fromBits(w_.graph[operand].dtype, 0); }));
    none.push_back(w_.k.constant(false));
    w_.forEachStep(none, [&](TileValues& tile, Indices& indices, const Vals& carried) {
      Prefix earlierSteps{carried.back(), {carried.begin(), carried.end() - 1}};
      State total = schedule_.countsFlags ? count(tile, indices, earlierSteps) : scan(tile, indices, earlierSteps);
      Vals next = join(combine_, earlierSteps, {yes_, total}).state;
      next.push_back(yes_);
      return next;
    });
  }

private:
  std::pair<Prefix, State> scanWarps(Indices& indices, const State& total) {
    return team_.scanWarps(indices, combine_, total, schedule_.maxWarps, schedule_.width == 1);
  }

  /// The places in the state of the bools that the combiner just ORs, as it does the heads of runs.
  std::vector<std::size_t> stickyFlags() const {
    const ElementGraph& graph = w_.combinerOf(fold_).graph;
    std::vector<std::size_t> places;
    for (std::size_t place = 0; int output : graph.find(Node::Kind::Output)) {
      const Node& value = graph[graph[output].operands[0]];
      auto isOwn = [&](int operand) {
        return graph[operand].kind == Node::Kind::Argument && graph[operand].id / 2 == graph[output].id;
      };
      if (value.dtype == DType::Bool && value.op == ScalarOp::Or && llvm::all_of(value.operands, isOwn) &&
          !llvm::all_equal(value.operands))
        places.push_back(place);
      place += isComplex(value.dtype) ? 2 : 1;
    }
    return places;
  }

  /// Returns the combination of the lanes before this one, and that of all. One vote gives a sticky flag for any range
  /// of lanes, which spares it every shuffle.
  std::pair<State, State> scanLanes(Indices& indices, State state) {
    if (schedule_.lanes == 1)
      return {state, state};
    std::map<std::size_t, Team::Votes> votes;
    for (std::size_t place : schedule_.votes ? stickyFlags() : std::vector<std::size_t>())
      votes[place] = team_.vote(state[place]);
    auto anyBelow = [](const Team::Votes& own, int nearest, int count) {
      return (own.upToHere & (~0U << (32 - count) >> nearest)).to(DType::Bool);
    };
    auto from = [&](From source, int distance, int count) {
      State other = state;
      for (auto [place, value] : llvm::enumerate(other))
        if (auto found = votes.find(place); found == votes.end())
          value = team_.exchange({value}, source, distance)[0];
        else
          value = source == From::Last ? found->second.all.to(DType::Bool) : anyBelow(found->second, distance, count);
      return other;
    };
    for (int distance = 1; distance < schedule_.lanes; distance *= 2) {
      state = choose(indices(team_.lane) >= distance, combine_(from(From::Below, distance, distance), state), state);
      for (const auto& [place, own] : votes)
        state[place] = anyBelow(own, 0, 2 * distance);
    }
    return {from(From::Below, 1, schedule_.lanes - 1), from(From::Last, 0, 0)};
  }

  /// With a skew, the first vector of a row starts before it.
  State inputAt(TileValues& tile, Indices& indices, int point) {
    State input = w_.inputAt(tile, fold_, point);
    if (schedule_.skew == 0 || point >= schedule_.vector)
      return input;
    ScalarOp op = *w_.combinerOf(fold_).plainOp();
    DType dtype = w_.graph[w_.graph[fold_].operands[0]].dtype;
    Scalar identity = op == ScalarOp::Add ? Scalar::fromReal(dtype, -0.0) : *identityOf(op, dtype);
    return choose(indices.holds(tile.maskAlong(w_.along, point)), input, w_.constantState(identity));
  }

  /// Finishes the tile, and returns the step's total.
  State scan(TileValues& tile, Indices& indices, const Prefix& earlierSteps) {
    tile.compute({fold_});
    std::vector<State> own, vectorTotals;
    std::vector<Prefix> lanePrefixes;
    for (int point = 0; point < w_.points(); ++point) {
      State input = inputAt(tile, indices, point);
      own.push_back(point % schedule_.vector ? combine_(own.back(), input) : input);
      if ((point + 1) % schedule_.vector)
        continue;
      auto [earlierLanes, total] = scanLanes(indices, own.back());
      lanePrefixes.push_back({indices(team_.lane) > 0, earlierLanes});
      vectorTotals.push_back(vectorTotals.empty() ? total : combine_(vectorTotals.back(), total));
    }
    auto handDown = [&](const Prefix& ofWarp) {
      for (int r = 0; r < schedule_.repeat; ++r) {
        Prefix ofThread =
            join(combine_, r ? join(combine_, ofWarp, {yes_, vectorTotals[r - 1]}) : ofWarp, lanePrefixes[r]);
        for (State& state : llvm::MutableArrayRef(own).slice(r * schedule_.vector, schedule_.vector))
          state = join(combine_, ofThread, {yes_, state}).state;
      }
    };
    State total;
    if (schedule_.lookBackLevels) {
      // Finishing the warp's own work first leaves the fewest registers in use during the wait.
      handDown({w_.k.constant(false), own[0]});
      Parked waiting(own);
      Prefix earlierWarps;
      std::tie(earlierWarps, total) = scanWarps(indices, vectorTotals.back());
      Prefix earlier = join(combine_, team_.lookBack(indices, combine_, total), earlierWarps);
      own = waiting.fetch();
      for (State& state : own)
        state = join(combine_, earlier, {yes_, state}).state;
    } else {
      Prefix earlierWarps;
      std::tie(earlierWarps, total) = scanWarps(indices, vectorTotals.back());
      handDown(join(combine_, earlierSteps, earlierWarps));
    }
    w_.finish(tile, fold_, w_.points(), [&](std::size_t point) { return own[point]; });
    return total;
  }

  /// A running count of flags needs no register for each element until its prefix is known.
  State count(TileValues& tile, Indices& indices, const Prefix& earlierSteps) {
    const Node& operand = w_.graph[w_.graph[fold_].operands[0]];
    tile.compute(operand.operands);
    std::vector<State> flags;
    for (int point = 0; point < w_.points(); ++point)
      flags.push_back({tile.at(operand.operands[0], point).re});
    State ofWarp = w_.constantState(Scalar::fromBits(operand.dtype, 0));
    Parked waiting(flags);
    for (Val word : waiting.words())
      ofWarp[0] = ofWarp[0] + countBits(word).to(operand.dtype);
    for (int distance = 1; distance < schedule_.lanes; distance *= 2)
      ofWarp = combine_(ofWarp, team_.exchange(ofWarp, From::Partner, distance));
    auto [earlierWarps, total] = scanWarps(indices, ofWarp);
    Prefix earlier = join(combine_, schedule_.lookBackLevels ? team_.lookBack(indices, combine_, total) : earlierSteps,
                          earlierWarps);
    Val before = select(earlier.exists, earlier.state[0], 0);
    flags = waiting.fetch();
    // The epilogue's own uses of the flags are to read the packed ones too.
    std::vector<Element> unpacked;
    for (const State& flag : flags)
      unpacked.push_back({flag[0]});
    tile.set(operand.operands[0], unpacked);
    w_.finish(tile, fold_, 2, [&](std::size_t point) {
      auto [upToHere, all] = team_.vote(flags[point][0]);
      return State{std::exchange(before, before + countBits(all).to(operand.dtype)) +
                   countBits(upToHere).to(operand.dtype)};
    });
    return total;
  }

  RowWalker& w_;
  const FoldSchedule& schedule_;
  Team& team_;
  int fold_;
  Combine combine_;
  Val yes_;
};

} // namespace

void emitScan(RowWalker& walker) { ScanEmitter(walker).run(); }

} // namespace weft::codegen

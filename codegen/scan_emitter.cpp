// A step scans upwards, within each vector, across the lanes, over a warp's vectors and over the warps. Then each level
// hands its prefix down to the one inside it. Positions past the end of a row hold garbage, but only later positions
// could see it.

#include "codegen/row_walker.h"
#include "ir/evaluate.h"

namespace weft::codegen {
namespace {

using From = Team::From;

/// Values that have to wait for a prefix, with the bools among them packed into words at the end.
Vals packFlags(const Vals& values) {
  Vals packed, words;
  for (int bit = 0; Val value : values)
    if (value.dtype() != DType::Bool)
      packed.push_back(value);
    else if (bit++ % 32 == 0)
      words.push_back(value.to(DType::U32));
    else
      words.back() = words.back() | value.to(DType::U32) << (bit - 1) % 32;
  for (Val word : words)
    packed.push_back(word.kernel().opaque(word));
  return packed;
}

Vals unpackFlags(llvm::ArrayRef<Val> packed, Vals like) {
  llvm::ArrayRef<Val> words =
      packed.drop_front(llvm::count_if(like, [](Val value) { return value.dtype() != DType::Bool; }));
  for (int bit = 0; Val& value : like)
    if (value.dtype() == DType::Bool) {
      value = (words[bit / 32] & (1U << bit % 32)).to(DType::Bool);
      ++bit;
    } else {
      value = packed.consume_front();
    }
  return like;
}

class ScanEmitter {
public:
  explicit ScanEmitter(RowWalker& walker)
      : w_(walker), schedule_(w_.schedule), team_(w_.team), fold_(w_.graph.find(Node::Kind::Fold)[0]),
        combine_(w_.combineOf(fold_)), yes_(w_.k.constant(true)) {}

  void run() {
    Vals none = w_.constantState(llvm::map_to_vector(
        w_.graph[fold_].operands, [&](int operand) { return Scalar::fromBits(w_.graph[operand].dtype, 0); }));
    none.push_back(w_.k.constant(false));
    if (schedule_.rounds > 1)
      return runInRounds(none);
    w_.forEachStep(none, [&](TileValues& tile, Indices& indices, const Vals& carried) {
      bool waits = schedule_.lookBackLevels > 0;
      Upwards up = scanUp(tile, indices);
      Vals own = waits ? handDown(indices, up, asPrefix(none)) : Vals(), packed = packFlags(own);
      auto [earlierWarps, total] = scanWarps(indices, up.total);
      Prefix earlier =
          join(combine_, waits ? team_.lookBack(indices, combine_, total) : asPrefix(carried), earlierWarps);
      if (waits || schedule_.countsFlags)
        finish(tile, waits ? unpackFlags(packed, own) : handDown(indices, up, earlier), earlier);
      else
        finish(tile, handDown(indices, up, earlier), asPrefix(none));
      return extended(carried, total);
    });
  }

private:
  /// What a warp has worked out of its own positions.
  struct Upwards {
    /// At each point, the state within the thread's vector; for a running count, just the flag.
    std::vector<State> own;
    /// For each vector, what the lanes before this one hold, and what the warp does up to and with it.
    std::vector<State> earlierLanes = {}, totals = {};
    State total = {};
  };

  /// Loops carry a prefix as its state and then whether it exists.
  static Prefix asPrefix(const Vals& carried) { return {carried.back(), {carried.begin(), carried.end() - 1}}; }
  Vals extended(const Vals& carried, const State& total) const {
    Vals next = join(combine_, asPrefix(carried), {yes_, total}).state;
    next.push_back(yes_);
    return next;
  }

  void runInRounds(const Vals& none) {
    std::vector<int> held = heldLoads(w_.graph);
    Vals loose, packed;
    Vals ofWarp = w_.forEachStep(none, [&](TileValues& tile, Indices& indices, const Vals& carried) {
      Upwards up = scanUp(tile, indices);
      loose = handDown(indices, up, asPrefix(carried));
      for (int load : held)
        for (std::size_t p = 0; p < tile.size(); ++p)
          for (int part = 0; part < tile.at(load, p).parts(); ++part)
            loose.push_back(tile.at(load, p).part(part));
      team_.park(w_.round, packed = packFlags(loose));
      return extended(carried, up.total);
    });
    auto [earlierWarps, total] = scanWarps(w_.indices, asPrefix(ofWarp).state);
    Prefix ofBlock = join(combine_, team_.lookBack(w_.indices, combine_, total), earlierWarps);
    Vals initial = ofBlock.state;
    initial.push_back(ofBlock.exists);
    w_.forEachStep(schedule_.countsFlags ? initial : Vals(), [&](TileValues& tile, Indices&, const Vals& carried) {
      Vals values = unpackFlags(team_.unpark(w_.round, packed), loose);
      for (int load : llvm::reverse(held)) {
        std::vector<Element> elements(tile.size());
        for (Element& element : llvm::reverse(elements)) {
          element.im = isComplex(w_.graph[load].dtype) ? values.pop_back_val() : Val();
          element.re = values.pop_back_val();
        }
        tile.set(load, elements);
      }
      return finish(tile, values, schedule_.countsFlags ? asPrefix(carried) : ofBlock);
    });
  }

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

  const Node& operand() const { return w_.graph[w_.graph[fold_].operands[0]]; }

  Upwards scanUp(TileValues& tile, Indices& indices) {
    tile.compute({schedule_.countsFlags ? operand().operands[0] : fold_});
    w_.prefetchLaterStep(indices);
    if (schedule_.countsFlags)
      return countUp(tile);
    Upwards up;
    for (int point = 0; point < w_.points(); ++point) {
      State input = inputAt(tile, indices, point);
      up.own.push_back(point % schedule_.vector ? combine_(up.own.back(), input) : input);
      if ((point + 1) % schedule_.vector)
        continue;
      auto [earlierLanes, total] = scanLanes(indices, up.own.back());
      up.earlierLanes.push_back(earlierLanes);
      up.total = up.totals.emplace_back(up.totals.empty() ? total : combine_(up.total, total));
    }
    return up;
  }

  /// A running count of flags needs only the warp's total until its prefix is known, and then a vote for each point.
  Upwards countUp(TileValues& tile) {
    Upwards up;
    Val count = w_.k.constant(Scalar::fromBits(operand().dtype, 0));
    for (int point = 0; point < w_.points(); ++point)
      count = count + up.own.emplace_back(1, tile.at(operand().operands[0], point).re)[0].to(count.dtype());
    up.total = {count};
    for (int distance = 1; distance < schedule_.lanes; distance *= 2)
      up.total = combine_(up.total, team_.exchange(up.total, From::Partner, distance));
    return up;
  }

  /// Returns each point's state with all that is before it in the warp, and with this prefix. Flags stay as they are.
  Vals handDown(Indices& indices, const Upwards& up, const Prefix& ofWarp) {
    Vals all;
    for (int r = 0; r < schedule_.repeat && schedule_.countsFlags; ++r)
      all.push_back(up.own[r][0]);
    for (int r = 0; r < schedule_.repeat && !schedule_.countsFlags; ++r) {
      Prefix ofThread = join(combine_, r ? join(combine_, ofWarp, {yes_, up.totals[r - 1]}) : ofWarp,
                             {indices(team_.lane) > 0, up.earlierLanes[r]});
      for (const State& state : llvm::ArrayRef(up.own).slice(r * schedule_.vector, schedule_.vector))
        llvm::append_range(all, join(combine_, ofThread, {yes_, state}).state);
    }
    return all;
  }

  /// Runs the epilogue on what `handDown` gave, after one more prefix. A running count returns the prefix after it.
  Vals finish(TileValues& tile, llvm::ArrayRef<Val> own, const Prefix& earlier) {
    std::size_t size = own.size() / w_.points();
    if (!schedule_.countsFlags) {
      w_.finish(tile, fold_, w_.points(), [&](std::size_t point) {
        return join(combine_, earlier, {yes_, State(own.slice(point * size, size))}).state;
      });
      return {};
    }
    std::vector<Element> flags;
    llvm::transform(own, std::back_inserter(flags), [](Val flag) { return Element{flag}; });
    tile.set(operand().operands[0], flags);
    Val before = select(earlier.exists, earlier.state[0], 0);
    w_.finish(tile, fold_, 2, [&](std::size_t point) {
      auto [upToHere, all] = team_.vote(own[point]);
      return State{std::exchange(before, before + countBits(all).to(before.dtype())) +
                   countBits(upToHere).to(before.dtype())};
    });
    return {before, yes_};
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

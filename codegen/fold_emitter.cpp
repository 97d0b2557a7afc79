#include "codegen/fold_emitter.h"

#include "ir/fail.h"

#include <cmath>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using From = Team::From;

State choose(Val condition, const State& a, const State& b) {
  State result;
  for (auto [x, y] : llvm::zip(a, b))
    result.push_back(select(condition, x, y));
  return result;
}

/// Combines pairwise, which keeps the order and gives the hardware independent work.
State foldAll(const Combine& combine, llvm::ArrayRef<State> states) {
  std::size_t half = states.size() / 2;
  return half ? combine(foldAll(combine, states.take_front(half)), foldAll(combine, states.drop_front(half)))
              : states[0];
}

/// Takes the next value of this dtype off a run of real scalars.
Element take(llvm::ArrayRef<Val>& parts, DType dtype) {
  Element element{parts[0], isComplex(dtype) ? parts[1] : Val()};
  parts = parts.drop_front(element.parts());
  return element;
}

void append(State& state, const Element& element) {
  for (int part = 0; part < element.parts(); ++part)
    state.push_back(element.part(part));
}

class FoldEmitter {
public:
  FoldEmitter(const FoldSchedule& schedule, Indices indices, TileMemory& memory, Team& team)
      : schedule_(schedule), indices_(std::move(indices)), memory_(memory), team_(team), k_(indices_.kernel()),
        space_(indices_.space()), graph_(space_.graph), along_(IndexMap::axis(space_.rank() - 1)),
        skew_(schedule.skew.substitute(IndexMap::at(team.rows[0]))), sweeps_(sweepsOf(space_, !schedule.resident)) {}

  void run() {
    if (space_.fold->isScan)
      return scan(sweeps_.begin()->first);
    std::optional<TileValues> row;
    if (schedule_.resident)
      row.emplace(graph_, tileAt(-skew_, true), indices_, memory_);
    for (int sweep = 0; results_.size() < sweeps_.size(); ++sweep) {
      std::vector<int> folds;
      for (auto [fold, when] : sweeps_)
        if (when == sweep)
          folds.push_back(fold);
      row ? reduceResident(*row, folds) : reduceStreaming(folds);
      if (sweep == 0 && schedule_.prefetchRows != 0) {
        Tile later = tileAt(0, true);
        for (Shape& position : later.positions)
          position[0] = position[0] + schedule_.prefetchRows;
        prefetch(later, indices_);
      }
    }
    std::vector<int> effects = graph_.find(&Node::hasEffect);
    if (row)
      return row->compute(effects);
    auto finish = [&](TileValues& tile, Indices&, const Vals&) {
      supplyResults(tile);
      tile.compute(effects);
      return Vals();
    };
    if (hasEpilogueSweep(space_)) {
      forEachStep({}, finish);
    } else {
      Tile first = tileAt(0, true);
      first.positions.resize(team_.rows.size());
      TileValues tile(graph_, first, indices_, memory_);
      finish(tile, indices_, {});
    }
  }

private:
  const Combiner& combinerOf(int fold) const { return space_.fold->combiners[graph_[fold].id]; }
  int points() const { return schedule_.repeat * schedule_.vector; }

  Combine combineOf(int fold) const {
    return [this, fold](const State& earlier, const State& later) {
      State result;
      llvm::ArrayRef<Val> a = earlier, b = later;
      while (!a.empty()) {
        llvm::SmallVector<Element> arguments;
        for (int operand : graph_[fold].operands)
          llvm::append_values(arguments, take(a, graph_[operand].dtype), take(b, graph_[operand].dtype));
        for (const Element& member : emitCombiner(k_, combinerOf(fold).graph, arguments))
          append(result, member);
      }
      return result;
    };
  }

  State identityOf(int fold) {
    State state;
    for (std::size_t row = 0; row < team_.rows.size(); ++row)
      for (const Scalar& value : combinerOf(fold).identity)
        append(state, emitConstant(k_, value));
    return state;
  }

  // A tile lists its positions by point along the row, and within a point by row.
  Tile tileAt(const Size& start, bool masked) const {
    Tile tile{{}, team_.rowMask};
    if (masked)
      llvm::append_values(tile.mask, along_, space_.fold->remaining.value_or(space_.extents().back()) - 1 - along_);
    for (int r = 0; r < schedule_.repeat; ++r)
      for (int v = 0; v < schedule_.vector; ++v)
        for (Shape position : team_.rows) {
          position.push_back(
              start + ((team_.warp * schedule_.repeat + r) * schedule_.lanes + team_.lane) * schedule_.vector + v);
          tile.positions.push_back(position);
        }
    return tile;
  }

  State inputAt(TileValues& tile, int fold, int point) {
    State state;
    for (std::size_t row = 0; row < team_.rows.size(); ++row)
      for (int operand : graph_[fold].operands)
        append(state, tile.at(operand, point * team_.rows.size() + row));
    return state;
  }

  /// Gives the tile a fold's result at each point.
  void supply(TileValues& tile, int fold, llvm::function_ref<State(std::size_t point)> stateAt) {
    std::vector<std::vector<Element>> members(graph_[fold].operands.size());
    for (std::size_t point = 0; point < tile.size() / team_.rows.size(); ++point) {
      State state = stateAt(point);
      for (llvm::ArrayRef<Val> parts = state; !parts.empty();)
        for (auto [values, operand] : llvm::zip(members, graph_[fold].operands))
          values.push_back(take(parts, graph_[operand].dtype));
    }
    for (int member :
         graph_.find([&](const Node& node) { return node.kind == Kind::Member && node.operands[0] == fold; }))
      tile.set(member, members[graph_[member].id]);
  }

  void supplyResults(TileValues& tile) {
    for (const auto& [fold, state] : results_)
      supply(tile, fold, [&](std::size_t) { return state; });
  }

  /// The first element of each vector stands for the rest.
  void prefetch(const Tile& whole, const Indices& indices) {
    Tile firsts{{}, whole.mask};
    for (std::size_t p = 0; p < whole.positions.size(); p += schedule_.vector)
      firsts.positions.push_back(whole.positions[p]);
    TileValues(graph_, firsts, indices, memory_).prefetch({sweeps_.begin()->first});
  }

  using Step = llvm::function_ref<Vals(TileValues&, Indices&, const Vals&)>;

  /// Runs `step` along the row, handing what it returns to the next one.
  Vals forEachStep(const Vals& initial, Step step) {
    Size length = space_.extents().back(), unit = schedule_.vector;
    if (space_.fold->remaining)
      length = min(length, space_.fold->remaining->substitute(IndexMap::at(team_.rows[0])));
    auto spread = [&](const Vals& values) {
      return llvm::map_to_vector<4>(values, [&](Val value) { return team_.spread(value); });
    };
    // Steps are counted in vectors, so that the algebra knows their starts to be aligned.
    auto run = [&](Val counter, bool masked, const Vals& carried) {
      Indices inside = indices_;
      Size start =
          inside.bind(fmt::format("step{}", ++counters_), counter, Facts::Range{0, space_.extents().back()}) * unit;
      TileValues tile(graph_, tileAt(start - skew_, masked), inside, memory_);
      if (schedule_.prefetchSteps != 0) {
        tile.compute({sweeps_.begin()->first});
        prefetch(tileAt(start + schedule_.prefetchSteps * schedule_.step(), true), inside);
      }
      return spread(step(tile, inside, carried));
    };
    Val stride = indices_(floorDiv(schedule_.step(), unit)), end = indices_(length + skew_),
        reach = indices_(schedule_.step());
    auto isWhole = [&](Val counter) { return counter * unit.constant() + reach <= end; };
    auto hasStarted = [&](Val counter) { return counter * unit.constant() < end; };
    if (schedule_.resident || schedule_.lookBackLevels) {
      Val counter = indices_(team_.step) * stride;
      auto only = [&](bool masked) { return [&, masked] { return run(counter, masked, initial); }; };
      return schedule_.peelsTail ? k_.choose(isWhole(counter), only(false), only(true)) : only(true)();
    }
    Vals state = spread(initial);
    state.push_back(indices_(0));
    state = k_.repeatWhile(
        state, [&](const Vals& now) { return schedule_.peelsTail ? isWhole(now.back()) : hasStarted(now.back()); },
        [&](const Vals& now) {
          Vals next = run(now.back(), !schedule_.peelsTail, {now.begin(), now.end() - 1});
          next.push_back(now.back() + stride);
          return next;
        });
    Val counter = state.pop_back_val();
    return schedule_.peelsTail
               ? k_.choose(
                     hasStarted(counter), [&] { return run(counter, true, state); }, [&] { return state; })
               : state;
  }

  /// Leaves the state of all lanes in each of them. Lower lanes stay the earlier operand.
  State foldLanes(Indices& indices, int fold, State state) {
    Combine combine = combineOf(fold);
    for (int distance = 1; distance < schedule_.lanes; distance *= 2) {
      State other = team_.exchange(state, From::Partner, distance);
      Val low = equal(indices(team_.lane) & distance, 0);
      state = combinerOf(fold).commutative ? combine(state, other)
                                           : combine(choose(low, state, other), choose(low, other, state));
    }
    return state;
  }

  /// Takes a state that each warp's lanes agree on, and leaves the whole team's in every thread.
  State foldWarps(Indices& indices, int fold, const State& state) {
    if (schedule_.maxWarps == 1)
      return state;
    auto read = team_.share(indices, state);
    int each = (schedule_.maxWarps + schedule_.lanes - 1) / schedule_.lanes;
    std::vector<State> states;
    for (int i = 0; i < each; ++i) {
      Size warp = team_.lane * each + i;
      Val exists = indices.holds(tidyConditions({schedule_.warps - 1 - warp}, indices.facts()));
      states.push_back(
          choose(exists, read(indices.facts().simplify(min(warp, schedule_.warps - 1))), identityOf(fold)));
    }
    return foldLanes(indices, fold, foldAll(combineOf(fold), states));
  }

  State foldTeam(Indices& indices, int fold, const State& state) {
    return foldWarps(indices, fold, foldLanes(indices, fold, state));
  }

  /// This thread's share of a step, or where order matters, the whole team's.
  State foldStep(TileValues& tile, Indices& indices, int fold) {
    tile.compute({fold});
    Combine combine = combineOf(fold);
    bool ordered = !combinerOf(fold).commutative;
    std::vector<State> vectors;
    for (int first = 0; first < points(); first += schedule_.vector) {
      auto inRow = [&](int point) { return tile.maskAlong(along_, point * team_.rows.size()); };
      auto orIdentity = [&](const State& state, const Shape& conditions) {
        return conditions.empty() ? state : choose(indices.holds(conditions), state, identityOf(fold));
      };
      bool together = inRow(first) == inRow(first + schedule_.vector - 1);
      std::vector<State> states;
      for (int point = first; point < first + schedule_.vector; ++point)
        states.push_back(orIdentity(inputAt(tile, fold, point), together ? Shape() : inRow(point)));
      State state = orIdentity(foldAll(combine, states), together ? inRow(first) : Shape());
      vectors.push_back(ordered ? foldLanes(indices, fold, state) : state);
    }
    return ordered ? foldWarps(indices, fold, foldAll(combine, vectors)) : foldAll(combine, vectors);
  }

  void reduceResident(TileValues& row, const std::vector<int>& folds) {
    row.compute(folds);
    for (int fold : folds) {
      State state = foldStep(row, indices_, fold);
      results_[fold] = combinerOf(fold).commutative ? foldTeam(indices_, fold, state) : state;
      supply(row, fold, [&](std::size_t) { return results_[fold]; });
    }
  }

  /// The sum so far, had it been taken against the maximum `to` instead of `from`.
  static State rescale(State sums, const State& from, const State& to) {
    for (auto [sum, before, now] : llvm::zip(sums, from, to))
      sum = sum * emitReal(ScalarOp::Exp, before - now);
    return sums;
  }

  void reduceStreaming(const std::vector<int>& folds) {
    auto leaderOf = [&](int fold) {
      return llvm::find_if(folds, [&](int other) { return combinerOf(fold).follows == graph_[other].id; });
    };
    auto unpack = [&](llvm::ArrayRef<Val> values) {
      std::map<int, State> states;
      for (int fold : folds) {
        std::size_t count = identityOf(fold).size();
        states[fold] = State(values.take_front(count));
        values = values.drop_front(count);
      }
      return states;
    };
    Vals initial;
    for (int fold : folds)
      llvm::append_range(initial, identityOf(fold));
    std::vector<int> faults = earlyFaults();

    std::map<int, State> totals =
        unpack(forEachStep(initial, [&](TileValues& tile, Indices& indices, const Vals& carried) {
          supplyResults(tile);
          std::map<int, State> before = unpack(carried), after = before;
          Vals next;
          for (int fold : folds) {
            if (auto leader = leaderOf(fold); leader != folds.end()) {
              // While all has been -inf, any finite number serves as the maximum, and gives terms of 0 instead of NaN.
              State maximum =
                  llvm::map_to_vector<4>(after[*leader], [](Val m) { return select(equal(m, -HUGE_VAL), 0, m); });
              supply(tile, *leader, [&](std::size_t) { return maximum; });
              after[fold] = rescale(after[fold], before[*leader], maximum);
            }
            llvm::append_range(next, after[fold] = combineOf(fold)(after[fold], foldStep(tile, indices, fold)));
          }
          tile.compute(faults);
          return next;
        }));
    for (int fold : folds) {
      auto leader = leaderOf(fold);
      State state = leader == folds.end() ? totals[fold] : rescale(totals[fold], totals[*leader], results_[*leader]);
      results_[fold] = combinerOf(fold).commutative ? foldTeam(indices_, fold, state) : state;
    }
  }

  /// The index checks that wait for no reduction, which the first sweep makes at every position.
  std::vector<int> earlyFaults() const {
    std::vector<int> members = graph_.find([](const Node& node) { return node.kind == Kind::Member; });
    std::vector<int> faults =
        graph_.find([&](const Node& node) { return node.kind == Kind::Fault && results_.empty(); });
    std::erase_if(faults, [&](int fault) {
      std::vector<bool> needed = graph_.needs({&fault, 1}, false);
      return llvm::any_of(members, [&](int member) { return needed[member]; });
    });
    return faults;
  }

  // Positions past the end of a row hold garbage, but only later positions could see it.
  void scan(int fold) {
    Combine combine = combineOf(fold);
    Val yes = k_.constant(true);
    Vals none;
    for (std::size_t row = 0; row < team_.rows.size(); ++row)
      for (int operand : graph_[fold].operands)
        append(none, emitConstant(k_, Scalar::fromBits(graph_[operand].dtype, 0)));
    none.push_back(k_.constant(false));

    forEachStep(none, [&](TileValues& tile, Indices& indices, const Vals& carried) {
      tile.compute({fold});
      // Upwards: within each vector, then across the lanes, then over the warp's vectors.
      std::vector<State> own, vectorTotals;
      std::vector<Prefix> lanePrefixes;
      for (int point = 0; point < points(); ++point) {
        State input = inputAt(tile, fold, point);
        own.push_back(point % schedule_.vector ? combine(own.back(), input) : input);
        if ((point + 1) % schedule_.vector)
          continue;
        State scanned = team_.scanLanes(indices, combine, own.back(), schedule_.lanes);
        bool alone = schedule_.lanes == 1;
        lanePrefixes.push_back({indices(team_.lane) > 0, alone ? scanned : team_.exchange(scanned, From::Below, 1)});
        State total = alone ? scanned : team_.exchange(scanned, From::Last, 0);
        vectorTotals.push_back(vectorTotals.empty() ? total : combine(vectorTotals.back(), total));
      }
      State total = vectorTotals.back();
      Prefix earlierWarps{indices(team_.warp) > 0, total};
      if (schedule_.maxWarps > 4 && schedule_.width == 1) {
        // Each lane takes one warp's total.
        State scanned = team_.scanLanes(
            indices, combine, team_.share(indices, total)(mod(team_.lane, schedule_.maxWarps)), schedule_.maxWarps);
        earlierWarps.state = team_.fromLane(scanned, indices(team_.warp - 1));
        total = team_.fromLane(scanned, indices(schedule_.maxWarps - 1));
      } else if (schedule_.maxWarps > 1) {
        auto read = team_.share(indices, total);
        for (int warp = 0; warp < schedule_.maxWarps; ++warp) {
          total = warp ? combine(total, read(warp)) : read(0);
          earlierWarps.state = choose(equal(indices(team_.warp), warp + 1), total, earlierWarps.state);
        }
      }

      // Downwards: each level hands its prefix to the one inside it.
      auto handDown = [&](const Prefix& ofWarp) {
        for (int r = 0; r < schedule_.repeat; ++r) {
          Prefix ofThread =
              join(combine, r ? join(combine, ofWarp, {yes, vectorTotals[r - 1]}) : ofWarp, lanePrefixes[r]);
          for (State& state : llvm::MutableArrayRef(own).slice(r * schedule_.vector, schedule_.vector))
            state = join(combine, ofThread, {yes, state}).state;
        }
      };
      Prefix earlierSteps{carried.back(), {carried.begin(), carried.end() - 1}};
      if (schedule_.lookBackLevels) {
        // Finishing the block's own work first leaves the fewest registers in use during the wait.
        handDown(earlierWarps);
        earlierSteps = team_.lookBack(indices, combine, total);
        for (State& state : own)
          state = join(combine, earlierSteps, {yes, state}).state;
      } else {
        handDown(join(combine, earlierSteps, earlierWarps));
      }
      supply(tile, fold, [&](std::size_t point) { return own[point]; });
      tile.compute(graph_.find(&Node::hasEffect));
      Vals next = join(combine, earlierSteps, {yes, total}).state;
      next.push_back(yes);
      return next;
    });
  }

  const FoldSchedule& schedule_;
  Indices indices_;
  TileMemory& memory_;
  Team& team_;
  Kernel& k_;
  const Space& space_;
  const ElementGraph& graph_;
  Size along_, skew_;
  std::map<int, int> sweeps_;
  std::map<int, State> results_;
  int counters_ = 0;
};

} // namespace

Prefix join(const Combine& combine, const Prefix& earlier, const Prefix& later) {
  State both = choose(later.exists, combine(earlier.state, later.state), earlier.state);
  return {earlier.exists | later.exists, choose(earlier.exists, both, later.state)};
}

State Team::scanLanes(Indices& indices, const Combine& combine, State state, int lanes) {
  for (int distance = 1; distance < lanes; distance *= 2)
    state = choose(indices(lane) >= distance, combine(exchange(state, From::Below, distance), state), state);
  return state;
}

std::function<State(const Size&)> Team::share(Indices& /*indices*/, const State& /*state*/) {
  bug("this target has no warps");
}

State Team::fromLane(const State& /*state*/, Val /*number*/) { bug("this target cannot pick a lane"); }

Prefix Team::lookBack(Indices& /*indices*/, const Combine& /*combine*/, const State& /*total*/) {
  bug("this target cannot look back");
}

void emitFold(const FoldSchedule& schedule, Indices indices, TileMemory& memory, Team& team) {
  FoldEmitter(schedule, std::move(indices), memory, team).run();
}

} // namespace weft::codegen

#include "codegen/row_walker.h"

#include <cmath>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using From = Team::From;

/// Combines pairwise, which keeps the order and gives the hardware independent work.
State foldAll(const Combine& combine, llvm::ArrayRef<State> states) {
  std::size_t half = states.size() / 2;
  return half ? combine(foldAll(combine, states.take_front(half)), foldAll(combine, states.drop_front(half)))
              : states[0];
}

class ReduceEmitter {
public:
  explicit ReduceEmitter(RowWalker& walker) : w_(walker), sweeps_(sweepsOf(w_.space, !w_.schedule.resident)) {
    for (int effect : w_.graph.find(&Node::hasEffect))
      if (!movesAlong(w_.space, effect, w_.space.rank() - 1))
        once_.push_back(effect);
      else
        (w_.graph[effect].kind == Kind::Fault && !waitsForFold(w_.graph, effect) ? earlyFaults_ : epilogue_)
            .push_back(effect);
    if (w_.schedule.sideAxis)
      differsByRow_ = w_.graph.moving(IndexMap::axis(*w_.schedule.sideAxis));
  }

  void run() {
    std::optional<TileValues> row;
    if (w_.schedule.resident)
      row.emplace(w_.graph, w_.firstTile(), w_.indices, w_.memory);
    for (int sweep = 0; results_.size() < sweeps_.size(); ++sweep) {
      std::vector<int> folds;
      for (auto [fold, when] : sweeps_)
        if (when == sweep)
          folds.push_back(fold);
      row ? reduceResident(*row, folds) : reduceStreaming(folds);
      if (sweep == 0 && w_.schedule.prefetchRows != 0)
        w_.prefetch(0, w_.schedule.prefetchRows, w_.indices);
    }
    if (row) {
      llvm::append_range(epilogue_, earlyFaults_);
      row->compute(epilogue_);
    } else if (!epilogue_.empty()) {
      w_.forEachStep({}, [&](TileValues& tile, Indices&, const Vals&) {
        supplyResults(tile);
        tile.compute(epilogue_);
        return Vals();
      });
    }
    w_.atEnd([&] {
      TileValues tile(w_.graph, w_.rowTile(), w_.indices, w_.memory);
      supplyResults(tile);
      tile.compute(once_);
    });
  }

  std::map<int, State> sweep() {
    reduceStreaming(w_.graph.find(Kind::Fold));
    return results_;
  }

private:
  State identityOf(int fold) { return w_.constantState(w_.combinerOf(fold).identity); }

  void supplyResults(TileValues& tile) {
    for (const auto& [fold, state] : results_)
      w_.supply(tile, fold, [&](std::size_t) { return state; });
  }

  /// Leaves the state of all lanes in each of them. Lower lanes stay the earlier operand.
  State foldLanes(Indices& indices, int fold, State state) {
    Combine combine = w_.combineOf(fold);
    for (int distance = 1; distance < w_.schedule.lanes; distance *= 2) {
      State other = w_.team.exchange(state, From::Partner, distance);
      Val low = equal(indices(w_.team.lane) & distance, 0);
      state = w_.combinerOf(fold).commutative ? combine(state, other)
                                              : combine(choose(low, state, other), choose(low, other, state));
    }
    return state;
  }

  /// Takes a state that each warp's lanes agree on, and leaves the whole team's in every thread.
  State foldWarps(Indices& indices, int fold, const State& state) {
    if (w_.schedule.maxWarps == 1)
      return state;
    auto read = w_.team.share(indices, state);
    int each = (w_.schedule.maxWarps + w_.schedule.lanes - 1) / w_.schedule.lanes;
    std::vector<State> states;
    for (int i = 0; i < each; ++i) {
      Size warp = w_.team.lane * each + i;
      Val exists = indices.holds(tidyConditions({w_.schedule.warps - 1 - warp}, indices.facts()));
      states.push_back(
          choose(exists, read(indices.facts().simplify(min(warp, w_.schedule.warps - 1))), identityOf(fold)));
    }
    return foldLanes(indices, fold, foldAll(w_.combineOf(fold), states));
  }

  State foldTeam(Indices& indices, int fold, const State& state) {
    return foldWarps(indices, fold, foldLanes(indices, fold, state));
  }

  /// This thread's share of a step, or where order matters, the whole team's.
  State foldStep(TileValues& tile, Indices& indices, int fold) {
    tile.compute({fold});
    Combine combine = w_.combineOf(fold);
    bool ordered = !w_.combinerOf(fold).commutative;
    std::vector<State> vectors;
    for (int first = 0; first < w_.points(); first += w_.schedule.vector) {
      auto orIdentity = [&](const State& state, const Shape& conditions) {
        return conditions.empty() ? state : choose(indices.holds(conditions), state, identityOf(fold));
      };
      bool together = w_.inRow(tile, first) == w_.inRow(tile, first + w_.schedule.vector - 1);
      std::vector<State> states;
      for (int point = first; point < first + w_.schedule.vector; ++point)
        states.push_back(orIdentity(w_.inputAt(tile, fold, point), together ? Shape() : w_.inRow(tile, point)));
      State state = orIdentity(foldAll(combine, states), together ? w_.inRow(tile, first) : Shape());
      vectors.push_back(ordered ? foldLanes(indices, fold, state) : state);
    }
    return ordered ? foldWarps(indices, fold, foldAll(combine, vectors)) : foldAll(combine, vectors);
  }

  void reduceResident(TileValues& row, const std::vector<int>& folds) {
    row.compute(folds);
    for (int fold : folds) {
      State state = foldStep(row, w_.indices, fold);
      results_[fold] = w_.combinerOf(fold).commutative ? foldTeam(w_.indices, fold, state) : state;
      w_.supply(row, fold, [&](std::size_t) { return results_[fold]; });
    }
  }

  /// Where a fold is the same in all of a thread's rows, lets the first one's state stand for the others.
  State shared(int fold, State state) const {
    std::size_t size = state.size() / w_.team.rows.size();
    if (w_.schedule.sideAxis && !differsByRow_[fold])
      for (std::size_t i = size; i < state.size(); ++i)
        state[i] = state[i - size];
    return state;
  }

  /// The sum so far, had it been taken against the maximum `to` instead of `from`.
  static State rescale(State sums, const State& from, const State& to) {
    for (auto [sum, before, now] : llvm::zip(sums, from, to))
      sum = sum * emitReal(ScalarOp::Exp, before - now);
    return sums;
  }

  void reduceStreaming(const std::vector<int>& folds) {
    auto leaderOf = [&](int fold) {
      return llvm::find_if(folds, [&](int other) { return w_.combinerOf(fold).follows == w_.graph[other].id; });
    };
    auto unpack = [&](llvm::ArrayRef<Val> values) {
      std::map<int, State> states;
      for (int fold : folds) {
        std::size_t count = identityOf(fold).size();
        states[fold] = shared(fold, State(values.take_front(count)));
        values = values.drop_front(count);
      }
      return states;
    };
    Vals initial;
    for (int fold : folds)
      llvm::append_range(initial, identityOf(fold));
    std::vector<int> faults = results_.empty() ? earlyFaults_ : std::vector<int>(), loads;
    // What is gathered for later folds should be on its way while the first one waits.
    if (w_.space.fold->segments) {
      std::vector<bool> needed = w_.graph.needs(folds, false);
      loads = w_.graph.find(Kind::Load);
      std::erase_if(loads, [&](int load) { return !needed[load] || waitsForFold(w_.graph, load); });
    }

    std::map<int, State> totals =
        unpack(w_.forEachStep(initial, [&](TileValues& tile, Indices& indices, const Vals& carried) {
          supplyResults(tile);
          tile.compute(loads);
          std::map<int, State> before = unpack(carried), after = before;
          Vals next;
          for (int fold : folds) {
            if (auto leader = leaderOf(fold); leader != folds.end()) {
              // While all has been -inf, any finite number serves as the maximum, and gives terms of 0 instead of NaN.
              State maximum =
                  llvm::map_to_vector<4>(after[*leader], [](Val m) { return select(equal(m, -HUGE_VAL), 0, m); });
              w_.supply(tile, *leader, [&](std::size_t) { return maximum; });
              after[fold] = rescale(after[fold], before[*leader], maximum);
            }
            after[fold] = shared(fold, w_.combineOf(fold)(after[fold], foldStep(tile, indices, fold)));
            llvm::append_range(next, after[fold]);
          }
          tile.compute(faults);
          return next;
        }));
    for (int fold : folds) {
      auto leader = leaderOf(fold);
      State state = leader == folds.end() ? totals[fold] : rescale(totals[fold], totals[*leader], results_[*leader]);
      results_[fold] = w_.combinerOf(fold).commutative ? foldTeam(w_.indices, fold, state) : state;
    }
  }

  RowWalker& w_;
  std::map<int, int> sweeps_;
  std::map<int, State> results_;
  /// For each node, where a thread has rows side by side.
  std::vector<bool> differsByRow_;
  /// The effects that happen once for a row, those that the first sweep can see to, and those that need a last one.
  std::vector<int> once_, earlyFaults_, epilogue_;
};

} // namespace

void emitReduce(RowWalker& walker) { ReduceEmitter(walker).run(); }
std::map<int, State> emitSweep(RowWalker& walker) { return ReduceEmitter(walker).sweep(); }

} // namespace weft::codegen

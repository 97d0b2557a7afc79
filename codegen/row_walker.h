#pragma once

// Takes a team along its rows in tiles, on any target. The emitters of reductions, scans, tallies and sorts say what
// happens in each.

#include "codegen/fold_schedule.h"
#include "codegen/team.h"
#include "codegen/tile.h"

namespace weft::codegen {

class RowWalker {
public:
  RowWalker(const FoldSchedule& schedule, Indices indices, TileMemory& memory, Team& team);

  const FoldSchedule& schedule;
  Indices indices;
  TileMemory& memory;
  Team& team;
  Kernel& k;
  const Space& space;
  const ElementGraph& graph;
  const Size along;

  /// Takes only the positions of the row from `first` to just before `end`.
  void narrow(Val first, Val end);

  /// The same, for a kernel of one sweep that takes its rows in stretches. Between those, the team parks its state as
  /// this round.
  void resume(Val parked, Val first, Val most);
  /// Runs `body`, unless the row has a later stretch.
  void atEnd(llvm::function_ref<void()> body);

  /// The positions along the row that a thread holds in a step.
  int points() const { return schedule.repeat * schedule.vector; }
  /// Where in the step a point lies.
  Size offsetOf(int point) const;
  /// A tile lists its positions by point along the row, and within a point by row.
  Tile tileAt(const Size& start, bool masked) const;
  /// The masked tile with which each row begins.
  Tile firstTile() const { return tileAt(-skew_, true); }
  /// One point, for what is done once for each row, even an empty one.
  Tile rowTile() const;

  using Step = llvm::function_ref<Vals(TileValues&, Indices&, const Vals&)>;
  /// Runs `step` along the row, handing what it returns to the next one. With look-back, for each round of one step.
  Vals forEachStep(const Vals& initial, Step step);
  /// The conditions under which a point of the present step lies in the row.
  Shape inRow(TileValues& tile, int point) const;
  /// The round that is being emitted.
  Val round;
  /// Runs a graph for each of the row's bins.
  void forEachBin(const ElementGraph& each);
  /// Asks the cache for the inputs of the first fold in another step, or in another row.
  void prefetch(const Size& start, const Size& rowsAhead, const Indices& scope);

  /// Inside a step, does so as far ahead as the schedule says.
  void prefetchLaterStep(const Indices& scope);

  const Combiner& combinerOf(int fold) const { return space.fold->combiners[graph[fold].id]; }
  /// Of the fold's operands from this one on.
  Combine combineOf(int fold, int firstOperand = 0);
  /// A state with these values in each row.
  State constantState(llvm::ArrayRef<Scalar> values);
  State inputAt(TileValues& tile, int fold, int point) const;
  /// Gives the tile a fold's result at each point.
  void supply(TileValues& tile, int fold, llvm::function_ref<State(std::size_t point)> stateAt) const;

  /// Does so for a few points at a time, in order, and follows each few with the graph's effects.
  void finish(TileValues& tile, int fold, int few, llvm::function_ref<State(std::size_t point)> stateAt) const;

private:
  Vals walk(const Vals& initial, Step step);
  /// `counter` is the start of the step, in vectors, so that the algebra knows it to be aligned.
  Vals emitStep(Val counter, bool masked, const Vals& carried, Step step);
  /// The same with a body of its own for a warp whose positions all lie in the row.
  Vals emitEitherStep(Val counter, const Vals& carried, Step step);
  /// Where this warp's positions start in the row, or the whole team's if its warps must take their steps together.
  Val startOf(Val counter);
  Val isWhole(Val counter);
  Val hasStarted(Val counter);
  Size rowLength() const;
  int perWarp() const { return points() * schedule.lanes; }

  Size skew_, first_, stepStart_;
  /// In terms of the axes.
  Size length_;
  Val parked_, isLastStretch_;
  int counters_ = 0;
  bool warpsAreFree_, repeats_ = false;
  /// A scan leaves its last position to a masked step, so that whole ones can drop what is done only there.
  int spare_;
};

void emitReduce(RowWalker& walker);
/// Only the one sweep of a reduce. Returns each fold's state.
std::map<int, State> emitSweep(RowWalker& walker);
void emitSegments(RowWalker& walker);
void emitGroup(RowWalker& walker);
void emitScan(RowWalker& walker);
void emitTally(RowWalker& walker);
/// Calls the one of those that the space needs.
void emitFold(RowWalker& walker);

} // namespace weft::codegen

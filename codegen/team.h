#pragma once

// The threads, or the lanes of a vector, that share a row. A target says only how they pass values to each other.

#include "codegen/indices.h"

namespace weft::codegen {

/// A fold's state for each of the rows that a thread holds, as real scalars one after another.
using State = Vals;
using Combine = std::function<State(const State& earlier, const State& later)>;
State choose(Val condition, const State& a, const State& b);

/// The state of the elements before some position. There may be none, and a scan's combiner has no identity.
struct Prefix {
  Val exists;
  State state;
};
Prefix join(const Combine& combine, const Prefix& earlier, const Prefix& later);

/// An inclusive scan over `lanes` lanes, given a way to read the lane that is some distance below.
State scanLanes(const Combine& combine, State state, Val lane, int lanes,
                llvm::function_ref<State(const State&, int)> below);

class Team {
public:
  virtual ~Team() = default;

  /// The coordinates of this thread's rows, and the conditions on the axes under which a row exists.
  std::vector<Shape> rows;
  Shape rowMask;
  /// This thread's place along the row, and with look-back the step that its block takes.
  Size lane = 0, warp = 0, step = 0;
  /// Its place among the lanes that lie across the rows.
  Size column = 0;
  /// The team's number among those that keep tables in one block.
  Size inBlock = 0;

  enum class From : std::uint8_t { Partner, Below, Last, Beside };
  /// The value in lane `lane ^ distance`, in lane `lane - distance` (anything if there is none), in the last lane, or
  /// in column `column ^ distance`.
  virtual State exchange(const State& state, From from, int distance) = 0;
  /// The value in the lane of this number.
  virtual State fromLane(const State& state, Val number);
  /// Gives a value the form that it has when lanes differ, as one that a loop carries needs.
  virtual Val spread(Val value) { return value; }
  /// A bit for each lane of a whole warp whose flag is set. In `upToHere`, this lane's is the highest.
  struct Votes {
    Val upToHere, all;
  };
  virtual Votes vote(Val flag);
  /// Waits until all that the team has stored on the chip can be read.
  virtual void barrier() {}
  /// Keeps the loads so far from being moved past what follows, which would wait for memory twice.
  virtual void issueLoads() {}
  /// Every warp offers a state that all of its lanes hold. Returns a function that reads any warp's.
  virtual std::function<State(const Size& warp)> share(Indices& indices, const State& state);
  /// Offers this step's total to later blocks, and returns the combination of all earlier steps.
  virtual Prefix lookBack(Indices& indices, const Combine& combine, const State& total);

  /// Keeps this thread's values of one round on the chip, and gets them back.
  virtual void park(Val round, const Vals& values);
  virtual Vals unpark(Val round, const Vals& like);

  State scanLanes(Indices& indices, const Combine& combine, const State& state, int lanes);
  /// Takes each warp's total. Returns the combination of the earlier warps', and that of all.
  std::pair<Prefix, State> scanWarps(Indices& indices, const Combine& combine, const State& total, int warps,
                                     bool byLanes);
};

} // namespace weft::codegen

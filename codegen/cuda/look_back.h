#pragma once

// How the blocks of a one-pass scan share out its steps, and learn what came before each.
//
// Blocks take their steps by ticket, in the order in which they start, so each only ever waits for one that is running.
// Level 0 of the board holds each step's total, and each entry of a higher level that of a group of 32 entries below
// it. Which entries make up a prefix depends only on the step's number, so its bits depend on no timing. The latest
// groups, which may still be in the making, are read from level 0: a total then reaches its readers in one hop.

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/fold_schedule.h"
#include "codegen/team.h"

namespace weft::codegen::cuda {

class Board {
public:
  /// The 8-byte words that a board needs for this many rows, with a state of so many 32-bit words.
  static Size words(const Size& rows, const Size& steps, int levels, int stateWords);

  /// The buffer starts as zeros.
  Board(GpuKernel& kernel, const FoldSchedule& schedule, int buffer, Size steps);

  /// The next number, for the whole block.
  Val takeTicket();
  /// The whole block posts its total for each of its columns, and returns the combination of the earlier steps'.
  Prefix lookBack(Indices indices, const Size& row, Val step, const Combine& combine, const State& total);

private:
  /// Some neighbouring entries of one level, which one warp combines.
  struct Duty {
    Val level, first, count;
    /// Whether they are part of the prefix, and whether they are a whole group that this step is the one to post.
    Val counts, posts;
  };
  Duty dutyOf(Val number, Val step) const;

  GpuKernel& k_;
  const FoldSchedule& schedule_;
  int buffer_;
  Size steps_;
};

} // namespace weft::codegen::cuda

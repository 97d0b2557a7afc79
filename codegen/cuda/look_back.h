#pragma once

// How the blocks of a one-pass scan learn what came before them.
//
// Level 0 of a board holds each step's total, and each entry of a higher level that of a warp's worth of entries below
// it. A prefix is made of the entries before the step's own at each level. So its bits depend on no timing, and no
// block waits on a chain of others: every total is posted at most one hop for each level after its data has been read.

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/team.h"

namespace weft::codegen::cuda {

struct Board {
  /// A buffer that starts as zeros. Its first word is a counter, for tickets.
  int buffer;
  Size steps;
  int levels;

  /// The 8-byte words that this many rows need, with a state of so many 32-bit words.
  Size words(const Size& rows, int stateWords) const;
  /// A whole warp posts one row's total for a step, and returns the combination of the earlier steps', if any.
  State lookBack(GpuKernel& k, Indices indices, const Size& row, const Size& step, const Size& lane,
                 const Combine& combine, const State& total) const;
};

} // namespace weft::codegen::cuda

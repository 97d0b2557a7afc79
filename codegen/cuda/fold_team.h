#pragma once

#include "codegen/cuda/fold_schedule.h"
#include "codegen/cuda/gpu_kernel.h"

namespace weft::codegen::cuda {

/// The launch that a fold's schedule needs.
struct FoldGrid {
  FoldGrid(const Space& space, const FoldSchedule& schedule);

  /// How many teams there are along each outer axis. With look-back, the steps of a row come first.
  Shape counts;
  int teamsPerBlock, maxThreads;
  Size threads, blocks;
  /// With look-back: the 8-byte words of the board on which blocks post their totals, which must start as zeros.
  Size boardWords;
};

/// Emits a kernel along rows whose team is some lanes of a warp, or a block. `board` is a buffer.
void emitFoldKernel(GpuKernel& kernel, const Space& space, const FoldSchedule& schedule, const FoldGrid& grid,
                    int board, bool wideIndices);

} // namespace weft::codegen::cuda

#pragma once

#include "codegen/cuda/gpu_async.h"
#include "codegen/cuda/product_schedule.h"

namespace weft::codegen::cuda {

/// A tile in one slot.
struct TileOnChip {
  const Staged& layout;
  mlir::Value start;
  /// The same in bytes from the start of the block's memory.
  Val offset = {};

  /// The address of an element, by its line and its place there.
  mlir::Value at(Val line, Val place, int plane = 0) const;
  /// The same by its coordinates along the factor's own axis and along the sum.
  mlir::Value element(Val own, Val summed, int plane = 0) const {
    return layout.factor.runsAlongSum ? at(own, summed, plane) : at(summed, own, plane);
  }
};

/// One thread's view of a ring. A slot goes by where it starts in the block's memory. Each slot has a barrier that says
/// when it is full, and one for when it is empty.
class Ring {
public:
  /// `memory` is the block's. A slot is emptied in all `blocks` of the cluster together.
  Ring(GpuKernel& kernel, mlir::Value memory, const RingPlan& plan, int blocks = 1);

  /// For one thread to call, before any other uses the ring. `emptiers` counts a block's warps.
  void initialise(int fillers, int emptiers);

  struct Slot {
    Val start;
    Barrier full;
  };
  /// Waits until the next slot is empty.
  Slot claim();
  /// Leaves the next slot to other threads.
  void skip() { advance(claimed_); }
  /// Waits until the next slot is full.
  Val take();
  /// Says that this warp is done with the oldest slot that it has taken.
  void release();

  mlir::Value addressOf(Val slot) const { return k_.advance(memory_, DType::U8, slot); }
  TileOnChip tileIn(Val slot, const Staged& tile) const;

private:
  /// Returns the next slot and its phase, for one of the counters.
  std::pair<Val, Val> advance(const Variables& counter);
  Barrier barrier(Val slot, bool isFull);
  Val startOf(Val slot) const { return slot * plan_.slotBytes + plan_.offset; }

  GpuKernel& k_;
  mlir::Value memory_;
  const RingPlan& plan_;
  int blocks_;
  Variables claimed_, taken_, released_;
};

} // namespace weft::codegen::cuda

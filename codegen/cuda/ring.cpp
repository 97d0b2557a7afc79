#include "codegen/cuda/ring.h"

namespace weft::codegen::cuda {

mlir::Value TileOnChip::at(Val line, Val place, int plane) const {
  line = line.to(DType::U32), place = place.to(DType::U32);
  Val inLine = (place % layout.lineLength() * bytesOf(layout.dtype)) ^ (line % 8 * Staged::chunkBytes);
  Val offset = place / layout.lineLength() * layout.panelBytes() + line * Staged::lineBytes + inLine;
  return line.kernel().advance(start, DType::U8, offset + plane * layout.planeBytes());
}

Ring::Ring(GpuKernel& kernel, mlir::Value memory, const RingPlan& plan, int blocks)
    : k_(kernel), memory_(memory), plan_(plan), blocks_(blocks), claimed_(kernel, {kernel.word(0), kernel.word(1)}),
      taken_(kernel, {kernel.word(0), kernel.word(0)}), released_(kernel, {kernel.word(0), kernel.word(0)}) {}

void Ring::initialise(int fillers, int emptiers) {
  for (int slot = 0; slot < plan_.slots; ++slot) {
    barrier(k_.word(slot), true).initialise(fillers);
    barrier(k_.word(slot), false).initialise(emptiers * (plan_.isReadByThreads ? warpSize : blocks_));
  }
}

std::pair<Val, Val> Ring::advance(const Variables& counter) {
  Vals now = counter.get();
  Val wraps = equal(now[0], plan_.slots - 1);
  counter.set({select(wraps, 0, now[0] + 1), now[1] ^ wraps.to(DType::U32)});
  return {now[0], now[1]};
}

Barrier Ring::barrier(Val slot, bool isFull) {
  return {k_, k_.advance(memory_, DType::U64, slot + (plan_.barriers / 8 + (isFull ? 0 : plan_.slots)))};
}

Ring::Slot Ring::claim() {
  auto [slot, phase] = advance(claimed_);
  barrier(slot, false).wait(phase);
  return {startOf(slot), barrier(slot, true)};
}

Val Ring::take() {
  auto [slot, phase] = advance(taken_);
  barrier(slot, true).wait(phase);
  return startOf(slot);
}

void Ring::release() {
  Barrier empty = barrier(advance(released_).first, false);
  if (plan_.isReadByThreads)
    return empty.arrive();
  Val lane = k_.threadIndex() % warpSize;
  k_.warpBarrier();
  k_.when(lane < blocks_, [&] { blocks_ > 1 ? empty.arriveIn(lane) : empty.arrive(); });
}

TileOnChip Ring::tileIn(Val slot, const Staged& tile) const {
  return {tile, addressOf(slot + tile.offset), slot + tile.offset};
}

} // namespace weft::codegen::cuda

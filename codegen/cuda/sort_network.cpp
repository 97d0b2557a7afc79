// Batcher's bitonic network, in the form whose every comparison puts the lesser first: two sorted runs are merged by
// comparing each entry with its mirror image, and then halving.

#include "codegen/cuda/sort_network.h"

#include <bit>

namespace weft::codegen::cuda {
namespace {

/// A key with its position in one number if they fit, and otherwise as two.
using Entry = Vals;

Entry entryOf(Val key, Val position) {
  if (bytesOf(key.dtype()) == 8)
    return {key, position};
  DType wide = bytesOf(key.dtype()) == 4 ? DType::U64 : DType::U32;
  return {key.to(wide) << 4 * bytesOf(wide) | position.to(wide)};
}

Val isLess(const Entry& a, const Entry& b) {
  return a.size() == 1 ? a[0] < b[0] : (a[0] < b[0]) | (equal(a[0], b[0]) & (a[1] < b[1]));
}

Entry either(Val condition, const Entry& a, const Entry& b) {
  return llvm::map_to_vector<4>(llvm::seq(a.size()), [&](std::size_t k) { return select(condition, a[k], b[k]); });
}

} // namespace

Vals sortByNetwork(GpuKernel& kernel, const Vals& keys, const Vals& positions, Val lane) {
  std::vector<Entry> entries;
  for (auto [key, position] : llvm::zip(keys, positions))
    entries.push_back(entryOf(key, position));
  unsigned each = entries.size();
  // Each entry meets the one whose number differs from its own in these bits.
  auto compare = [&](unsigned bits) {
    std::vector<Entry> before = entries;
    for (unsigned own = 0; own < each; ++own) {
      unsigned other = own ^ bits % each;
      if (unsigned lanes = bits / each) {
        Entry theirs = kernel.shuffle(GpuKernel::Shuffle::Partner, before[other], kernel.word(static_cast<int>(lanes)));
        entries[own] =
            either(isLess(theirs, before[own]) ^ equal(lane & std::bit_floor(lanes), 0), before[own], theirs);
      } else if (own < other) {
        Val isInOrder = isLess(before[own], before[other]);
        entries[own] = either(isInOrder, before[own], before[other]);
        entries[other] = either(isInOrder, before[other], before[own]);
      }
    }
  };
  for (unsigned run = 2; run <= each * warpSize; run *= 2) {
    compare(run - 1);
    for (unsigned distance = run / 4; distance > 0; distance /= 2)
      compare(distance);
  }
  return llvm::map_to_vector<4>(entries, [](const Entry& entry) { return entry.back().to(DType::U32) & 0xffff; });
}

} // namespace weft::codegen::cuda

#include "codegen/search.h"

#include "ir/fail.h"

namespace weft::codegen {
namespace {

/// NaN is largest.
Val precedes(Val a, Val b) { return isFloat(a.dtype()) ? (a < b) | (isNan(b) & ~isNan(a)) : a < b; }

} // namespace

Vals emitSearches(const Indices& indices, TileMemory& memory, int buffer, ScalarOp before,
                  llvm::ArrayRef<Search> searches) {
  std::string probe = toString(Node::probe());
  DType stored = indices.space().buffers.at(buffer).dtype;
  // Each search has a start and a number of elements left.
  Vals ranges;
  for (const Search& search : searches) {
    Val start = Indices(indices)(search.address.substitute({{probe, 0}}));
    int lanes =
        std::max({start.lanes(), search.active.lanes(), search.key.lanes(), search.low.lanes(), search.high.lanes()});
    Val low = search.low.to(indices.dtype()).splat(lanes);
    llvm::append_values(ranges, low, select(search.active, search.high.to(indices.dtype()) - low, 0));
  }
  auto unfinished = [&](const Vals& now) {
    Val some = indices.kernel().constant(false);
    for (std::size_t i = 1; i < now.size(); i += 2)
      some = some | (now[i] > 0);
    return any(some);
  };
  ranges = indices.kernel().repeatWhile(ranges, unfinished, [&](const Vals& now) {
    Indices inside = indices;
    Vals next;
    for (auto [i, search] : llvm::enumerate(searches)) {
      Val low = now[2 * i], left = now[2 * i + 1], half = left >> 1;
      Run run{buffer,
              memoryType(stored),
              search.address.substitute({{probe, inside.bind(fmt::format("probe{}", i), low + half, std::nullopt)}}),
              {inside.bind(fmt::format("left{}", i), left, std::nullopt) - 1},
              {{0, {}}},
              {{0, {}}}};
      memory.load(inside, run, 0);
      Val element = emitCast(run.elements[0].re, search.key.dtype());
      Val passed =
          (before == ScalarOp::Less ? precedes(element, search.key) : ~precedes(search.key, element)) & (left > 0);
      llvm::append_values(next, select(passed, low + half + 1, low), select(passed, left - half - 1, half));
    }
    return next;
  });
  return llvm::map_to_vector<4>(llvm::seq(searches.size()),
                                [&](std::size_t i) { return ranges[2 * i].to(DType::I64); });
}

} // namespace weft::codegen

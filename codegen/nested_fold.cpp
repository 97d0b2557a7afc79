#include "codegen/nested_fold.h"

namespace weft::codegen {

std::vector<Element> emitNestedFold(const Indices& indices, const Node& node, const Across& across, std::size_t rows,
                                    TermsAt termsAt) {
  Kernel& k = indices.kernel();
  const Combiner& combiner = indices.space().fold->combiners[node.id];
  Element identity = emitConstant(k, combiner.identity[0]);
  int depth = across.depth, vector = across.nestedVector;
  auto combine = [&](const Element& a, const Element& b) { return emitCombiner(indices, combiner.graph, {a, b})[0]; };
  auto unpack = [&](llvm::ArrayRef<Val> parts, std::size_t row) {
    return Element{parts[row * identity.parts()], identity.im ? parts[2 * row + 1] : Val()};
  };
  auto pack = [&](llvm::function_ref<Element(std::size_t)> make) {
    Vals parts;
    for (std::size_t row = 0; row < rows; ++row)
      for (Element element = make(row); int part : llvm::seq(element.parts()))
        parts.push_back(across.spread(element.part(part)));
    return parts;
  };
  auto join = [&](llvm::ArrayRef<Val> a, llvm::ArrayRef<Val> b) {
    return pack([&](std::size_t row) { return combine(unpack(a, row), unpack(b, row)); });
  };

  // `counter` is the start of the step, in vectors.
  auto step = [&](Val counter) {
    Indices scope = indices;
    Size first = counter ? scope.bind("nested", counter, Facts::Range{0, node.index}) : 0;
    Shape places;
    for (int point = 0; point < depth; ++point)
      places.push_back((first + point / vector * across.lanes + across.lane) * vector + point % vector);
    std::vector<Element> terms = termsAt(scope, places);
    return pack([&](std::size_t row) {
      Element total;
      for (auto [point, place] : llvm::enumerate(places)) {
        Val inside = scope.holds(tidyConditions({node.index - 1 - place}, scope.facts()));
        const Element& own = terms[row * depth + point];
        Element term{select(inside, own.re, identity.re), own.im ? select(inside, own.im, identity.im) : Val()};
        total = total.re ? combine(total, term) : term;
      }
      return total;
    });
  };

  Vals totals = across.nestedIsShort ? step({}) : pack([&](std::size_t) { return identity; });
  if (!across.nestedIsShort) {
    Indices outside = indices;
    Val length = outside(node.index);
    totals.push_back(outside(0));
    totals = k.repeatWhile(
        totals, [&](const Vals& now) { return now.back() * vector < length; },
        [&](const Vals& now) {
          Vals next = join(now, step(now.back()));
          next.push_back(now.back() + across.lanes * depth / vector);
          return next;
        });
    totals.pop_back();
  }
  for (int distance = 1; distance < across.lanes; distance *= 2)
    totals = join(totals, across.partner(totals, distance));
  std::vector<Element> results(rows);
  for (auto [row, result] : llvm::enumerate(results))
    result = unpack(totals, row);
  return results;
}

} // namespace weft::codegen

#include "codegen/cuda/warp_sums.h"

#include "ir/fail.h"

namespace weft::codegen::cuda {

Shape WarpSums::rowsOf(Indices& scope, const Shape& corner, bool clamps) const {
  Val first = scope(ProductGraph::along(corner, p_.products.row)) +
              (warp_ * ProductSchedule::warpRows + p_.lane / 4).to(scope.dtype());
  Size most = p_.products.rows - 1 + (clamps ? 0 : 2 * p_.schedule.rows());
  auto row = [&](int half) {
    return scope.bind(fmt::format("row{}", half), clamps ? minimum(first + 8 * half, scope(most)) : first + 8 * half,
                      Facts::Range{0, most});
  };
  return {row(0), row(1)};
}

Shape WarpSums::rowsOfWarp(Indices& scope, const Shape& corner) const {
  Size warp = scope.bind("warp", warp_.to(scope.dtype()), Facts::Range{0, 4 * p_.schedule.groups - 1});
  Shape rows;
  for (int row = 0; row < ProductSchedule::warpRows; ++row)
    rows.push_back(ProductGraph::along(corner, p_.products.row) + warp * ProductSchedule::warpRows + row);
  return rows;
}

Size WarpSums::quarterOf(Indices& scope) const {
  return scope.bind("quarter", (p_.lane % 4).to(scope.dtype()), Facts::Range{0, 3});
}

std::vector<Element> WarpSums::elementsOf(llvm::ArrayRef<Val> sums) const {
  std::vector<Element> elements;
  while (!sums.empty())
    elements.push_back({sums.consume_front(), parts() == 2 ? sums.consume_front() : Val()});
  return elements;
}

} // namespace weft::codegen::cuda

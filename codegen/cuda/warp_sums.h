#pragma once

// Where the sums that a multiplying thread holds lie in their tile.

#include "codegen/cuda/multiplier.h"
#include "codegen/cuda/product_items.h"

namespace weft::codegen::cuda {

class WarpSums {
public:
  /// `warp` counts among those that multiply.
  WarpSums(const Pipeline& pipeline, Val warp) : p_(pipeline), warp_(warp) {}

  /// A thread's two rows. If `clamps`, one past the end stands in for the last.
  Shape rowsOf(Indices& scope, const Shape& corner, bool clamps) const;
  Shape rowsOfWarp(Indices& scope, const Shape& corner) const;
  /// A lane's place among the four that share its rows.
  Size quarterOf(Indices& scope) const;
  /// A complex element takes two sums.
  int parts() const { return isComplex(p_.products.sums) ? 2 : 1; }
  std::vector<Element> elementsOf(llvm::ArrayRef<Val> sums) const;

private:
  const Pipeline& p_;
  Val warp_;
};

} // namespace weft::codegen::cuda

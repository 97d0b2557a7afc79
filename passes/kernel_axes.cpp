#include "passes/kernel_axes.h"

namespace weft::passes {

using namespace dialect;

Shape KernelAxes::tidy(Shape position, const Shape& shape) {
  for (auto [coordinate, size] : llvm::zip(position, shape))
    if (size == 1)
      coordinate = 0;
  return position;
}

std::optional<Shape> KernelAxes::enter(mlir::Operation* op, const Shape& position) {
  const Shape &input = shapeOf(op->getOperand(0)), &result = shapeOf(op->getResult(0));
  const std::vector<int>& along = foldOf(op)->axes;
  bool scans = !llvm::isa<ReduceOp>(op);
  auto lengthsOf = [](mlir::Operation* fold) {
    return foldOf(fold)->rows == Fold::Rows::Lengths ? fold->getOperands().back() : nullptr;
  };
  if (position.size() != result.size() ||
      (first_ && first_ != op && (scans || !llvm::isa<ReduceOp>(first_) || lengthsOf(op) != lengthsOf(first_))))
    return std::nullopt;

  // Each coordinate must be an axis of its own; the kernel's other axes are those left over.
  std::vector<int> leftOver;
  for (int k = 0; k < std::ssize(extents_); ++k)
    if (extents_[k] != 1)
      leftOver.push_back(k);
  std::vector<int> folded;
  for (auto [dimension, coordinate] : llvm::enumerate(position)) {
    if (result[dimension] == 1)
      continue;
    auto axis = llvm::find_if(leftOver, [&](int k) { return coordinate == IndexMap::axis(k); });
    if (axis == leftOver.end())
      return std::nullopt;
    if (scans && std::cmp_equal(dimension, along[0]))
      folded.push_back(*axis);
    leftOver.erase(axis);
  }

  Shape lengths, extents = extents_;
  for (int axis : along)
    if (input[axis] != 1)
      lengths.push_back(input[axis]);
  if ((scans && !leftOver.empty()) || (lengthsOf(op) && (first_ ? position != firstPosition_ : !leftOver.empty())))
    return std::nullopt;
  if (!scans)
    folded = leftOver;
  if (!scans && !first_ && leftOver.empty())
    for (const Size& length : lengths) {
      folded.push_back(static_cast<int>(extents.size()));
      extents.push_back(length);
    }
  if (!std::ranges::equal(folded, lengths, {}, [&](int k) { return extents[k]; }) || (first_ && folded != folded_))
    return std::nullopt;
  extents_ = extents;
  folded_ = folded;
  if (!first_)
    std::tie(first_, firstPosition_) = std::pair(op, position);

  Shape inner = tidy(position, result);
  for (std::size_t next = 0; int axis : scans ? std::vector<int>() : along)
    inner.insert(inner.begin() + axis, input[axis] == 1 ? 0 : IndexMap::axis(folded_[next++]));
  return inner;
}

} // namespace weft::passes

#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// The axes that a kernel runs over: those of what it stores, and any more that its reductions run along.
/// Fusion asks this whether a reduce or a scan fits a kernel, and code generation asks it again how.
class KernelAxes {
public:
  explicit KernelAxes(const Shape& stored) : extents_(stored), storedRank_(stored.size()) {}

  /// The position of a kernel that stores this shape.
  static Shape origin(const Shape& shape) { return tidy(IndexMap::axes(shape.size()), shape); }
  /// Writes the coordinate along an axis of one element as 0.
  static Shape tidy(Shape position, const Shape& shape);

  /// If the kernel can compute a reduce or a scan whose result it reads at `position`, takes on its axes and returns
  /// the position of its inputs. All of a kernel's reductions run along the same axes, and as far; a scan or a sort has
  /// its kernel to itself.
  std::optional<Shape> enter(mlir::Operation* op, const Shape& position);

  bool folds() const { return first_ != nullptr; }
  const Shape& extents() const { return extents_; }
  const std::vector<int>& folded() const { return folded_; }
  /// Whether what is stored has the folded axes too, as a softmax does and a sum does not.
  bool writesAlongFold() const { return !folded_.empty() && std::cmp_less(folded_[0], storedRank_); }

private:
  Shape extents_;
  std::size_t storedRank_;
  std::vector<int> folded_;
  mlir::Operation* first_ = nullptr;
  Shape firstPosition_;
};

} // namespace weft::passes

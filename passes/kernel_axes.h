#pragma once

#include "dialects/dialect.h"

#include <llvm/ADT/SetVector.h>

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
  /// the position of its inputs. All of a kernel's reductions run along the same axes, or the same segments; a scan or
  /// a sort has its kernel to itself. A reduce over segments may also hold a dense one for each entry.
  ///
  /// For a contract, the position has the depth as one more coordinate. That is the kernel's folded axis if the
  /// contract ends a stream, and otherwise the nested one.
  std::optional<Shape> enter(mlir::Operation* op, const Shape& position);
  /// Whether a contract that is read at this position might be computed here.
  bool hasPlaceForProduct(const Shape& position, const Shape& shape) const;

  /// The kernel's axes that a position does not use, if each of its coordinates is an axis of its own.
  std::optional<std::vector<int>> axesLeftBy(const Shape& position, const Shape& shape) const;

  /// Whether the kernel has a contract, or is part of a stream.
  bool multiplies() const { return !products_.empty() || streamed_; }
  /// In a stream, the coordinate along the last contract's columns.
  const std::optional<Size>& streamed() const { return streamed_; }
  /// The coordinates along the first product's rows and columns.
  const Shape& plane() const { return plane_; }

  bool folds() const { return first_ != nullptr; }
  const Shape& extents() const { return extents_; }
  const std::vector<int>& folded() const { return folded_; }
  /// Whether what is stored has the folded axes too, as a softmax does and a sum does not.
  bool writesAlongFold() const { return !folded_.empty() && std::cmp_less(folded_[0], storedRank_); }

  /// The offsets, if the kernel runs along segments. Its last axis is then that of the entries.
  mlir::Value offsets() const { return first_ ? dialect::offsetsOf(first_) : nullptr; }
  /// The coordinates that number those segments and the entries.
  const Size& segment() const { return segment_; }
  Size entry() const { return IndexMap::axis(folded_[0]); }
  /// Whether an op is a reduce that such a kernel would have to nest.
  bool nests(mlir::Operation* op) const { return offsets() && !dialect::offsetsOf(op); }
  /// The axis of the nested reductions, and the depth of products. It is none of the kernel's own.
  static Size nestedAxis() { return IndexMap::axis(2 * maxRank); }
  /// Whether this element of an expand's results is for the very entry that the kernel is at.
  bool isOwnEntry(dialect::ExpandOp expand, const Shape& position) const;
  /// If a gather only fetches something for the kernel's own segment, the position that it reads.
  std::optional<Shape> throughSegment(const dialect::Indexing& gather, const Shape& position) const;

private:
  std::optional<Shape> enterSegments(mlir::Operation* op, const Shape& position);
  std::optional<Shape> enterNested(mlir::Operation* op, const Shape& position);
  std::optional<Shape> enterStream(mlir::Operation* op, const Shape& position);
  std::optional<Shape> enterProduct(mlir::Operation* op, const Shape& position);
  int axisOf(const Size& coordinate) const;
  bool isOwnSegment(mlir::Value index, const Shape& position) const;

  Shape extents_;
  std::size_t storedRank_;
  std::vector<int> folded_;
  mlir::Operation* first_ = nullptr;
  Size segment_;
  std::optional<Size> nestedLength_, streamed_;
  llvm::SmallSetVector<mlir::Operation*, 2> products_;
  mlir::Operation* streamEnd_ = nullptr;
  Shape plane_;
  /// Every reduce is commutative.
  bool commutes_ = true;
};

} // namespace weft::passes

#include "passes/kernel_axes.h"

#include "dialects/module.h"
#include "passes/plain_views.h"
#include "passes/streams.h"

namespace weft::passes {

using namespace dialect;

Shape KernelAxes::tidy(Shape position, const Shape& shape) {
  for (auto [coordinate, size] : llvm::zip(position, shape))
    if (size == 1)
      coordinate = 0;
  return position;
}

int KernelAxes::axisOf(const Size& coordinate) const {
  Shape axes = IndexMap::axes(extents_.size());
  return static_cast<int>(llvm::find(axes, coordinate) - axes.begin());
}

std::optional<std::vector<int>> KernelAxes::axesLeftBy(const Shape& position, const Shape& shape) const {
  if (position.size() != shape.size())
    return std::nullopt;
  std::vector<int> left;
  for (int k = 0; k < std::ssize(extents_); ++k)
    if (extents_[k] != 1)
      left.push_back(k);
  for (auto [coordinate, size] : llvm::zip(position, shape))
    if (size != 1 && !std::erase_if(left, [&](int k) { return coordinate == IndexMap::axis(k); }))
      return std::nullopt;
  return left;
}

std::optional<Shape> KernelAxes::enter(mlir::Operation* op, const Shape& position) {
  const Shape &input = shapeOf(op->getOperand(0)), &result = shapeOf(op->getResult(0));
  if (llvm::isa<ContractOp>(op) && !endsStream(op))
    return enterProduct(op, position);
  if (streamWidth(op))
    return enterStream(op, position);
  if (streamed_ || (multiplies() && (!first_ || !foldOf(op)->commutative)))
    return std::nullopt;
  const std::vector<int>& along = foldOf(op)->axes;
  bool scans = !llvm::isa<ReduceOp>(op);
  if (position.size() != result.size() || (first_ && first_ != op && (scans || !llvm::isa<ReduceOp>(first_))))
    return std::nullopt;
  if (offsetsOf(op) || offsets())
    return nests(op) ? enterNested(op, position) : enterSegments(op, position);

  std::optional<std::vector<int>> leftOver = axesLeftBy(position, result);
  if (!leftOver || (scans && !leftOver->empty()))
    return std::nullopt;
  Shape lengths, extents = extents_;
  for (int axis : along)
    if (input[axis] != 1)
      lengths.push_back(input[axis]);
  std::vector<int> folded = *leftOver;
  if (scans && !lengths.empty())
    folded = {axisOf(position[along[0]])};
  if (!scans && !first_ && leftOver->empty())
    for (const Size& length : lengths) {
      folded.push_back(static_cast<int>(extents.size()));
      extents.push_back(length);
    }
  if (!std::ranges::equal(folded, lengths, {}, [&](int k) { return extents[k]; }) || (first_ && folded != folded_))
    return std::nullopt;
  extents_ = extents;
  folded_ = folded;
  first_ = first_ ? first_ : op;
  commutes_ &= !scans && foldOf(op)->commutative;

  Shape inner = tidy(position, result);
  for (std::size_t next = 0; int axis : scans ? std::vector<int>() : along)
    inner.insert(inner.begin() + axis, input[axis] == 1 ? 0 : IndexMap::axis(folded_[next++]));
  return inner;
}

std::optional<Shape> KernelAxes::enterStream(mlir::Operation* op, const Shape& position) {
  const Shape& result = shapeOf(op->getResult(0));
  const Size& length = shapeOf(op->getOperand(0)).back();
  bool ends = endsStream(op);
  std::optional<std::vector<int>> left = axesLeftBy(position, result);
  if (!left || (!streamed_ && (first_ || multiplies())))
    return std::nullopt;
  if (streamed_ && (length != extents_.back() || !std::erase(*left, folded_[0])))
    return std::nullopt;
  // A reduce is the same all along the contract's columns. Without the contract, the kernel need have no such axis.
  Shape inner = tidy(position, result);
  Size across = ends ? inner.back() : left->empty() ? 0 : IndexMap::axis(left->front());
  if (left->size() > (ends ? 0 : 1) || (across != 0 && extents_[axisOf(across)] != streamWidth(op)) ||
      across != streamed_.value_or(across) || (ends && streamEnd_ && streamEnd_ != op))
    return std::nullopt;
  if (!streamed_) {
    std::tie(first_, streamed_) = std::pair(op, across);
    folded_ = {static_cast<int>(extents_.size())};
    extents_.push_back(length);
  }
  streamEnd_ = ends ? op : streamEnd_;
  inner.push_back(entry());
  return inner;
}

bool KernelAxes::hasPlaceForProduct(const Shape& position, const Shape& shape) const {
  std::optional<std::vector<int>> left = axesLeftBy(position, shape);
  if (left && streamed_ && llvm::is_contained(position, entry()))
    std::erase(*left, axisOf(*streamed_));
  else if (left && streamed_)
    std::erase(*left, folded_[0]);
  return left && left->empty() && (!first_ || (!offsets() && commutes_ && folded_.size() == 1 && !writesAlongFold()));
}

std::optional<Shape> KernelAxes::enterProduct(mlir::Operation* op, const Shape& position) {
  const Shape& result = shapeOf(op->getResult(0));
  if (!hasPlaceForProduct(position, result) || (streamed_ && !streamWidth(op)))
    return std::nullopt;
  Shape inner = tidy(position, result), plane(inner.end() - 2, inner.end());
  if (first_ && !llvm::is_contained(plane, entry()))
    return std::nullopt;
  // A second product halves the tiles, which outside a stream pays only if the two share an operand.
  if (mlir::Operation* other = products_.empty() ? op : products_.front();
      other != op && !(streamed_ && startTogether(other, op)) &&
      (first_ || (products_.size() > 1 && !products_.contains(op)) || other->getResultTypes() != op->getResultTypes() ||
       streamWidth(other) != streamWidth(op) ||
       llvm::cast<ContractOp>(other).getTf32() != llvm::cast<ContractOp>(op).getTf32() ||
       (other->getOperand(0) != op->getOperand(0) && other->getOperand(1) != op->getOperand(1))))
    return std::nullopt;
  if (!products_.empty() && plane != plane_)
    return std::nullopt;
  products_.insert(op);
  plane_ = plane;
  inner.push_back(nestedAxis());
  return inner;
}

std::optional<Shape> KernelAxes::enterSegments(mlir::Operation* op, const Shape& position) {
  const Shape& result = shapeOf(op->getResult(0));
  int along = foldOf(op)->axes[0];
  const Size& entries = shapeOf(op->getOperand(0))[along];
  Shape inner = tidy(position, result);
  if (!axesLeftBy(inner, result))
    return std::nullopt;
  if (!first_) {
    if (result[along] != 1 && extents_[axisOf(inner[along])] != result[along])
      return std::nullopt;
    std::tie(first_, segment_) = std::pair(op, inner[along]);
    folded_ = {static_cast<int>(extents_.size())};
    extents_.push_back(entries);
  }
  if (offsetsOf(op) != offsets() || inner[along] != segment_ || entries != extents_.back() ||
      llvm::is_contained(inner, entry()))
    return std::nullopt;
  inner[along] = entries == 1 ? 0 : entry();
  return inner;
}

std::optional<Shape> KernelAxes::enterNested(mlir::Operation* op, const Shape& position) {
  const Fold& fold = *foldOf(op);
  Shape inner = tidy(position, shapeOf(op->getResult(0)));
  if (fold.axes.size() != 1 || !fold.commutative || op->getNumResults() != 1 ||
      !axesLeftBy(inner, shapeOf(op->getResult(0))) || !llvm::is_contained(inner, entry()))
    return std::nullopt;
  const Size& length = shapeOf(op->getOperand(0))[fold.axes[0]];
  if (nestedLength_.value_or(length) != length)
    return std::nullopt;
  nestedLength_ = length;
  inner.insert(inner.begin() + fold.axes[0], length == 1 ? 0 : nestedAxis());
  return inner;
}

bool KernelAxes::isOwnEntry(ExpandOp expand, const Shape& position) const {
  return expand.getOffsets() == offsets() && shapeOf(expand.getSegment())[0] == extents_.back() &&
         position == Shape{entry()};
}

bool KernelAxes::isOwnSegment(mlir::Value index, const Shape& position) const {
  auto result = llvm::dyn_cast<mlir::OpResult>(index);
  mlir::Operation* op = result ? result.getOwner() : nullptr;
  if (auto expand = llvm::dyn_cast_or_null<ExpandOp>(op))
    return index == expand.getSegment() && isOwnEntry(expand, position);
  if (auto kernel = llvm::dyn_cast_or_null<KernelOp>(op))
    return isOwnSegment(kernel.yielded()[result.getResultNumber()], position);
  if (ViewOp view = plainView(index))
    return isOwnSegment(view.getSource(), tidy(inSource(view, position), shapeOf(view.getSource())));
  mlir::Value source = castSource(index);
  return source && isInteger(dtypeOf(index)) && bytesOf(dtypeOf(index)) >= 4 && isOwnSegment(source, position);
}

std::optional<Shape> KernelAxes::throughSegment(const Indexing& gather, const Shape& position) const {
  if (!offsets() || !llvm::isa<GatherOp>(gather.op) || gather.indices.size() != 1 ||
      position.size() != gather.domain.size() ||
      !isOwnSegment(gather.indices[0], llvm::ArrayRef(position).take_front(gather.entryRank())))
    return std::nullopt;
  // No coordinate can then be outside, whatever the boundary rule.
  Shape sizes = substitute(gather.map.coordinates, IndexMap::at(gather.domain, {shapeOf(offsets())[0] - 1}));
  if (sizes != shapeOf(gather.target) ||
      !llvm::all_of(gather.map.coordinates, [](const Size& c) { return c.asSymbol() && !isIdentifier(*c.asSymbol()); }))
    return std::nullopt;
  return tidy(substitute(gather.map.coordinates, IndexMap::at(position, {segment_})), sizes);
}

} // namespace weft::passes

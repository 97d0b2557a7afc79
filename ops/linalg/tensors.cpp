// The `tensor` dialect, and constant tensors.

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/views.h>

#include "ops/linalg/importer.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/Matchers.h>

namespace weft::ops {
namespace {

namespace tensor = mlir::tensor;

/// A program holds no arrays, so each element of a small one is a choice by position.
constexpr std::int64_t maxListed = 256;

Shape shapeOf(Importer& in, mlir::Value result, mlir::ValueRange dynamicSizes = {}) {
  Shape shape;
  auto next = dynamicSizes.begin();
  for (std::int64_t size : llvm::cast<mlir::RankedTensorType>(result.getType()).getShape())
    shape.push_back(size >= 0 ? Size(size) : in.sizeOf(in[*next++]));
  return shape;
}

Tensor listed(Importer& in, mlir::Value result, llvm::function_ref<Tensor(std::int64_t)> element) {
  Shape shape = shapeOf(in, result);
  std::int64_t count = product(shape).constant();
  if (count > maxListed)
    in.unsupported(fmt::format("with more than {} elements, which should be an argument instead,", maxListed));
  Tensor position = reshape(arange(0, count), shape), all = zeros(shape, in.dtypeOf(result.getType()));
  for (std::int64_t k = 0; k < count; ++k)
    all = where(equal(position, k), astype(element(k), all.dtype()), all);
  return all;
}

std::optional<Tensor> constant(Importer& in, mlir::arith::ConstantOp op) {
  if (!llvm::isa<mlir::ShapedType>(op.getType()))
    return std::nullopt;
  DType dtype = in.dtypeOf(op.getType());
  auto dense = llvm::dyn_cast<mlir::DenseElementsAttr>(op.getValue());
  if (!dense)
    in.unsupported("that is not dense<...>, which should be an argument instead,");
  auto element = [&](std::int64_t k) { return Tensor(scalarOf(dense.getValues<mlir::Attribute>()[k], dtype)); };
  return dense.isSplat() ? full(shapeOf(in, op), element(0), dtype) : listed(in, op, element);
}

Tensor slice(Importer& in, const Tensor& whole, mlir::OffsetSizeAndStrideOpInterface op,
             const llvm::SmallBitVector& dropped) {
  Window options{.offsets = {},
                 .sizes = in.sizesOf(op.getMixedSizes()),
                 .boundary = Boundary::Checked,
                 .strides = in.sizesOf(op.getMixedStrides())};
  for (mlir::OpFoldResult offset : op.getMixedOffsets())
    options.offsets.push_back(in[offset]);
  return squeeze(window(whole, options), std::vector<int>(dropped.set_bits_begin(), dropped.set_bits_end()));
}

Tensor padded(Importer& in, tensor::PadOp op) {
  if (!op.getConstantPaddingValue())
    in.unsupported("with a value that depends on the position");
  Tensor value = in.import(op.getRegion().front(), std::vector<Tensor>(op.getSourceType().getRank(), 0))[0];
  if (mlir::Attribute literal; mlir::matchPattern(op.getConstantPaddingValue(), mlir::m_Constant(&literal)))
    value = scalarOf(literal, value.dtype());
  std::vector<std::pair<Size, Size>> widths;
  for (auto [low, high] : llvm::zip(in.sizesOf(op.getMixedLowPad()), in.sizesOf(op.getMixedHighPad())))
    widths.emplace_back(low, high);
  return pad(in[mlir::Value(op.getSource())], widths, Boundary::Constant, value);
}

Tensor generated(Importer& in, tensor::GenerateOp op) {
  Shape shape = shapeOf(in, op, op.getDynamicExtents());
  std::vector<Tensor> position;
  for (int axis : allAxes(static_cast<int>(shape.size())))
    position.push_back(iota(shape, axis));
  return broadcast_to(in.import(op.getBody().front(), position)[0], shape);
}

Shape collapsed(const Shape& shape, llvm::ArrayRef<mlir::ReassociationIndices> groups) {
  Shape result;
  for (const mlir::ReassociationIndices& group : groups)
    result.push_back(product(std::span(shape).subspan(group[0], group.size())));
  return result;
}

Shape newShape(Importer& in, tensor::ReshapeOp op) {
  if (auto list = op.getShape().getDefiningOp<tensor::FromElementsOp>())
    return in.sizesOf(mlir::getAsOpFoldResult(list.getElements()));
  auto type = llvm::dyn_cast<mlir::RankedTensorType>(op.getType());
  if (!type || !type.hasStaticShape())
    in.unsupported("with a shape that depends on data");
  return shapeOf(in, op);
}

} // namespace

std::optional<Tensor> importTensor(Importer& in, mlir::Operation* op) {
  auto operand = [&](unsigned k) { return in[op->getOperand(k)]; };
  auto indices = [&](mlir::ValueRange values) {
    std::vector<Tensor> tensors = in[values];
    return std::vector<Index>(tensors.begin(), tensors.end());
  };
  auto dtype = [&] { return in.dtypeOf(op->getResult(0).getType()); };
  return llvm::TypeSwitch<mlir::Operation*, std::optional<Tensor>>(op)
      .Case([&](mlir::arith::ConstantOp own) { return constant(in, own); })
      .Case([&](tensor::EmptyOp own) { return empty(shapeOf(in, own, own.getDynamicSizes()), dtype()); })
      .Case([&](tensor::SplatOp own) { return full(shapeOf(in, own, own.getDynamicSizes()), operand(0), dtype()); })
      .Case([&](tensor::FromElementsOp own) { return listed(in, own, [&](std::int64_t k) { return operand(k); }); })
      .Case([&](tensor::GenerateOp own) { return generated(in, own); })
      .Case([&](tensor::CastOp) { return operand(0); })
      .Case([&](tensor::BitcastOp) { return bitcast(operand(0), dtype()); })
      .Case([&](tensor::RankOp) { return Tensor(operand(0).rank()); })
      .Case([&](tensor::DimOp) {
        Size axis = in.sizeOf(operand(1));
        if (!axis.isConstant() || axis.constant() < 0 || axis.constant() >= operand(0).rank())
          in.unsupported("of an axis that is not a constant within the rank");
        return Tensor(operand(0).shape()[axis.constant()]);
      })
      .Case([&](tensor::ExpandShapeOp own) { return reshape(operand(0), in.sizesOf(own.getMixedOutputShape())); })
      .Case([&](tensor::CollapseShapeOp own) {
        return reshape(operand(0), collapsed(operand(0).shape(), own.getReassociationIndices()));
      })
      .Case([&](tensor::ReshapeOp own) { return reshape(operand(0), newShape(in, own)); })
      .Case([&](tensor::ExtractSliceOp own) { return slice(in, operand(0), own, own.getDroppedDims()); })
      .Case([&](tensor::InsertSliceOp own) {
        Tensor copy = detach(Trace::current(), operand(1));
        assign(slice(in, copy, own, own.getDroppedDims()), operand(0));
        return copy;
      })
      .Case([&](tensor::PadOp own) { return padded(in, own); })
      .Case([&](tensor::ConcatOp own) {
        return concat(in[mlir::ValueRange(own.getInputs())], static_cast<int>(own.getDim()));
      })
      .Case([&](tensor::ExtractOp own) { return index(operand(0), indices(own.getIndices())); })
      .Case([&](tensor::InsertOp own) { return update(operand(1), indices(own.getIndices()), operand(0)); })
      .Default([](mlir::Operation*) { return std::nullopt; });
}

} // namespace weft::ops

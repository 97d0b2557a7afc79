#include "passes/composer.h"

#include "dialects/module.h"

#include <mlir/IR/IRMapping.h>

namespace weft::passes {

using namespace dialect;

mlir::Value Composer::iota(const Shape& shape, const Size& value) {
  return create<IotaOp>(type(DType::I64, shape), attribute<SizeAttr>(value));
}

mlir::Value Composer::read(mlir::Value source, const Shape& shape, IndexMap map, mlir::ValueRange indices) {
  map.fill = map.fill.cast(dtypeOf(source));
  if (indices.empty())
    return create<ViewOp>(type(dtypeOf(source), shape), source, attribute<IndexMapAttr>(map));
  return create<GatherOp>(type(dtypeOf(source), shape), source, indices, attribute<IndexMapAttr>(map));
}

mlir::Value Composer::search(mlir::Value sorted, mlir::Value keys, bool right) {
  return create<SearchOp>(type(DType::I64, shapeOf(keys)), sorted, keys, mlir::ValueRange(), right);
}

mlir::Value Composer::check(mlir::Value source, mlir::Value condition, const std::string& message) {
  auto op = create<CheckOp>(source.getType(), source, condition, message);
  inheritFault(op, replaced_);
  return op;
}

mlir::Value Composer::evaluate(const Size& size, mlir::ValueRange operands) {
  auto isOperand = [&, names = IndexMap::at({}, Shape(operands.size()))](const std::string& name) {
    return names.contains(name);
  };
  if (!size.anySymbol(isOperand))
    return create<SizeOp>(builder_.getI64Type(), attribute<SizeAttr>(size));
  for (auto [k, operand] : llvm::enumerate(operands))
    if (size == IndexMap::operand(static_cast<int>(k)))
      return cast(dtypeOf(operand) == DType::U64
                      ? apply(ScalarOp::Minimum, {operand, constant(std::uint64_t{INT64_MAX})})
                      : operand,
                  DType::I64);
  if (Size::AtomRef atom = size.asAtom()) {
    static constexpr std::array ops{ScalarOp::Cast, ScalarOp::FloorDivide, ScalarOp::Remainder, ScalarOp::Minimum,
                                    ScalarOp::Maximum};
    return apply(ops[static_cast<int>(atom->kind)], {evaluate(atom->left, operands), evaluate(atom->right, operands)});
  }
  mlir::Value sum = constant(size.constant());
  for (const Size::Term& term : size.terms()) {
    mlir::Value product = constant(term.coefficient);
    for (const Size::AtomRef& factor : term.factors)
      product = apply(ScalarOp::Multiply, {product, evaluate(Size(factor), operands)});
    sum = apply(ScalarOp::Add, {sum, product});
  }
  return sum;
}

mlir::Value Composer::compute(mlir::ValueRange operands, const Size& value, DType dtype) {
  return map(shapeOf(operands[0]), operands, dtype,
             [&](mlir::ValueRange elements) { return Values{cast(evaluate(value, elements), dtype)}; })[0];
}

mlir::Value Composer::holds(mlir::ValueRange operands, const Shape& conditions) {
  return map(shapeOf(operands[0]), operands, DType::Bool, [&](mlir::ValueRange elements) {
    mlir::Value all = constant(true);
    for (const Size& condition : conditions)
      all = apply(ScalarOp::And,
                  {all, apply(ScalarOp::GreaterEqual, {evaluate(condition, elements), constant(std::int64_t{0})})});
    return Values{all};
  })[0];
}

Values Composer::map(const Shape& shape, mlir::ValueRange inputs, llvm::ArrayRef<DType> results, Body body) {
  MapOp op = createMap(builder_, replaced_->getLoc(), inputs,
                       llvm::map_to_vector(results, [&](DType dtype) -> mlir::Type { return type(dtype, shape); }));
  mlir::OpBuilder::InsertionGuard guard(builder_);
  builder_.setInsertionPointToEnd(&op.body());
  create<YieldOp>(body(op.body().getArguments()));
  return Values(op.getResults());
}

Values Composer::withCombiner(mlir::Operation* fold, const Combine& combine) {
  mlir::OpBuilder::InsertionGuard guard(builder_);
  mlir::Block* body = builder_.createBlock(&fold->getRegion(0));
  Values earlier, later;
  for (mlir::Value result : fold->getResults())
    for (Values* side : {&earlier, &later})
      side->push_back(body->addArgument(scalarType(fold->getContext(), computeType(dtypeOf(result))), fold->getLoc()));
  create<YieldOp>(combine(earlier, later));
  return Values(fold->getResults());
}

Composer::Combine Composer::combinerOf(mlir::Region& region) {
  return [this, &body = region.front()](mlir::ValueRange earlier, mlir::ValueRange later) {
    mlir::IRMapping mapping;
    for (mlir::BlockArgument argument : body.getArguments())
      mapping.map(argument, (argument.getArgNumber() % 2 ? later : earlier)[argument.getArgNumber() / 2]);
    for (mlir::Operation& op : body.without_terminator())
      builder_.clone(op, mapping);
    return llvm::map_to_vector(body.back().getOperands(),
                               [&](mlir::Value value) { return mapping.lookupOrDefault(value); });
  };
}

mlir::Value Composer::constant(const Scalar& value) { return createConstant(builder_, replaced_->getLoc(), value); }

mlir::Value Composer::apply(ScalarOp op, mlir::ValueRange operands) {
  return createScalarOp(builder_, replaced_->getLoc(), op, operands,
                        op == ScalarOp::GreaterEqual ? DType::Bool : dtypeOf(operands.back()));
}

mlir::Value Composer::cast(mlir::Value scalar, DType dtype) {
  return createScalarOp(builder_, replaced_->getLoc(), ScalarOp::Cast, scalar, dtype);
}

} // namespace weft::passes

#pragma once

// Writes tensor ops briefly, for the passes that replace one op by several.

#include "dialects/dialect.h"

namespace weft::passes {

using Values = llvm::SmallVector<mlir::Value>;

class Composer {
public:
  /// New ops go before `op`, and take its location.
  explicit Composer(mlir::Operation* op) : builder_(op), replaced_(op) {}

  template <class Op, class... Args> Op create(Args&&... args) {
    return Op::create(builder_, replaced_->getLoc(), std::forward<Args>(args)...);
  }
  template <class Attribute, class Value> Attribute attribute(const Value& value) {
    return Attribute::get(builder_.getContext(), value);
  }
  dialect::TensorType type(DType dtype, const Shape& shape) {
    return dialect::TensorType::get(builder_.getContext(), dtype, shape);
  }

  mlir::Value iota(const Shape& shape, const Size& value);
  /// A view, or with indices a gather.
  mlir::Value read(mlir::Value source, const Shape& shape, IndexMap map, mlir::ValueRange indices = {});
  mlir::Value search(mlir::Value sorted, mlir::Value keys, bool right);
  /// Reports the replaced op's fault, with this message, wherever the condition is false.
  mlir::Value check(mlir::Value source, mlir::Value condition, const std::string& message);

  // Elementwise arithmetic on equally shaped integers, written as sizes in which `IndexMap::operand(k)` is an element.
  mlir::Value compute(mlir::ValueRange operands, const Size& value, DType dtype = DType::I64);
  /// Whether no size is negative.
  mlir::Value holds(mlir::ValueRange operands, const Shape& conditions);

  using Body = llvm::function_ref<Values(mlir::ValueRange)>;
  using Combine = std::function<Values(mlir::ValueRange earlier, mlir::ValueRange later)>;
  Values map(const Shape& shape, mlir::ValueRange inputs, llvm::ArrayRef<DType> results, Body body);
  /// Gives a reduce or a scan its body, and returns its results.
  Values withCombiner(mlir::Operation* fold, const Combine& combine);
  /// Copies a combiner's ops to wherever it is called.
  Combine combinerOf(mlir::Region& region);

  // Scalars, for use inside a body.
  mlir::Value constant(const Scalar& value);
  mlir::Value apply(ScalarOp op, mlir::ValueRange operands);
  mlir::Value cast(mlir::Value scalar, DType dtype);

private:
  mlir::Value evaluate(const Size& size, mlir::ValueRange operands);

  mlir::OpBuilder builder_;
  mlir::Operation* replaced_;
};

} // namespace weft::passes

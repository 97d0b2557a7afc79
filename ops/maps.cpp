#include "ops/maps.h"

#include <weft/views.h>

namespace weft::ops {

using namespace dialect;

std::vector<Tensor> mapScalars(Trace& trace, std::span<const Tensor> operands, std::span<const DType> dtypes,
                               llvm::ArrayRef<DType> results,
                               llvm::function_ref<Scalars(llvm::ArrayRef<mlir::Value>)> body) {
  Scalars scalars(operands.size()), inputs;
  auto convertScalars = [&](bool literals) {
    for (auto [scalar, operand, dtype] : llvm::zip(scalars, operands, dtypes))
      if (operand.isScalar() && std::holds_alternative<Scalar>(operand.state().source) == literals)
        scalar = scalarValue(trace, operand, computeType(dtype));
  };
  std::vector<Tensor> tensors;
  convertScalars(false);
  if (std::ranges::all_of(operands, &Tensor::isScalar)) {
    convertScalars(true);
    bool weak = llvm::all_of(operands, [](const Tensor& t) { return t.state().weak; });
    for (auto [value, dtype] : llvm::zip(body(scalars), results))
      tensors.push_back(trace.wrapScalar(value, dtype, weak));
    return tensors;
  }

  Shape shape = broadcastShape(trace, operands);
  for (const Tensor& operand : operands)
    if (!operand.isScalar())
      inputs.push_back(read(trace, broadcast_to(operand, shape)));
  auto types = llvm::map_to_vector(results, [&](DType dtype) -> mlir::Type { return trace.type(dtype, shape); });
  // The function may catch a refusal and go on, so a half-built op must not stay.
  mlir::OwningOpRef<MapOp> map = createMap(trace.builder(), trace.location(), inputs, types);
  mlir::OpBuilder::InsertionGuard guard(trace.builder());
  trace.builder().setInsertionPointToEnd(&map->body());
  convertScalars(true);
  auto argument = map->body().args_begin();
  for (auto [scalar, dtype] : llvm::zip(scalars, dtypes))
    if (!scalar)
      scalar = convert(trace, *argument++, computeType(dtype));
  YieldOp::create(trace.builder(), trace.location(), body(scalars));
  for (mlir::Value result : map.release().getResults())
    tensors.push_back(trace.wrap(result));
  return tensors;
}

} // namespace weft::ops

#include <weft/cuda_function.h>
#include <weft/elementwise.h>

#include "ops/maps.h"

namespace weft {

std::vector<Tensor> CudaFunction::apply(const std::vector<Tensor>& operands, std::source_location location) const {
  Scope trace(name, location);
  if (operands.empty())
    trace->refuse("needs at least one operand");
  std::vector<DType> dtypes, given = results.empty() ? std::vector{result_type(operands)} : results;
  for (const Tensor& operand : operands)
    dtypes.push_back(operand.state().weak ? result_type(operands) : operand.dtype());
  auto types = llvm::map_to_vector(
      given, [&](DType dtype) { return dialect::scalarType(trace->context(), computeType(dtype)); });
  return ops::mapScalars(*trace, operands, dtypes, given, [&](llvm::ArrayRef<mlir::Value> scalars) {
    mlir::OwningOpRef call = dialect::CudaOp::create(trace->builder(), trace->location(), types, scalars, name, source);
    dialect::expectSuccess(trace->context(), Error::Kind::BadInput, [&] { return call->verify(); });
    return ops::Scalars(call.release().getResults());
  });
}

State CudaFunction::operator()(const State& earlier, const State& later) const {
  CudaFunction typed = *this;
  if (results.empty())
    std::ranges::transform(earlier, std::back_inserter(typed.results), &Tensor::dtype);
  State both = earlier;
  llvm::append_range(both, later);
  return typed.apply(both);
}

} // namespace weft

#pragma once

#include "ops/aliases.h"

namespace weft::ops {

using Scalars = llvm::SmallVector<mlir::Value>;

/// Applies `body` at each position, to the operands converted to the compute types of `dtypes`. If all are scalars, so
/// are the results.
std::vector<Tensor> mapScalars(Trace& trace, std::span<const Tensor> operands, std::span<const DType> dtypes,
                               llvm::ArrayRef<DType> results,
                               llvm::function_ref<Scalars(llvm::ArrayRef<mlir::Value>)> body);

} // namespace weft::ops

#pragma once

// A result whose size is a count lies at the start of a buffer of the largest size. So where it is just the start of
// such a tensor, that tensor can be computed straight into the buffer.

#include "dialects/dialect.h"

namespace weft::passes {

/// Makes the program return whole tensors in place of such starts. Gives the types that the results had.
llvm::SmallVector<mlir::Type> padResults(dialect::ProgramOp program, const Guards& guards);
/// Gives the results those types again, with views that stand in no kernel.
void trimResults(dialect::ProgramOp program, mlir::TypeRange types);

} // namespace weft::passes

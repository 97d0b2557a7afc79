#pragma once

#include <weft/scalar.h>
#include <weft/scalar_op.h>

#include <span>

namespace weft {

/// What each scalar op means. The interpreter, the constant folder and a plan's host scalars all call this.
Scalar evaluate(ScalarOp op, std::span<const Scalar> operands, DType result);

/// For an op that is associative and commutes, the operand that leaves the other as it is.
std::optional<Scalar> identityOf(ScalarOp op, DType dtype);

} // namespace weft

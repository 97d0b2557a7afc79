#pragma once

#include <weft/scalar.h>
#include <weft/scalar_op.h>

#include <span>

namespace weft {

/// What each scalar op means. The interpreter, the constant folder and a plan's host scalars all call this.
Scalar evaluate(ScalarOp op, std::span<const Scalar> operands, DType result);

} // namespace weft

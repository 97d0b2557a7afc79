#pragma once

// Handles alias storage as NumPy's arrays do, while the dialect has only values. These turn one into the other.

#include <weft/elementwise.h>

#include "ops/trace.h"

namespace weft::ops {

/// The tensor's value at this point of the program. A scalar becomes a tensor of rank 0.
mlir::Value read(Trace& trace, const Tensor& tensor);

/// Makes the handle, and all that alias it, hold `value`, which has the handle's dtype and shape.
void write(Trace& trace, const Tensor& target, mlir::Value value);

/// A view that shares storage with `source`.
Tensor alias(Trace& trace, const Tensor& source, Step step);
/// An alias through a map that stays inside by construction.
Tensor alias(Trace& trace, const Tensor& source, Shape shape, Shape coordinates);
/// An alias whose constant boundary reads `fill`. With a fill that is not a literal, it cannot be written to.
Tensor aliasWithFill(Trace& trace, const Tensor& source, Step step, const Tensor& fill);
/// A new tensor with the present value of `source`.
inline Tensor detach(Trace& trace, const Tensor& source) { return trace.wrap(read(trace, source)); }

/// A literal, size or scalar as a scalar of this dtype, emitted where the builder stands.
mlir::Value scalarValue(Trace& trace, const Tensor& scalar, DType dtype);
mlir::Value convert(Trace& trace, mlir::Value scalar, DType dtype);

/// As `astype`, but with no rounding if that is the dtype already.
inline Tensor converted(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : astype(x, dtype); }
/// bool < integer < float < complex
inline int rankOf(DType dtype) { return std::array{0, 1, 1, 2, 3}[static_cast<int>(info(dtype).category)]; }

/// A tensor of one axis, laid along an axis of this many so that it broadcasts over the others.
Tensor alongAxis(Trace& trace, const Tensor& line, int axis, int rank);

void requireIntegers(const Trace& trace, const Tensor& indices);
/// Checks an axis against a rank and makes it non-negative.
int normaliseAxis(const Trace& trace, int axis, int rank);
/// The same for several, which must differ.
std::vector<int> distinctAxes(const Trace& trace, std::vector<int> axes, int rank);
std::vector<int> allAxes(int rank);
/// Checks that a shape can be that of a tensor.
void checkShape(Trace& trace, const Shape& shape);

/// The shape that all of these broadcast to.
Shape broadcastShape(Trace& trace, std::span<const Tensor> tensors);

} // namespace weft::ops

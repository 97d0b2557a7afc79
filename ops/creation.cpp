#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/views.h>

#include "ops/aliases.h"

namespace weft {
namespace {

Tensor positions(Trace& trace, const Shape& shape, const Size& value) {
  ops::checkShape(trace, shape);
  return trace.wrap(dialect::IotaOp::create(trace.builder(), trace.location(), trace.type(DType::I64, shape),
                                            dialect::SizeAttr::get(trace.context(), value)));
}

/// The column less the row, over the last two axes.
Tensor diagonals(Trace& trace, const Shape& shape) {
  if (shape.size() < 2)
    trace.refuse("needs at least two axes, not {}", shape.size());
  return positions(trace, {shape.end() - 2, shape.end()}, IndexMap::axis(1) - IndexMap::axis(0));
}

} // namespace

Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype) {
  Scope trace("full");
  return ops::detach(*trace, broadcast_to(astype(value, dtype ? *dtype : result_type({value})), shape));
}

Tensor empty(const Shape& shape, DType dtype) {
  Scope trace("empty");
  ops::checkShape(*trace, shape);
  return trace->wrap(dialect::EmptyOp::create(trace->builder(), trace->location(), trace->type(dtype, shape)));
}

Tensor full_like(const Operand& x, const Tensor& value, std::optional<DType> dtype) {
  Scope trace("full_like", x);
  return full(x.shape(), value, dtype.value_or(x.dtype()));
}

Tensor iota(const Shape& shape, int axis, DType dtype) {
  Scope trace("iota");
  return ops::converted(
      positions(*trace, shape, IndexMap::axis(ops::normaliseAxis(*trace, axis, static_cast<int>(shape.size())))),
      dtype);
}

Tensor arange(const Size& start, const Size& stop, std::int64_t step, DType dtype) {
  Scope trace("arange");
  if (step == 0)
    trace->refuse("the step cannot be zero");
  Size distance = step > 0 ? stop - start : start - stop;
  Size count = trace->decide(atLeast(distance, 0)) ? ceilDiv(distance, std::abs(step)) : 0;
  return ops::converted(positions(*trace, {count}, start + IndexMap::axis(0) * step), dtype);
}

Tensor linspace(const Operand& start, const Tensor& stop, const Size& count, bool endpoint, DType dtype) {
  Scope trace("linspace", start);
  Size steps = max(count - (endpoint ? 1 : 0), 1);
  Tensor index = iota({count});
  Tensor value = astype(index, DType::F64) * ((stop - start) / steps) + start;
  return astype(where(equal(index, steps), stop, value), dtype);
}

Tensor eye(const Size& rows, const Size& columns, const Size& diagonal, DType dtype) {
  Scope trace("eye");
  return astype(equal(diagonals(*trace, {rows, columns}), diagonal), dtype);
}

Tensor tril(const Operand& x, const Size& diagonal) {
  Scope trace("tril", x);
  return where(diagonals(*trace, x.shape()) <= diagonal, x, false);
}

Tensor triu(const Operand& x, const Size& diagonal) {
  Scope trace("triu", x);
  return where(diagonals(*trace, x.shape()) >= diagonal, x, false);
}

} // namespace weft

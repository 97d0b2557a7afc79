// Elementwise functions that are compositions of the ops in the table.

#include <weft/elementwise.h>

#include "ops/folds.h"

#include <numbers>

namespace weft {
namespace {

Tensor truth(const Tensor& x) { return x.dtype() == DType::Bool ? x : astype(x, DType::Bool); }

/// float8 cannot be compared as it is.
Tensor comparable(const Tensor& x) { return isFloat(x.dtype()) && bytesOf(x.dtype()) == 1 ? astype(x, DType::F32) : x; }

} // namespace

Tensor positive(const Operand& x) {
  Scope trace("positive", x);
  return x.state().cell() ? ops::detach(*trace, x) : Tensor(x);
}

Tensor square(const Operand& x) {
  Scope trace("square", x);
  return x * x;
}

Tensor reciprocal(const Operand& x) {
  Scope trace("reciprocal", x);
  return divide(1, x);
}

Tensor sign(const Operand& x) {
  Scope trace("sign", x);
  if (x.dtype() == DType::Bool)
    return positive(x);
  if (isComplex(x.dtype()))
    return where(equal(x, 0), x, x / abs(x));
  Tensor rest = where(equal(x, 0), 0, x);
  return where(x > 0, 1, isUnsigned(x.dtype()) ? rest : where(x < 0, -1, rest));
}

Tensor signbit(const Operand& x) {
  Scope trace("signbit", x);
  return (isFloat(x.dtype()) ? copysign(1, comparable(x)) : Tensor(x)) < 0;
}

Tensor isnan(const Operand& x) {
  Scope trace("isnan", x);
  return not_equal(comparable(x), comparable(x));
}

Tensor isinf(const Operand& x) {
  Scope trace("isinf", x);
  return isComplex(x.dtype()) ? isinf(real(x)) | isinf(imag(x)) : equal(abs(comparable(x)), HUGE_VAL);
}

Tensor isfinite(const Operand& x) {
  Scope trace("isfinite", x);
  return isComplex(x.dtype()) ? isfinite(real(x)) & isfinite(imag(x)) : abs(comparable(x)) < HUGE_VAL;
}

Tensor logical_not(const Operand& x) {
  Scope trace("logical_not", x);
  return ~truth(x);
}

Tensor logical_and(const Operand& x, const Operand& y) {
  Scope trace("logical_and", x);
  return truth(x) & truth(y);
}

Tensor logical_or(const Operand& x, const Operand& y) {
  Scope trace("logical_or", x);
  return truth(x) | truth(y);
}

Tensor logical_xor(const Operand& x, const Operand& y) {
  Scope trace("logical_xor", x);
  return truth(x) ^ truth(y);
}

Tensor logaddexp(const Operand& x, const Operand& y) {
  Scope trace("logaddexp", x);
  Tensor a = ops::inexact(x), b = ops::inexact(y);
  // Equal infinities would subtract to NaN.
  return maximum(a, b) + log1p(exp(where(equal(a, b), 0, -abs(a - b))));
}

Tensor clamp(const Operand& x, const std::optional<Tensor>& min, const std::optional<Tensor>& max) {
  Scope trace("clamp", x);
  Tensor raised = min ? maximum(x, *min) : positive(x);
  return max ? minimum(raised, *max) : raised;
}

Tensor relu(const Operand& x) {
  Scope trace("relu", x);
  return maximum(x, 0);
}

Tensor leaky_relu(const Operand& x, const Tensor& negativeSlope) {
  Scope trace("leaky_relu", x);
  return where(x > 0, x, x * negativeSlope);
}

Tensor silu(const Operand& x) {
  Scope trace("silu", x);
  return x * sigmoid(x);
}

Tensor gelu(const Operand& x, std::string_view approximate) {
  Scope trace("gelu", x);
  if (approximate == "none")
    return x * 0.5 * (erf(x * (1 / std::numbers::sqrt2)) + 1);
  if (approximate != "tanh")
    trace->refuse("approximate is 'none' or 'tanh', not '{}'", approximate);
  // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel for negative x.
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  Tensor real = ops::inexact(x);
  return real * sigmoid(real * (real * real * (0.044715 * scale) + scale));
}

} // namespace weft

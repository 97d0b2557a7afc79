#include "codegen/arithmetic.h"
#include "ir/fail.h"

#include <cfloat>
#include <cmath>
#include <numbers>

namespace weft::codegen {
namespace {

double largest(Val like) { return like.dtype() == DType::F32 ? FLT_MAX : DBL_MAX; }

Val real(ScalarOp op, Val a, Val b = {}) { return emitReal(op, a, b); }

Element choose(Val condition, Element a, Element b) {
  return {select(condition, a.re, b.re), select(condition, a.im, b.im)};
}

Val isZero(Element z) { return equal(z.re, 0) & equal(z.im, 0); }

Element multiply(Element a, Element b) { return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)}; }

/// 0.25 where a part is so large that a sum of two might overflow, and 1 elsewhere.
Val headroom(Element z) {
  Val huge = (abs(z.re) > largest(z.re) / 4) | (abs(z.im) > largest(z.re) / 4);
  return select(huge, 0.25, z.re.kernel().constant(Scalar::fromReal(z.re.dtype(), 1)));
}

/// Smith's method: dividing through by the divisor's larger part keeps every intermediate in range.
Element divide(Element a, Element b) {
  Val scale = headroom(a), scaleBelow = headroom(b);
  Val restore = select(equal(scale, 1), scaleBelow, scaleBelow * 4);
  Val swap = abs(b.re) < abs(b.im), zero = isZero(b);
  Val large = select(swap, b.im, b.re), small = select(swap, b.re, b.im);
  Val x = select(swap, a.im, a.re) * scale, y = select(swap, a.re, a.im) * scale;
  Val ratio = select(zero, 0, small / large);
  Val denominator = select(zero, 0, fma(small * scaleBelow, ratio, large * scaleBelow));
  Val im = select(swap, fma(x, ratio, -y), fma(-x, ratio, y));
  return {fma(y, ratio, x) / denominator * restore, im / denominator * restore};
}

Element exp(Element z) {
  // exp(re) alone may overflow where its product with a cosine does not, so it is then applied in two halves.
  Val large = z.re > std::log(largest(z.re)) - 1;
  Val first = real(ScalarOp::Exp, select(large, z.re * 0.5, z.re)), second = select(large, first, 1);
  Val angle = select(equal(z.re, -HUGE_VAL) & ~(abs(z.im) < HUGE_VAL), 0, z.im);
  return {first * real(ScalarOp::Cos, angle) * second,
          select(equal(z.im, 0), z.im, first * real(ScalarOp::Sin, angle) * second)};
}

/// A power of four that keeps a number's magnitude from overflowing, and from being subnormal.
struct Rescaling {
  static constexpr int upwards = 27;
  Val scale, magnitude;

  explicit Rescaling(Element z) {
    double least = z.re.dtype() == DType::F32 ? FLT_MIN : DBL_MIN;
    scale = select((abs(z.re) < least) & (abs(z.im) < least), std::ldexp(1, 2 * upwards), headroom(z));
    magnitude = real(ScalarOp::Hypot, z.re * scale, z.im * scale);
  }

  /// A function of the power.
  Val of(double (*function)(int power)) const {
    Val unscaled = scale.kernel().constant(Scalar::fromReal(scale.dtype(), function(0)));
    return select(scale < 1, function(-1), select(scale > 1, function(upwards), unscaled));
  }
};

Element log(Element z) {
  Rescaling scaled(z);
  Val magnitude = scaled.magnitude;
  Val far = real(ScalarOp::Log, magnitude) - scaled.of([](int power) { return 2 * power * std::numbers::ln2; });
  // Near the unit circle, |z|^2 - 1 is formed without first rounding |z|.
  Val large = maximum(abs(z.re), abs(z.im)), small = minimum(abs(z.re), abs(z.im));
  Val near = real(ScalarOp::Log1p, fma(small, small, fma(large, large, -1))) * 0.5;
  return {select((magnitude > 0.7) & (magnitude < 1.5), near, far), real(ScalarOp::Atan2, z.im, z.re)};
}

Element sqrt(Element z) {
  Rescaling scaled(z);
  Val sum = abs(z.re) * scaled.scale + scaled.magnitude,
      undo = scaled.of([](int power) { return std::ldexp(0.5, -power); });
  Val infinite = equal(abs(z.im), HUGE_VAL);
  Val large = select(infinite, HUGE_VAL, codegen::sqrt(sum * 2) * undo);
  Val small = select(infinite, HUGE_VAL, select(isZero(z), 0, abs(z.im) / (large * 2)));
  Val left = z.re < 0;
  return {select(left, small, large), copysign(select(left, large, small), z.im)};
}

Element pow(Element a, Element b) {
  Val one = isZero(b).to(a.re.dtype());
  Element exponent = multiply(b, log(a));
  // A power too small to hold is 0 even if its angle overflows.
  exponent.re = select(equal(real(ScalarOp::Exp, exponent.re), 0), -HUGE_VAL, exponent.re);
  return choose(isZero(b) | (isZero(a) & (b.re > 0)), {one, one * 0}, exp(exponent));
}

} // namespace

Element emitComplex(ScalarOp op, Element a, Element b) {
  switch (op) {
  case ScalarOp::Add: return {a.re + b.re, a.im + b.im};
  case ScalarOp::Subtract: return {a.re - b.re, a.im - b.im};
  case ScalarOp::Multiply: return multiply(a, b);
  case ScalarOp::Divide: return divide(a, b);
  case ScalarOp::Negative: return {-a.re, -a.im};
  case ScalarOp::Abs: return {real(ScalarOp::Hypot, a.re, a.im)};
  case ScalarOp::Equal: return {equal(a.re, b.re) & equal(a.im, b.im)};
  case ScalarOp::NotEqual: return {~(equal(a.re, b.re) & equal(a.im, b.im))};
  case ScalarOp::Conj: return {a.re, -a.im};
  case ScalarOp::Real: return {a.re};
  case ScalarOp::Imag: return {a.im};
  case ScalarOp::Sqrt: return sqrt(a);
  case ScalarOp::Exp: return exp(a);
  case ScalarOp::Log: return log(a);
  case ScalarOp::Pow: return pow(a, b);
  default: bug("{} has no complex form", op);
  }
}

} // namespace weft::codegen

// The common f32 functions are emitted inline and free of branches, so they vectorise and need no library. The
// polynomials are minimax fits to the relative error on the stated interval. Everything else calls the target's
// library.

#include "codegen/arithmetic.h"

#include <cfloat>
#include <cmath>
#include <numbers>

namespace weft::codegen {
namespace {

using Fast = Kernel::Fast;

constexpr double log2e = std::numbers::log2e;
constexpr double ln2High = std::numbers::ln2_v<float>, ln2Low = std::numbers::ln2 - ln2High;
/// Adding this to a float below 2^22 leaves its nearest integer in the low bits.
constexpr double roundingShift = 0x1.8p23;

/// The coefficients start with the constant one.
Val polynomial(Val x, std::initializer_list<double> coefficients) {
  auto next = std::rbegin(coefficients);
  Operand sum = *next;
  while (++next != std::rend(coefficients))
    sum = fma(x, sum, *next);
  return sum.value;
}

/// Lets NaN through.
Val atMost(Val x, double limit) { return select(x > limit, limit, x); }
Val atLeast(Val x, double limit) { return select(x < limit, limit, x); }

Val powerOfTwo(Val exponent) { return ((exponent + 127) << 23).as(DType::F32); }

/// 2^f on [-1/2, 1/2]
Val exp2Small(Val f) {
  return polynomial(f, {1, 0.6931472, 0.24022648, 0.0555036, 0.009618506, 0.0013390806, 0.00015326461});
}

/// (e^r - 1 - r) / r^2 on [-ln(2)/2, ln(2)/2]
Val expTail(Val r) { return polynomial(r, {0.49999997, 0.16666546, 0.041667435, 0.008366273, 0.0013870707}); }

/// With this in place of `roundingShift`, the low bits hold the sum of two biased exponents.
constexpr double doubleBiasShift = roundingShift + 2 * 127;

/// x * 2^n, in two steps so that the result may be subnormal or overflow. `shifted` is n + `doubleBiasShift`.
Val scaled(Val x, Val shifted) {
  Val both = shifted.as(DType::I32), half = both >> 1;
  return x * (half << 23).as(DType::F32) * ((both - half) << 23).as(DType::F32);
}

/// For an x whose power of two is a normal number; on some targets, others flush to zero.
Val exp2Normal(Val x) {
  if (Val result = x.kernel().fast(Fast::Exp2Flushing, x))
    return result;
  Val shifted = x + roundingShift;
  return exp2Small(x - (shifted - roundingShift)) * powerOfTwo(shifted.as(DType::I32));
}

Val exp2(Val x) {
  if (Val result = x.kernel().fast(Fast::Exp2, x))
    return result;
  Val limited = atMost(atLeast(x, -152), 129), shifted = limited + doubleBiasShift;
  return scaled(exp2Small(limited - (shifted - doubleBiasShift)), shifted);
}

Val reciprocal(Val x) {
  Val result = x.dtype() == DType::F32 ? x.kernel().fast(Fast::ReciprocalFlushing, x) : Val();
  return result ? result : 1 / x;
}

/// x - n ln(2)
Val lessOctaves(Val x, Val n) { return fma(n, -ln2Low, fma(n, -ln2High, x)); }

/// e^x = 2^t * e^(x - t ln(2)), where t is x log2(e) rounded: to a float if the target has 2^t, and else to an integer.
Val exp(Val x) {
  Val t = x * log2e;
  if (Val power = x.kernel().fast(Fast::Exp2, t)) {
    Val correction = lessOctaves(x, t) + 1;
    // For a huge or infinite x the correction is meaningless, and any positive number will do.
    return power * select(correction > 0.5, correction, 0.5);
  }
  Val limited = atMost(atLeast(x, -105), 89), shifted = fma(limited, log2e, doubleBiasShift);
  Val r = lessOctaves(limited, shifted - doubleBiasShift);
  return scaled(fma(fma(expTail(r), r, 1), r, 1), shifted);
}

Val expm1(Val x) {
  Val limited = atMost(atLeast(x, -20), 89);
  Val shifted = fma(limited, log2e, roundingShift), n = shifted - roundingShift;
  Val r = lessOctaves(limited, n), small = fma(r * r, expTail(r), r);
  Val half = powerOfTwo(shifted.as(DType::I32) - 1);
  return select(equal(n, 0), copysign(small, x), fma(half, small, half - 0.5) * 2);
}

/// log(x) + tail, where the tail is a correction far smaller than x's last place suggests.
Val log(Val x, const Operand& tail) {
  constexpr std::int32_t rootHalf = 0x3f3504f3;
  Val tiny = x < FLT_MIN;
  Val bits = select(tiny, x * 0x1p23, x).as(DType::I32), exponent = (bits - rootHalf) >> 23;
  Val f = (bits - (exponent << 23)).as(DType::F32) - 1;
  // (log(1 + f) - f) / f^2 on [sqrt(1/2) - 1, sqrt(2) - 1]
  Val p = polynomial(
      f, {-0.49999988, 0.33333325, -0.2500161, 0.20002013, -0.1660843, 0.14180596, -0.132475, 0.12914729, -0.0762317});
  Val result = fma(select(tiny, exponent - 23, exponent).to(DType::F32), ln2High, fma(f * f, p, tail) + f);
  return select((x > 0) & (x < HUGE_VAL), result, select(equal(x, 0), -HUGE_VAL, select(x < 0, NAN, x)));
}

Val log1p(Val x) {
  Val sum = x + 1;
  return copysign(log(sum, (x - (sum - 1)) * reciprocal(sum)), x);
}

Val tanh(Val x) {
  Val a = abs(x), square = x * x;
  // (tanh(a) / a - 1) / a^2 on [0, 0.55]
  Val small = fma(a * square, polynomial(square, {-0.33332947, 0.13320729, -0.052672014, 0.016437892}), a);
  Val large = fma(reciprocal(exp2Normal(atMost(a, 10) * (2 * log2e)) + 1), -2, 1);
  return copysign(select(a < 0.55, small, large), x);
}

Val erf(Val x) {
  Val a = abs(x);
  // erf(a) / a - 1 on [0, 1], and log2(erfc(a)) on [1, 4]
  Val small = fma(
      a,
      polynomial(x * x, {0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-05}),
      a);
  Val tail = polynomial(atMost(a, 4) - 1,
                        {-2.6684167, -3.8072214, -1.2164017, -0.059698768, 0.013946013, -0.0023766845, 0.00019546544});
  return copysign(select(a < 1, small, 1 - exp2Normal(tail)), x);
}

} // namespace

Val emitTranscendental(ScalarOp op, Val a, Val b) {
  Kernel& k = a.kernel();
  bool single = a.dtype() == DType::F32;
  if (op == ScalarOp::Sigmoid)
    return reciprocal(1 + emitTranscendental(ScalarOp::Exp, -a, {}));
  if (op == ScalarOp::Rsqrt) {
    Val result = single ? k.fast(Fast::Rsqrt, a) : Val();
    return result ? result : 1 / sqrt(a);
  }
  if (single)
    switch (op) {
    case ScalarOp::Exp: return exp(a);
    case ScalarOp::Exp2: return exp2(a);
    case ScalarOp::Expm1: return expm1(a);
    case ScalarOp::Log: return log(a, -0.0);
    case ScalarOp::Log1p: return log1p(a);
    case ScalarOp::Tanh: return tanh(a);
    case ScalarOp::Erf: return erf(a);
    default: break;
    }
  return k.library(toString(op), b ? Vals{a, b} : Vals{a});
}

} // namespace weft::codegen

#include "ir/evaluate.h"

#include "ir/fail.h"
#include "ir/formulas.h"

#include <algorithm>
#include <cmath>

namespace weft {
namespace {

using Complex = std::complex<double>;

/// The ops that read the same for every real type.
template <class T> std::optional<Scalar> evaluateOrdered(ScalarOp op, T a, T b) {
  switch (op) {
  case ScalarOp::Equal: return a == b;
  case ScalarOp::NotEqual: return a != b;
  case ScalarOp::Less: return a < b;
  case ScalarOp::LessEqual: return a <= b;
  case ScalarOp::Greater: return a > b;
  case ScalarOp::GreaterEqual: return a >= b;
  case ScalarOp::Conj:
  case ScalarOp::Real: return a;
  case ScalarOp::Imag: return T{};
  default: return std::nullopt;
  }
}

std::uint64_t integerPower(std::uint64_t base, std::uint64_t exponent) {
  std::uint64_t result = 1;
  for (; exponent; exponent >>= 1, base *= base)
    if (exponent & 1)
      result *= base;
  return result;
}

/// T is int64_t or uint64_t. The caller wraps the result to the op's own width.
template <class T> Scalar evaluateInteger(ScalarOp op, T a, T b, DType dtype) {
  if (auto result = evaluateOrdered(op, a, b))
    return *result;
  std::uint64_t x = a, y = b, width = 8 * bytesOf(dtype);
  constexpr bool hasSign = std::is_signed_v<T>;
  switch (op) {
  case ScalarOp::Add: return x + y;
  case ScalarOp::Subtract: return x - y;
  case ScalarOp::Multiply: return x * y;
  case ScalarOp::FloorDivide: return hasSign || !y ? floorDivide(a, b) : x / y;
  case ScalarOp::Remainder: return hasSign || !y ? floorRemainder(a, b) : x % y;
  case ScalarOp::Negative: return -x;
  case ScalarOp::Abs: return a < 0 ? -x : x;
  case ScalarOp::Maximum: return std::max(a, b);
  case ScalarOp::Minimum: return std::min(a, b);
  case ScalarOp::And: return x & y;
  case ScalarOp::Or: return x | y;
  case ScalarOp::Xor: return x ^ y;
  case ScalarOp::Invert: return dtype == DType::Bool ? x ^ 1 : ~x;
  case ScalarOp::ShiftLeft: return y < width ? x << y : 0;
  case ScalarOp::ShiftRight: return y < width ? a >> y : T(a < 0 ? -1 : 0);
  case ScalarOp::Pow: return b < 0 && x + 1 > 2 ? 0 : integerPower(x, y);
  case ScalarOp::Floor:
  case ScalarOp::Ceil:
  case ScalarOp::Trunc:
  case ScalarOp::Round: return a;
  default: bug("{} is not defined on integers", op);
  }
}

double floatRemainder(double a, double b) {
  double rest = std::fmod(a, b);
  if (rest == 0)
    return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T> T floatFloorDivide(T a, T b) {
  if (b == 0)
    return a / b;
  T rest = std::fmod(a, b);
  T quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  return quotient == 0 ? std::copysign(T{0}, a / b) : std::nearbyint(quotient);
}

/// Orders -0 below +0, and lets NaN win.
double extreme(double a, double b, bool largest) {
  if (std::isnan(a) || std::isnan(b))
    return a + b;
  bool aIsBelow = a == b ? std::signbit(a) : a < b;
  return aIsBelow == largest ? b : a;
}

/// f32 is computed in double and rounded by the caller, which is exact for the basic operations.
Scalar evaluateFloat(ScalarOp op, double a, double b, double c, DType dtype) {
  if (auto result = evaluateOrdered(op, a, b))
    return *result;
  bool single = dtype == DType::F32;
  auto narrow = [](double value) { return static_cast<float>(value); };
  switch (op) {
  case ScalarOp::Add: return a + b;
  case ScalarOp::Subtract: return a - b;
  case ScalarOp::Multiply: return a * b;
  case ScalarOp::Divide: return a / b;
  case ScalarOp::FloorDivide: return single ? floatFloorDivide(narrow(a), narrow(b)) : floatFloorDivide(a, b);
  case ScalarOp::Remainder: return floatRemainder(a, b);
  case ScalarOp::Fma: return single ? std::fma(narrow(a), narrow(b), narrow(c)) : std::fma(a, b, c);
  case ScalarOp::Negative: return -a;
  case ScalarOp::Abs: return std::abs(a);
  case ScalarOp::Maximum: return extreme(a, b, true);
  case ScalarOp::Minimum: return extreme(a, b, false);
  case ScalarOp::Copysign: return std::copysign(a, b);
  case ScalarOp::Floor: return std::floor(a);
  case ScalarOp::Ceil: return std::ceil(a);
  case ScalarOp::Trunc: return std::trunc(a);
  case ScalarOp::Round: return std::nearbyint(a);
  case ScalarOp::Complex: return Complex(a, b);
  case ScalarOp::Rsqrt: return 1 / std::sqrt(a);
  case ScalarOp::Sigmoid: return a < 0 ? std::exp(a) / (1 + std::exp(a)) : 1 / (1 + std::exp(-a));
#define WEFT_CALL_1(function) std::function(a)
#define WEFT_CALL_2(function) std::function(a, b)
#define WEFT_OP(...)
#define WEFT_MATH_OP(Id, name, arity, operands) \
  case ScalarOp::Id: return WEFT_CALL_##arity(name);
#include <weft/scalar_ops.def>
  default: bug("{} is not defined on floats", op);
  }
}

/// Smith's method, as NumPy has it; long double keeps the intermediate sums from overflowing.
Complex divide(std::complex<long double> x, std::complex<long double> y) {
  if (y == 0.0L)
    return Complex(x / 0.0L);
  long double a = x.real(), b = x.imag(), c = y.real(), d = y.imag();
  if (std::abs(c) >= std::abs(d))
    return Complex(std::complex(a + b * (d / c), b - a * (d / c)) / (c + d * (d / c)));
  return Complex(std::complex(b + a * (c / d), b * (c / d) - a) / (d + c * (c / d)));
}

Complex multiply(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Scalar evaluateComplex(ScalarOp op, Complex a, Complex b) {
  switch (op) {
  case ScalarOp::Add: return a + b;
  case ScalarOp::Subtract: return a - b;
  case ScalarOp::Multiply: return multiply(a, b);
  case ScalarOp::Divide: return divide(a, b);
  case ScalarOp::Negative: return -a;
  case ScalarOp::Abs: return std::abs(a);
  case ScalarOp::Equal: return a == b;
  case ScalarOp::NotEqual: return a != b;
  case ScalarOp::Conj: return std::conj(a);
  case ScalarOp::Real: return a.real();
  case ScalarOp::Imag: return a.imag();
  case ScalarOp::Sqrt: return std::sqrt(a);
  case ScalarOp::Exp: return std::exp(a);
  case ScalarOp::Log: return std::log(a);
  case ScalarOp::Pow: {
    if (b == 0.0 || (a == 0.0 && b.real() > 0))
      return Complex(b == 0.0 ? 1 : 0);
    Complex exponent = multiply(b, std::log(a));
    return std::exp(std::exp(exponent.real()) == 0 ? Complex(-HUGE_VAL, exponent.imag()) : exponent);
  }
  default: bug("{} is not defined on complex numbers", op);
  }
}

} // namespace

Scalar evaluate(ScalarOp op, std::span<const Scalar> operands, DType result) {
  const Scalar& a = operands[0];
  if (op == ScalarOp::Where)
    return operands[a.bits() ? 1 : 2];
  if (op == ScalarOp::Cast)
    return a.cast(result);
  if (op == ScalarOp::Bitcast)
    return Scalar::fromBits(result, a.bits(0), a.bits(1));

  const Scalar& b = operands[operands.size() > 1 ? 1 : 0];
  DType dtype = a.dtype();
  if (isComplex(dtype))
    return evaluateComplex(op, a.complex(), b.complex()).cast(result);
  if (isFloat(dtype))
    return evaluateFloat(op, a.real(), b.real(), operands.back().real(), dtype).cast(result);
  if (isSigned(dtype))
    return evaluateInteger(op, a.integer(), b.integer(), dtype).cast(result);
  return evaluateInteger(op, a.bits(), b.bits(), dtype).cast(result);
}

std::optional<Scalar> identityOf(ScalarOp op, DType dtype) {
  bool flag = dtype == DType::Bool;
  switch (op) {
  case ScalarOp::Add:
  case ScalarOp::Or:
  case ScalarOp::Xor: return Scalar(0).cast(dtype);
  case ScalarOp::Multiply: return Scalar(1).cast(dtype);
  case ScalarOp::And: return Scalar(-1).cast(dtype);
  case ScalarOp::Maximum: return flag ? Scalar(false) : Scalar::fromReal(dtype, -HUGE_VAL);
  case ScalarOp::Minimum: return flag ? Scalar(true) : Scalar::fromReal(dtype, HUGE_VAL);
  default: return std::nullopt;
  }
}

} // namespace weft

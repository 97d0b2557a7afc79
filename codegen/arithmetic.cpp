#include "codegen/arithmetic.h"

#include <mlir/IR/Matchers.h>

namespace weft::codegen {
namespace {

/// Truncating division by a divisor that is neither 0 nor -1.
Val quotient(Val a, Val b) {
  // CPUs have no vector instruction for it, but up to 32 bits a double's quotient truncates to the same integer.
  bool viaFloat = (a.lanes() || b.lanes()) && bytesOf(a.dtype()) <= 4;
  DType wide = bytesOf(a.dtype()) == 4 ? DType::F64 : DType::F32;
  return viaFloat ? (a.to(wide) / b.to(wide)).to(a.dtype()) : a / b;
}

Val integerDivision(bool wantsQuotient, Val a, Val b) {
  Val zero = equal(b, 0), minusOne = isSigned(b.dtype()) ? equal(b, -1) : zero;
  Val divisor = select(zero | minusOne, 1, b);
  Val whole = mlir::matchPattern(b.value(), mlir::m_Constant()) ? a / divisor : quotient(a, divisor);
  Val rest = a - whole * divisor, signsDiffer = ~equal(rest, 0) & ((rest ^ b) < 0);
  if (!wantsQuotient)
    return select(signsDiffer, rest + b, rest);
  return select(zero | minusOne, a * b, whole - signsDiffer.to(a.dtype()));
}

Val floatDivision(bool wantsQuotient, Val a, Val b) {
  Val rest = a.kernel().library("fmod", {a, b});
  Val signsDiffer = ~equal(rest, 0) & ((rest < 0) ^ (b < 0));
  if (!wantsQuotient)
    return select(equal(rest, 0), copysign(0, b), select(signsDiffer, rest + b, rest));
  Val whole = (a - rest) / b - signsDiffer.to(a.dtype());
  return select(equal(b, 0), a / b, select(equal(whole, 0), copysign(0, a / b), intrinsic("llvm.roundeven", {whole})));
}

Val integerPower(Val base, Val exponent) {
  Kernel& k = base.kernel();
  int lanes = std::max(base.lanes(), exponent.lanes());
  // A negative power is 0, except of 1 and -1, where only its parity counts.
  Val negative = exponent < 0, vanishes = negative & ((base > 1) | (base < -1) | equal(base, 0));
  Vals start{(~vanishes).to(base.dtype()).splat(lanes), base.splat(lanes), select(negative, exponent & 1, exponent)};
  return k.repeatWhile(
      start, [](const Vals& state) { return any(state[2] > 0); },
      [](const Vals& state) {
        return Vals{select(equal(state[2] & 1, 1), state[0] * state[1], state[0]), state[1] * state[1], state[2] >> 1};
      })[0];
}

/// Counts outside `[0, width)` shift everything out.
Val shift(bool left, Val a, Val count) {
  int width = 8 * bytesOf(a.dtype());
  Val inRange = (count >= 0) & (count < width);
  if (!left && isSigned(a.dtype()))
    return a >> select(inRange, count, width - 1);
  // Without the mask, LLVM merges the test into a GPU shift that sees only 32 bits of the count.
  Val masked = count & (width - 1);
  return select(inRange, left ? a << masked : a >> masked, 0);
}

} // namespace

Val emitReal(ScalarOp op, Val a, Val b) {
  bool real = isFloat(a.dtype()), logical = a.dtype() == DType::Bool;
  auto rounded = [&](llvm::StringRef name) { return real ? intrinsic(name, {a}) : a; };
  switch (op) {
  case ScalarOp::Add: return logical ? a | b : a + b;
  case ScalarOp::Subtract: return a - b;
  case ScalarOp::Multiply: return a * b;
  case ScalarOp::Divide: return a / b;
  case ScalarOp::FloorDivide:
  case ScalarOp::Remainder: return (real ? floatDivision : integerDivision)(op == ScalarOp::FloorDivide, a, b);
  case ScalarOp::Negative: return -a;
  case ScalarOp::Abs: return abs(a);
  case ScalarOp::Maximum: return maximum(a, b);
  case ScalarOp::Minimum: return minimum(a, b);
  case ScalarOp::Copysign: return copysign(a, b);
  case ScalarOp::Floor: return rounded("llvm.floor");
  case ScalarOp::Ceil: return rounded("llvm.ceil");
  case ScalarOp::Trunc: return rounded("llvm.trunc");
  case ScalarOp::Round: return rounded("llvm.roundeven");
  case ScalarOp::Equal: return equal(a, b);
  case ScalarOp::NotEqual: return ~equal(a, b);
  case ScalarOp::Less: return a < b;
  case ScalarOp::LessEqual: return a <= b;
  case ScalarOp::Greater: return a > b;
  case ScalarOp::GreaterEqual: return a >= b;
  case ScalarOp::And: return a & b;
  case ScalarOp::Or: return a | b;
  case ScalarOp::Xor: return a ^ b;
  case ScalarOp::Invert: return ~a;
  case ScalarOp::ShiftLeft:
  case ScalarOp::ShiftRight: return shift(op == ScalarOp::ShiftLeft, a, b);
  case ScalarOp::Conj:
  case ScalarOp::Real: return a;
  case ScalarOp::Imag: return a.kernel().constant(Scalar::fromBits(a.dtype(), 0));
  case ScalarOp::Sqrt: return sqrt(a);
  default: return real ? emitTranscendental(op, a, b) : integerPower(a, b);
  }
}

Element emitOp(ScalarOp op, llvm::ArrayRef<Element> operands, DType result) {
  const Element &a = operands[0], &b = operands.size() > 1 ? operands[1] : Element{};
  switch (op) {
  case ScalarOp::Where: return {select(a.re, b.re, operands[2].re), b.im ? select(a.re, b.im, operands[2].im) : Val()};
  case ScalarOp::Bitcast: return {a.re.as(result)};
  case ScalarOp::Fma: return {fma(a.re, b.re, operands[2].re)};
  case ScalarOp::Complex: return {a.re, b.re};
  case ScalarOp::Cast: {
    Val re = emitCast(a.re, realType(result));
    if (isComplex(result))
      return {re, a.im ? a.im.to(realType(result)) : emitReal(ScalarOp::Imag, re)};
    return {result == DType::Bool && a.im ? re | a.im.to(result) : re};
  }
  default: return a.im ? emitComplex(op, a, b) : Element{emitReal(op, a.re, b.re)};
  }
}

Element multiplyAdd(const Element& a, const Element& b, const Element& sum) {
  if (!isFloat(a.re.dtype()))
    return {sum.re + a.re * b.re};
  if (!a.im)
    return {fma(a.re, b.re, sum.re)};
  return {fma(-a.im, b.im, fma(a.re, b.re, sum.re)), fma(a.im, b.re, fma(a.re, b.im, sum.im))};
}

} // namespace weft::codegen

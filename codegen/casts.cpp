#include "codegen/arithmetic.h"
#include "ir/float_format.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include <cmath>

namespace weft::codegen {
namespace {

namespace arith = mlir::arith;

constexpr int singleMantissa = 23, singleBias = 127;
constexpr std::uint32_t singleInfinity = 0x7f800000, singleNan = 0x7fc00000;

DType bitsType(DType narrow) { return bytesOf(narrow) == 1 ? DType::U8 : DType::U16; }

mlir::Type nativeType(Val like, DType narrow) {
  mlir::Builder& builder = like.kernel().builder();
  mlir::Type type = narrow == DType::F16 ? builder.getF16Type() : builder.getBF16Type();
  return like.lanes() ? mlir::VectorType::get({like.lanes()}, type) : type;
}

Val widen(Val value) {
  Kernel& k = value.kernel();
  DType narrow = value.dtype();
  FloatFormat format(narrow);
  Val bits = value.as(bitsType(narrow)).to(DType::U32);
  if (format.bias == singleBias)
    return (bits << (32 - format.bits)).as(DType::F32);
  if (Val fast = narrow == DType::F8E4M3 ? k.fast(Kernel::Fast::FromE4M3, bits.to(DType::U16)) : Val())
    return fast;
  // This format is the top of an f16.
  if (narrow == DType::F8E5M2 && k.converts(DType::F16))
    return widen((bits << 8).to(DType::U16).as(DType::F16));
  if (k.converts(narrow)) {
    mlir::Value native = k.create<arith::BitcastOp>(nativeType(value, narrow), value.value());
    return {k, k.create<arith::ExtFOp>(k.typeOf(DType::F32, value.lanes()), native), DType::F32};
  }
  // Placed in an f32's fields, the magnitude is off by just the difference of the biases, subnormals included.
  Val magnitude = bits & format.nan();
  Val scaled =
      (magnitude << (singleMantissa - format.mantissaBits)).as(DType::F32) * std::ldexp(1.0, singleBias - format.bias);
  Val result = select(magnitude >= format.overflow(), singleNan, scaled.as(DType::U32));
  if (format.hasInfinity)
    result = select(equal(magnitude, format.overflow()), singleInfinity, result);
  return (result | (bits & format.signBit()) << (32 - format.bits)).as(DType::F32);
}

Val narrow(Val value, DType to) {
  Kernel& k = value.kernel();
  if (k.converts(to)) {
    mlir::Value native = k.create<arith::TruncFOp>(nativeType(value, to), value.value());
    return {k, k.create<arith::BitcastOp>(k.typeOf(to, value.lanes()), native), to};
  }
  FloatFormat format(to);
  int dropped = singleMantissa - format.mantissaBits;
  auto roundToEven = [&](Val bits) { return (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped; };
  Val bits = value.as(DType::U32);
  if (format.bias == singleBias)
    return select(isNan(value), format.nan(), roundToEven(bits)).to(bitsType(to)).as(to);
  Val magnitude = abs(value);
  Val normal = minimum(roundToEven(magnitude.as(DType::U32) - ((singleBias - format.bias) << singleMantissa)),
                       format.overflow());
  // Adding a float whose last place is the format's smallest step makes the hardware round to that step.
  Scalar anchor = Scalar::fromReal(DType::F32, std::ldexp(1.0, dropped + 1 - format.bias));
  Val subnormal = (magnitude + anchor.real()).as(DType::U32) - anchor.bits();
  Val result =
      select(isNan(value), format.nan(), select(magnitude < std::ldexp(1.0, 1 - format.bias), subnormal, normal));
  return (result | (bits >> (32 - format.bits) & format.signBit())).to(bitsType(to)).as(to);
}

/// Rounds f64 to f32 so that rounding again to a narrower float is the same as rounding once.
Val roundToOdd(Val value) {
  Val single = value.to(DType::F32), back = single.to(DType::F64);
  Val truncated = single.as(DType::U32) - (abs(back) > abs(value)).to(DType::U32);
  return (truncated | (~equal(back, value)).to(DType::U32)).as(DType::F32);
}

Val saturate(Val value, DType to) {
  Scalar lowest = Scalar::fromReal(to, -HUGE_VAL), highest = Scalar::fromReal(to, HUGE_VAL);
  double limit = std::ldexp(1, 8 * bytesOf(to) - (isSigned(to) ? 1 : 0));
  Val clamped = select(value > lowest.real(), value,
                       select(isNan(value), 0, value.kernel().constant(lowest.cast(value.dtype()))));
  return select(value >= limit, value.kernel().constant(highest), clamped.to(to));
}

} // namespace

Val emitCast(Val value, DType to) {
  if (value.dtype() == to)
    return value;
  if (isNarrowFloat(value.dtype()))
    value = widen(value);
  if (isNarrowFloat(to))
    return narrow(value.dtype() == DType::F64 ? roundToOdd(value) : value.to(DType::F32), to);
  return isFloat(value.dtype()) && isInteger(to) ? saturate(value, to) : value.to(to);
}

} // namespace weft::codegen

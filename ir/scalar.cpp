#include <weft/scalar.h>

#include "ir/fail.h"
#include "ir/float_format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

namespace weft {
namespace {

double decode(FloatFormat format, int pattern) {
  int magnitude = pattern & format.nan();
  int exponent = magnitude >> format.mantissaBits;
  int unit = 1 << format.mantissaBits;
  double value =
      std::ldexp(magnitude % unit + (exponent ? unit : 0), std::max(exponent, 1) - format.bias - format.mantissaBits);
  if (magnitude >= format.overflow())
    value = format.hasInfinity && magnitude == format.overflow() ? INFINITY : NAN;
  return pattern & format.signBit() ? -value : value;
}

int encode(FloatFormat format, double value) {
  int sign = std::signbit(value) ? format.signBit() : 0;
  if (!std::isfinite(value))
    return sign | (std::isnan(value) ? format.nan() : format.overflow());
  int exponent = std::max(std::ilogb(value), 1 - format.bias);
  // A carry out of the mantissa lands in the exponent field, which is what rounding up should do.
  int steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), format.mantissaBits - exponent)));
  return sign | std::min(((exponent + format.bias - 1) << format.mantissaBits) + steps, format.overflow());
}

std::uint64_t saturate(DType dtype, double value) {
  int valueBits = 8 * bytesOf(dtype) - (isSigned(dtype) ? 1 : 0);
  std::uint64_t largest = ~std::uint64_t{0} >> (64 - valueBits);
  double limit = std::ldexp(1, valueBits);
  if (std::isnan(value) || (value < 0 && isUnsigned(dtype)))
    return 0;
  if (std::abs(value) >= limit)
    return value > 0 ? largest : ~largest;
  return value < 0 ? static_cast<std::int64_t>(value) : static_cast<std::uint64_t>(value);
}

/// Calls with an integer as wide as an element. A copy of a known size is one move, and the interpreter makes many.
void withWidth(DType dtype, auto use) {
  switch (bytesOf(dtype)) {
  case 1: return use(std::uint8_t{});
  case 2: return use(std::uint16_t{});
  case 4: return use(std::uint32_t{});
  case 8: return use(std::uint64_t{});
  default: return use(__uint128_t{});
  }
}

std::string floatLiteral(const Scalar& value) {
  double real = value.real();
  if (std::isnan(real))
    return value == Scalar::fromReal(value.dtype(), NAN) ? "nan" : fmt::format("bits({:#x})", value.bits());
  // Literals are read as doubles and then rounded, which the shortest f32 spelling does not always survive.
  std::string text = fmt::format("{}", static_cast<float>(real));
  if (value.dtype() == DType::F64 || Scalar::fromReal(value.dtype(), std::strtod(text.c_str(), nullptr)) != value)
    text = fmt::format("{}", real);
  if (std::isfinite(real) && !text.contains('.'))
    text.insert(std::min(text.find('e'), text.size()), ".0");
  return text;
}

} // namespace

Scalar Scalar::fromBits(DType dtype, std::uint64_t low, std::uint64_t high) {
  std::array words{low, high};
  return load(dtype, words.data());
}

Scalar Scalar::fromReal(DType dtype, double value) {
  if (dtype == DType::F64)
    return fromBits(dtype, std::bit_cast<std::uint64_t>(value));
  if (dtype == DType::F32)
    return fromBits(dtype, std::bit_cast<std::uint32_t>(static_cast<float>(value)));
  if (isFloat(dtype))
    return fromBits(dtype, encode(FloatFormat(dtype), value));
  if (isInteger(dtype))
    return fromBits(dtype, saturate(dtype, value));
  return fromComplex(dtype, value);
}

Scalar Scalar::fromComplex(DType dtype, std::complex<double> value) {
  if (dtype == DType::C128)
    return load(dtype, &value);
  if (dtype == DType::C64) {
    std::complex<float> narrow(value);
    return load(dtype, &narrow);
  }
  return dtype == DType::Bool ? Scalar(value != 0.0) : fromReal(dtype, value.real());
}

Scalar Scalar::load(DType dtype, const void* address) {
  if (dtype == DType::Bool)
    return *static_cast<const std::uint8_t*>(address) != 0;
  Scalar result;
  result.dtype_ = dtype;
  withWidth(dtype, [&]<class Bits>(Bits bits) {
    std::memcpy(&bits, address, sizeof bits);
    result.words_ = std::bit_cast<decltype(words_)>(static_cast<__uint128_t>(bits));
  });
  return result;
}

void Scalar::store(void* address) const {
  withWidth(dtype_, [&](auto bits) { std::memcpy(address, words_.data(), sizeof bits); });
}

std::int64_t Scalar::integer() const {
  int spare = isSigned(dtype_) ? 64 - 8 * bytesOf(dtype_) : 0;
  return static_cast<std::int64_t>(words_[0] << spare) >> spare;
}

double Scalar::real() const {
  if (realType(dtype_) == DType::F64)
    return std::bit_cast<double>(words_[0]);
  if (realType(dtype_) == DType::F32)
    return std::bit_cast<float>(static_cast<std::uint32_t>(words_[0]));
  if (isFloat(dtype_))
    return decode(FloatFormat(dtype_), static_cast<int>(words_[0]));
  return isSigned(dtype_) ? static_cast<double>(integer()) : static_cast<double>(words_[0]);
}

std::complex<double> Scalar::complex() const { return {real(), isComplex(dtype_) ? part(1).real() : 0.0}; }

Scalar Scalar::part(int index) const {
  if (dtype_ == DType::C64)
    return fromBits(DType::F32, words_[0] >> (32 * index));
  return fromBits(realType(dtype_), words_[index]);
}

Scalar Scalar::cast(DType to) const {
  if (to == dtype_)
    return *this;
  if (isInteger(dtype_) && isInteger(to))
    return fromBits(to, integer());
  // Going through a double would round a 64-bit integer twice.
  if (isInteger(dtype_) && (realType(to) == DType::F32 || isNarrowFloat(to)))
    return fromReal(to, isSigned(dtype_) ? static_cast<float>(integer()) : static_cast<float>(words_[0]));
  return fromComplex(to, complex());
}

std::string toString(const Scalar& value) {
  switch (info(value.dtype()).category) {
  case Category::Bool: return value.bits() ? "true" : "false";
  case Category::Signed: return std::to_string(value.integer());
  case Category::Unsigned: return std::to_string(value.bits());
  case Category::Float: return floatLiteral(value);
  case Category::Complex: break;
  }
  return fmt::format("({}, {})", floatLiteral(value.part(0)), floatLiteral(value.part(1)));
}

} // namespace weft

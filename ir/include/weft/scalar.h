#pragma once

#include <weft/dtype.h>

#include <array>
#include <complex>
#include <concepts>
#include <cstdint>
#include <string>

#pragma GCC visibility push(default)
namespace weft {

/// One value of any dtype, held exactly as it is laid out in memory.
class Scalar {
public:
  Scalar() = default;
  Scalar(bool value) : dtype_(DType::Bool), words_{value ? 1U : 0U, 0} {}
  template <std::integral T>
  Scalar(T value)
      : Scalar(fromBits(std::is_signed_v<T> ? DType::I64 : DType::U64, static_cast<std::uint64_t>(value))) {}
  Scalar(double value) : Scalar(fromReal(DType::F64, value)) {}
  Scalar(std::complex<double> value) : Scalar(fromComplex(DType::C128, value)) {}

  /// Keeps the low bits that the dtype has room for. `high` is the imaginary part of a c128.
  static Scalar fromBits(DType dtype, std::uint64_t low, std::uint64_t high = 0);
  /// Rounds to nearest; to an integer dtype, truncates and saturates, with NaN giving 0.
  static Scalar fromReal(DType dtype, double value);
  static Scalar fromComplex(DType dtype, std::complex<double> value);
  static Scalar load(DType dtype, const void* address);
  void store(void* address) const;

  DType dtype() const { return dtype_; }
  std::uint64_t bits(int word = 0) const { return words_[word]; }
  /// The value of a bool or integer, extended by its own signedness.
  std::int64_t integer() const;
  /// The value as a double; the real part of a complex number.
  double real() const;
  std::complex<double> complex() const;
  /// The real (0) or imaginary (1) part, bit for bit.
  Scalar part(int index) const;

  /// What the `cast` op gives.
  Scalar cast(DType to) const;

  /// Compares bits, so 0.0 differs from -0.0 and a NaN equals itself.
  friend auto operator<=>(const Scalar&, const Scalar&) = default;

private:
  DType dtype_ = DType::I64;
  std::array<std::uint64_t, 2> words_{};
};

/// The literal as written in a program. It reads back to the same bits.
std::string toString(const Scalar& value);

} // namespace weft
#pragma GCC visibility pop

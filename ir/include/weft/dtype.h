#pragma once

#include <weft/error.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#pragma GCC visibility push(default)
namespace weft {

enum class DType : std::uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F8E4M3,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
};

enum class Category : std::uint8_t { Bool, Signed, Unsigned, Float, Complex };

struct DTypeInfo {
  DType dtype;
  std::string_view name;      ///< As written in programs.
  std::string_view numpyName; ///< As written in Python.
  Category category;
  int bytes;
  int exponentBits; ///< Of a float, or of each part of a complex number; otherwise 0.
};

inline constexpr std::array<DTypeInfo, 17> dtypeTable{{
    {DType::Bool, "bool", "bool", Category::Bool, 1, 0},
    {DType::I8, "i8", "int8", Category::Signed, 1, 0},
    {DType::I16, "i16", "int16", Category::Signed, 2, 0},
    {DType::I32, "i32", "int32", Category::Signed, 4, 0},
    {DType::I64, "i64", "int64", Category::Signed, 8, 0},
    {DType::U8, "u8", "uint8", Category::Unsigned, 1, 0},
    {DType::U16, "u16", "uint16", Category::Unsigned, 2, 0},
    {DType::U32, "u32", "uint32", Category::Unsigned, 4, 0},
    {DType::U64, "u64", "uint64", Category::Unsigned, 8, 0},
    {DType::F8E4M3, "f8e4m3", "float8_e4m3fn", Category::Float, 1, 4},
    {DType::F8E5M2, "f8e5m2", "float8_e5m2", Category::Float, 1, 5},
    {DType::F16, "f16", "float16", Category::Float, 2, 5},
    {DType::BF16, "bf16", "bfloat16", Category::Float, 2, 8},
    {DType::F32, "f32", "float32", Category::Float, 4, 8},
    {DType::F64, "f64", "float64", Category::Float, 8, 11},
    {DType::C64, "c64", "complex64", Category::Complex, 8, 8},
    {DType::C128, "c128", "complex128", Category::Complex, 16, 11},
}};

constexpr const DTypeInfo& info(DType dtype) { return dtypeTable[static_cast<std::size_t>(dtype)]; }
constexpr std::string_view toString(DType dtype) { return info(dtype).name; }
constexpr int bytesOf(DType dtype) { return info(dtype).bytes; }
constexpr bool isSigned(DType dtype) { return info(dtype).category == Category::Signed; }
constexpr bool isUnsigned(DType dtype) { return info(dtype).category == Category::Unsigned; }
constexpr bool isInteger(DType dtype) { return isSigned(dtype) || isUnsigned(dtype); }
constexpr bool isFloat(DType dtype) { return info(dtype).category == Category::Float; }
constexpr bool isComplex(DType dtype) { return info(dtype).category == Category::Complex; }

/// Floats that are only stored and converted; arithmetic is done in f32.
constexpr bool isNarrowFloat(DType dtype) { return isFloat(dtype) && bytesOf(dtype) < 4; }

/// The dtype in which a scalar body sees a tensor's elements: f32 for f16 and bf16.
constexpr DType computeType(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16 ? DType::F32 : dtype; }

/// The dtype of a complex number's parts; any other dtype itself.
constexpr DType realType(DType dtype) {
  if (!isComplex(dtype))
    return dtype;
  return dtype == DType::C64 ? DType::F32 : DType::F64;
}

constexpr std::optional<DType> findDType(Category category, int bytes) {
  for (const DTypeInfo& row : dtypeTable)
    if (row.category == category && row.bytes == bytes)
      return row.dtype;
  return std::nullopt;
}

/// Accepts the program spelling (`f32`) and NumPy's (`float32`).
constexpr std::optional<DType> parseDType(std::string_view name) {
  for (const DTypeInfo& row : dtypeTable)
    if (row.name == name || row.numpyName == name)
      return row.dtype;
  return std::nullopt;
}

/// PyTorch's promotion table. Empty where no dtype is offered: float8 with another, u64 with a signed integer.
std::optional<DType> promote(DType a, DType b);

} // namespace weft
#pragma GCC visibility pop

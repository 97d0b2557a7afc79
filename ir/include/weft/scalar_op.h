#pragma once

#include <weft/dtype.h>

#include <array>

#pragma GCC visibility push(default)
namespace weft {

/// The rows of the op table, then three ops whose operands differ in dtype from each other or from the result.
enum class ScalarOp : std::uint8_t {
#define WEFT_OP(Id, ...) Id,
#include <weft/scalar_ops.def>
  Where,
  Cast,
  Bitcast,
};

/// The dtypes that an op computes on. Only `Stored` includes floats narrower than f32.
enum class Operands : std::uint8_t { Stored, Any, Numbers, Ordered, Reals, Inexact, Floats, Bits, Integers };

/// How the result's dtype follows from the operands'.
enum class Result : std::uint8_t { Same, Bool, Real, Complex, Given };

struct ScalarOpInfo {
  ScalarOp op;
  std::string_view name;
  int arity;
  Operands operands;
  Result result;
};

inline constexpr std::array scalarOpTable{
#define WEFT_OP(Id, name, arity, operands, result) \
  ScalarOpInfo{ScalarOp::Id, #name, arity, Operands::operands, Result::result},
#include <weft/scalar_ops.def>
    ScalarOpInfo{ScalarOp::Where, "where", 3, Operands::Stored, Result::Same},
    ScalarOpInfo{ScalarOp::Cast, "cast", 1, Operands::Stored, Result::Given},
    ScalarOpInfo{ScalarOp::Bitcast, "bitcast", 1, Operands::Stored, Result::Given},
};

constexpr const ScalarOpInfo& info(ScalarOp op) { return scalarOpTable[static_cast<std::size_t>(op)]; }
constexpr std::string_view toString(ScalarOp op) { return info(op).name; }

constexpr bool accepts(Operands operands, DType dtype) {
  if (isNarrowFloat(dtype))
    return operands == Operands::Stored;
  switch (operands) {
  case Operands::Numbers: return dtype != DType::Bool;
  case Operands::Ordered: return !isComplex(dtype);
  case Operands::Reals: return isInteger(dtype) || isFloat(dtype);
  case Operands::Inexact: return isFloat(dtype) || isComplex(dtype);
  case Operands::Floats: return isFloat(dtype);
  case Operands::Bits: return isInteger(dtype) || dtype == DType::Bool;
  case Operands::Integers: return isInteger(dtype);
  default: return true;
  }
}

/// The result's dtype, for any op whose rule is not `Result::Given`.
constexpr DType resultType(ScalarOp op, DType operand) {
  switch (info(op).result) {
  case Result::Bool: return DType::Bool;
  case Result::Real: return realType(operand);
  case Result::Complex: return operand == DType::F64 ? DType::C128 : DType::C64;
  default: return operand;
  }
}

/// Roughly how many instructions an op takes, for weighing arithmetic against memory traffic.
constexpr int instructionCost(ScalarOp op, DType operand) {
  bool divides = op == ScalarOp::Divide || op == ScalarOp::FloorDivide || op == ScalarOp::Remainder;
  bool transcendental = op >= ScalarOp::Rsqrt && op < ScalarOp::Where;
  return (divides || transcendental ? 12 : 1) * (isComplex(operand) ? 3 : 1);
}

} // namespace weft
#pragma GCC visibility pop

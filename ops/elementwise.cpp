#include <weft/elementwise.h>
#include <weft/views.h>

#include "ops/maps.h"

namespace weft {
namespace {

using namespace dialect;
using namespace ops;

/// Scalars among themselves keep their full width; beside a tensor, a scalar only raises its category.
DType promoteAll(const Trace& trace, std::span<const Tensor> operands, bool besideTensor) {
  const Tensor* giver = nullptr;
  std::optional<DType> strong;
  DType weak = DType::Bool;
  for (const Tensor& operand : operands) {
    if (operand.state().weak) {
      if (rankOf(operand.dtype()) > rankOf(weak) || (rankOf(operand.dtype()) == rankOf(weak) && operand.dtype() > weak))
        weak = operand.dtype();
      continue;
    }
    strong = strong ? promote(*strong, operand.dtype()) : operand.dtype();
    if (!strong)
      trace.refuse("{} and {} have no common dtype; convert one with astype", trace.describe(*giver),
                   trace.describe(operand));
    giver = *strong == operand.dtype() || !giver ? &operand : giver;
  }
  if (!strong && !besideTensor)
    return weak;
  if (strong && rankOf(weak) <= rankOf(*strong))
    return *strong;
  static constexpr std::array defaults{DType::Bool, DType::I64, DType::F32, DType::C64};
  return strong == DType::F64 ? DType::C128 : defaults[rankOf(weak)];
}

Tensor applyOp(Trace& trace, ScalarOp op, std::span<const Tensor> operands, std::span<const DType> dtypes,
               DType result) {
  return mapScalars(trace, operands, dtypes, result, [&](llvm::ArrayRef<mlir::Value> scalars) -> Scalars {
    return {createScalarOp(trace.builder(), trace.location(), op, scalars, computeType(result))};
  })[0];
}

/// Whether an integer scalar is a value of the dtype. For a run-time one, the answer becomes a requirement.
bool fitsIn(Trace& trace, const Tensor& scalar, DType dtype) {
  if (!scalar.state().weak || !isInteger(scalar.dtype()) || !isInteger(dtype) || scalar.dtype() == dtype)
    return true;
  std::optional<Size> size = scalar.asSize();
  if (!size)
    return !std::holds_alternative<Scalar>(scalar.state().source);
  return trace.decide(atLeast(*size, Scalar::fromReal(dtype, -HUGE_VAL).integer())) &&
         (dtype == DType::U64 || trace.decide(atLeast(Scalar::fromReal(dtype, HUGE_VAL).integer(), *size)));
}

void requireFit(Trace& trace, std::span<const Tensor> operands, DType dtype) {
  for (const Tensor& operand : operands)
    if (!fitsIn(trace, operand, dtype))
      trace.refuse("the scalar {} is out of range for {}", operand.asSize() ? describe(*operand.asSize()) : "operand",
                   dtype);
}

/// Whether wrapping the operands first gives the wrapped result.
bool isModular(ScalarOp op) {
  return llvm::is_contained(
      {ScalarOp::Add, ScalarOp::Subtract, ScalarOp::Multiply, ScalarOp::And, ScalarOp::Or, ScalarOp::Xor}, op);
}

/// The few powers that are products, roots or reciprocals.
std::optional<Tensor> smallPower(const Tensor& base, const Tensor& exponent, DType dtype) {
  const auto* literal = std::get_if<Scalar>(&exponent.state().source);
  if (!literal || isComplex(literal->dtype()) || isInteger(dtype) || base.dtype() != dtype)
    return std::nullopt;
  double n = literal->real();
  if (n == 2 || n == 3 || n == 4)
    return n == 4 ? square(square(base)) : n == 3 ? square(base) * base : square(base);
  if (n == -1 || n == -2)
    return reciprocal(n == -1 ? base : square(base));
  if (n == 0.5 || (n == -0.5 && isFloat(dtype)))
    return n > 0 ? sqrt(base) : rsqrt(base);
  return std::nullopt;
}

} // namespace

Tensor check(const Operand& x, const Tensor& condition, std::string_view message) {
  Scope trace("check", x);
  std::vector<Tensor> both = broadcast_arrays({x, astype(condition, DType::Bool)});
  mlir::Value source = read(*trace, both[0]);
  return trace->wrap(CheckOp::create(trace->builder(), trace->location(), source.getType(), source,
                                     read(*trace, both[1]), llvm::StringRef(message)));
}

DType result_type(const std::vector<Tensor>& operands) { return promoteAll(*Scope("result_type"), operands, true); }

Tensor elementwise(ScalarOp op, const std::vector<Operand>& given) {
  const ScalarOpInfo& row = info(op);
  if (row.operands == Operands::Stored || std::ssize(given) != row.arity)
    fail("elementwise: {} does not take {} operands of one dtype", op, given.size());
  Scope trace(row.name, given[0]);
  std::vector<Tensor> operands(std::from_range, given);
  DType dtype = promoteAll(*trace, operands, false);
  bool onlyScalars = llvm::all_of(operands, [](const Tensor& t) { return t.state().weak; });
  if (rankOf(dtype) < rankOf(DType::F32) && (row.operands == Operands::Floats || row.operands == Operands::Inexact))
    dtype = onlyScalars ? DType::F64 : DType::F32;
  if (!accepts(row.operands, computeType(dtype)))
    trace->refuse("is not defined for {}{}",
                  fmt::join(llvm::map_range(operands, [&](const Tensor& t) { return trace->describe(t); }), " and "),
                  isNarrowFloat(dtype) ? "; float8 is for storage, so convert it with astype" : "");
  // uint8 < 300 is simply true, so narrow integers are compared at full width with a scalar that may not fit.
  auto mayNotFit = [&](const Tensor& t) {
    return t.state().weak && (!t.asSize() || !t.asSize()->isConstant() || !fitsIn(*trace, t, dtype));
  };
  if (row.result == Result::Bool && isInteger(dtype) && bytesOf(dtype) < 8 && llvm::any_of(operands, mayNotFit))
    dtype = DType::I64;
  if (!isModular(op))
    requireFit(*trace, operands, dtype);
  if (std::optional<Tensor> power = op == ScalarOp::Pow ? smallPower(operands[0], operands[1], dtype) : std::nullopt)
    return *power;
  Tensor result = applyOp(*trace, op, operands, std::vector(operands.size(), dtype), resultType(op, dtype));
  // NumPy's real and imag are views. These are not, so a write to them is refused instead of lost.
  if (Cell* cell = result.state().cell(); cell && (op == ScalarOp::Real || op == ScalarOp::Imag))
    cell->writable = false;
  return result;
}

std::optional<Size> apply_to_sizes(ScalarOp op, const Tensor& a, const Tensor& b) {
  std::optional<Size> x = a.asSize(), y = b.asSize();
  if (!x || !y)
    return std::nullopt;
  switch (op) {
  case ScalarOp::Add: return *x + *y;
  case ScalarOp::Subtract: return *x - *y;
  case ScalarOp::Multiply: return *x * *y;
  case ScalarOp::FloorDivide: return floorDiv(*x, *y);
  case ScalarOp::Remainder: return mod(*x, *y);
  case ScalarOp::Minimum: return min(*x, *y);
  case ScalarOp::Maximum: return max(*x, *y);
  default: return std::nullopt;
  }
}

Tensor where(const Operand& condition, const Operand& x, const Operand& y) {
  Scope trace("where", condition);
  std::array<Tensor, 3> operands{condition, x, y};
  DType dtype = promoteAll(*trace, std::span(operands).last(2), !condition.state().weak);
  requireFit(*trace, std::span(operands).last(2), dtype);
  return applyOp(*trace, ScalarOp::Where, operands, std::array{DType::Bool, dtype, dtype}, dtype);
}

namespace {

/// Converts through the exact dtype, so that an f16 or bf16 result is really rounded.
Tensor reinterpret(Trace& trace, ScalarOp op, const Tensor& x, DType dtype) {
  Tensor result =
      mapScalars(trace, {&x, 1}, std::array{x.dtype()}, dtype, [&](llvm::ArrayRef<mlir::Value> scalars) -> Scalars {
        mlir::Value value = convert(trace, scalars[0], op == ScalarOp::Cast ? dtype : x.dtype());
        if (op == ScalarOp::Bitcast)
          value = createScalarOp(trace.builder(), trace.location(), op, value, dtype);
        return {convert(trace, value, computeType(dtype))};
      })[0];
  return result.isScalar() ? trace.wrapScalar(std::get<mlir::Value>(result.state().source), dtype, false) : result;
}

} // namespace

Tensor astype(const Operand& x, DType dtype) { return reinterpret(*Scope("astype", x), ScalarOp::Cast, x, dtype); }

Tensor bitcast(const Operand& x, DType dtype) {
  Scope trace("bitcast", x);
  auto hasPlainBits = [](DType type) { return isInteger(type) || isFloat(type); };
  if (bytesOf(dtype) != bytesOf(x.dtype()) || !hasPlainBits(dtype) || !hasPlainBits(x.dtype()))
    trace->refuse("needs integers or floats of one width, not {} and {}", x.dtype(), dtype);
  return reinterpret(*trace, ScalarOp::Bitcast, x, dtype);
}

std::vector<Tensor> map(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& body,
                        const std::vector<Tensor>& operands) {
  std::vector<Tensor> inputs = broadcast_arrays(operands), results = body(inputs);
  for (Tensor& result : results)
    result = broadcast_to(result, inputs.empty() ? Shape() : inputs[0].shape());
  return results;
}

} // namespace weft

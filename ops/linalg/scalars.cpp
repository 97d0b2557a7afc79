// `arith`, `math`, `complex` and `affine`. There the op says whether integers are signed; here the dtype does.

#include <weft/elementwise.h>

#include "ops/folds.h"
#include "ops/linalg/importer.h"

#include <mlir/Dialect/Affine/IR/AffineOps.h>

namespace weft::ops {
namespace {

namespace arith = mlir::arith;
using Operands = std::vector<Tensor>;

Tensor asSigned(const Tensor& x) { return x.dtype() == DType::Bool ? -astype(x, DType::I8) : x; }
Tensor asUnsigned(const Tensor& x) { return astype(x, *findDType(Category::Unsigned, bytesOf(x.dtype()))); }

/// An op of the table. On sizes it gives a size where it can, so that the result can be a dimension.
Tensor tableOp(ScalarOp op, const Operands& x) {
  if (std::optional<Size> size = x.size() == 2 ? apply_to_sizes(op, x[0], x[1]) : std::nullopt)
    return *size;
  return elementwise(op, {x.begin(), x.end()});
}

Tensor isInexact(const Operands& x) { return not_equal(remainder(x[0], x[1]), 0); }

Tensor divideTowardsZero(const Operands& x) {
  std::optional<Size> a = x[0].asSize(), b = x[1].asSize();
  if (a && b && Trace::current().facts().nonNegative(*b))
    return Trace::current().facts().simplify(floorDiv(max(*a, 0), *b) - floorDiv(max(-*a, 0), *b));
  return floor_divide(x[0], x[1]) + (isInexact(x) & ((x[0] ^ x[1]) < 0));
}

Tensor divideUpwards(const Operands& x) {
  std::optional<Size> a = x[0].asSize(), b = x[1].asSize();
  return a && b ? Tensor(-floorDiv(-*a, *b)) : floor_divide(x[0], x[1]) + isInexact(x);
}

Tensor ignoringNan(ScalarOp op, const Operands& x) {
  return where(isnan(x[0]), x[1], where(isnan(x[1]), x[0], tableOp(op, x)));
}

Tensor compare(llvm::StringRef relation, const Operands& x) {
  using enum ScalarOp;
  static const std::map<llvm::StringRef, ScalarOp> ops{{"eq", Equal},     {"ne", NotEqual}, {"lt", Less},
                                                       {"le", LessEqual}, {"gt", Greater},  {"ge", GreaterEqual}};
  return tableOp(ops.at(relation), x);
}

Tensor compareFloats(arith::CmpFPredicate predicate, const Operands& x) {
  llvm::StringRef name = arith::stringifyCmpFPredicate(predicate);
  if (name == "true" || name == "false")
    return where(equal(x[0], x[1]), name == "true", name == "true");
  if (name == "ord" || name == "uno")
    return equal(isnan(x[0]) | isnan(x[1]), name == "uno");
  if (name == "one" || name == "ueq")
    return equal((x[0] < x[1]) | (x[0] > x[1]), name == "one");
  Tensor ordered = compare(name.drop_front(), x);
  return name.starts_with('u') ? ordered | isnan(x[0]) | isnan(x[1]) : ordered;
}

using Rule = std::function<Tensor(const Operands&)>;

/// By the op's name without its dialect, or the letters at its end that say what it is for.
const std::map<std::string, Rule, std::less<>>& rules() {
  static const auto* const all = [] {
    auto* table = new std::map<std::string, Rule, std::less<>>;
    auto add = [&](std::string_view name, ScalarOp op) { table->emplace(name, std::bind_front(tableOp, op)); };
    for (const ScalarOpInfo& row : scalarOpTable)
      if (row.operands != weft::Operands::Stored && row.op != ScalarOp::Round)
        add(row.name, row.op);
    using enum ScalarOp;
    for (auto [name, op] : std::initializer_list<std::pair<std::string_view, ScalarOp>>{{"sub", Subtract},
                                                                                        {"mul", Multiply},
                                                                                        {"neg", Negative},
                                                                                        {"max", Maximum},
                                                                                        {"min", Minimum},
                                                                                        {"and", And},
                                                                                        {"or", Or},
                                                                                        {"xor", Xor},
                                                                                        {"shl", ShiftLeft},
                                                                                        {"shr", ShiftRight},
                                                                                        {"floordiv", FloorDivide},
                                                                                        {"roundeven", Round},
                                                                                        {"ipow", Pow},
                                                                                        {"fpow", Pow},
                                                                                        {"re", Real},
                                                                                        {"im", Imag},
                                                                                        {"create", Complex},
                                                                                        {"eq", Equal},
                                                                                        {"neq", NotEqual}})
      add(name, op);
    table->insert({
        {"div",
         [](const Operands& x) {
           return isSigned(x[0].dtype()) ? divideTowardsZero(x)
                                         : tableOp(isUnsigned(x[0].dtype()) ? FloorDivide : Divide, x);
         }},
        {"ceildiv", divideUpwards},
        {"rem",
         [](const Operands& x) {
           if (isFloat(x[0].dtype()))
             return copysign(remainder(abs(x[0]), abs(x[1])), x[0]);
           return isUnsigned(x[0].dtype()) ? tableOp(Remainder, x)
                                           : tableOp(Subtract, {x[0], tableOp(Multiply, {divideTowardsZero(x), x[1]})});
         }},
        {"round",
         [](const Operands& x) {
           return where(abs(x[0] - trunc(x[0])) >= 0.5, trunc(x[0]) + sign(x[0]), trunc(x[0]));
         }},
        {"maxnum", std::bind_front(ignoringNan, Maximum)},
        {"minnum", std::bind_front(ignoringNan, Minimum)},
        {"clamp", [](const Operands& x) { return clamp(x[0], x[1], x[2]); }},
        {"select", [](const Operands& x) { return where(x[0], x[1], x[2]); }},
        {"isnan", [](const Operands& x) { return isnan(x[0]); }},
        {"isinf", [](const Operands& x) { return isinf(x[0]); }},
        {"isfinite", [](const Operands& x) { return isfinite(x[0]); }},
    });
    return table;
  }();
  return *all;
}

Tensor convert(const Tensor& x, DType to) {
  if (x.asSize() && to == DType::I64)
    return x;
  return to == DType::Bool && isInteger(x.dtype()) ? not_equal(x & 1, 0) : astype(x, to);
}

std::optional<Tensor> importCast(llvm::StringRef name, const Tensor& x, DType to) {
  if (name == "bitcast")
    return x.dtype() == to ? x : bitcast(x, to);
  if (name == "fptoui" || name == "fptosi")
    return convert(astype(x, *findDType(name == "fptoui" ? Category::Unsigned : Category::Signed, bytesOf(to))), to);
  if (name == "extui" || name == "uitofp" || name == "index_castui")
    return convert(x.asSize() && to == DType::I64 ? x : asUnsigned(x), to);
  if (llvm::is_contained({"extsi", "extf", "trunci", "truncf", "sitofp", "index_cast"}, name))
    return convert(asSigned(x), to);
  return std::nullopt;
}

std::optional<Tensor> importAffine(mlir::Operation* op, const Operands& x) {
  if (!llvm::isa<mlir::affine::AffineApplyOp, mlir::affine::AffineMinOp, mlir::affine::AffineMaxOp>(op))
    return std::nullopt;
  mlir::AffineMap map = op->getAttrOfType<mlir::AffineMapAttr>("map").getValue();
  std::optional<Tensor> result;
  for (mlir::AffineExpr expression : map.getResults()) {
    Tensor value = evaluateAffine(expression, x, map.getNumDims());
    result = result ? tableOp(llvm::isa<mlir::affine::AffineMinOp>(op) ? ScalarOp::Minimum : ScalarOp::Maximum,
                              {*result, value})
                    : value;
  }
  return result;
}

} // namespace

Scalar scalarOf(mlir::Attribute attribute, DType dtype) {
  if (auto parts = llvm::dyn_cast<mlir::ArrayAttr>(attribute))
    return Scalar::fromComplex(
        dtype, {scalarOf(parts[0], realType(dtype)).real(), scalarOf(parts[1], realType(dtype)).real()});
  auto real = llvm::dyn_cast<mlir::FloatAttr>(attribute);
  return Scalar::fromBits(
      dtype,
      (real ? real.getValue().bitcastToAPInt() : llvm::cast<mlir::IntegerAttr>(attribute).getValue()).getZExtValue());
}

Tensor evaluateAffine(mlir::AffineExpr expression, const std::vector<Tensor>& values, std::size_t dimensions) {
  if (auto constant = llvm::dyn_cast<mlir::AffineConstantExpr>(expression))
    return constant.getValue();
  if (auto dimension = llvm::dyn_cast<mlir::AffineDimExpr>(expression))
    return values.at(dimension.getPosition());
  if (auto symbol = llvm::dyn_cast<mlir::AffineSymbolExpr>(expression))
    return values.at(dimensions + symbol.getPosition());
  auto binary = llvm::cast<mlir::AffineBinaryOpExpr>(expression);
  Operands x{evaluateAffine(binary.getLHS(), values, dimensions), evaluateAffine(binary.getRHS(), values, dimensions)};
  switch (expression.getKind()) {
  case mlir::AffineExprKind::Add: return tableOp(ScalarOp::Add, x);
  case mlir::AffineExprKind::Mul: return tableOp(ScalarOp::Multiply, x);
  case mlir::AffineExprKind::Mod: return tableOp(ScalarOp::Remainder, x);
  case mlir::AffineExprKind::FloorDiv: return tableOp(ScalarOp::FloorDivide, x);
  default: return divideUpwards(x);
  }
}

std::optional<Tensor> importScalar(Importer& in, mlir::Operation* op, const std::vector<Tensor>& operands) {
  if (!llvm::is_contained({"arith", "math", "complex"}, op->getName().getDialectNamespace()) ||
      op->getNumResults() != 1)
    return importAffine(op, operands);
  llvm::StringRef name = op->getName().stripDialect();
  DType dtype = in.dtypeOf(op->getResult(0).getType());
  if (name == "constant")
    return convert(scalarOf(op->getAttr("value"), dtype), dtype);
  if (op->hasAttr("roundingmode"))
    in.unsupported("with a rounding mode");
  if (std::optional<Tensor> cast = importCast(name, operands[0], dtype))
    return cast;
  if (auto floats = llvm::dyn_cast<arith::CmpFOp>(op))
    return compareFloats(floats.getPredicate(), operands);

  auto integers = llvm::dyn_cast<arith::CmpIOp>(op);
  llvm::StringRef relation = integers ? arith::stringifyCmpIPredicate(integers.getPredicate()) : "";
  Operands x = operands;
  // Sizes stay sizes, as signed as they are, where they cannot be negative.
  bool areSizes =
      llvm::all_of(x, [](const Tensor& t) { return t.asSize() && Trace::current().facts().nonNegative(*t.asSize()); });
  if (name.consume_back("ui") || relation.starts_with('u'))
    llvm::transform(x, x.begin(), [&](const Tensor& t) { return areSizes ? t : asUnsigned(t); });
  else if (!llvm::is_contained({"andi", "ori", "xori", "select"}, name))
    llvm::transform(x, x.begin(), asSigned);
  if (integers)
    return compare(relation.take_back(2), x);
  if (!rules().contains(name))
    name = name.ends_with("si") && name != "absi"       ? name.drop_back(2)
           : name.ends_with('i') || name.ends_with('f') ? name.drop_back()
                                                        : name;
  auto rule = rules().find(name);
  if (rule == rules().end())
    return std::nullopt;
  Tensor result = rule->second(x);
  return result.dtype() == dtype ? result : convert(result, dtype);
}

} // namespace weft::ops

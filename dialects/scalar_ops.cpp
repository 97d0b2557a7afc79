// Registers one MLIR op for each row of the op table.

#include "dialects/syntax.h"
#include "ir/fail.h"

#include <utility>

namespace weft::dialect {
namespace {

/// The operands' dtype is written after the colon: `add %a, %b : f32`, `cast %a : f32 -> i8`.
mlir::ParseResult parseScalarOp(ScalarOp op, mlir::OpAsmParser& parser, mlir::OperationState& state) {
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  DType dtype{};
  if (parser.parseOperandList(operands, info(op).arity) || parser.parseColon() || parseDType(parser, dtype))
    return mlir::failure();
  DType result = resultType(op, dtype);
  if (info(op).result == Result::Given && (parser.parseArrow() || parseDType(parser, result)))
    return mlir::failure();
  state.addTypes(scalarType(parser.getContext(), result));
  for (auto [index, operand] : llvm::enumerate(operands)) {
    DType expected = op == ScalarOp::Where && index == 0 ? DType::Bool : dtype;
    if (parser.resolveOperand(operand, scalarType(parser.getContext(), expected), state.operands))
      return mlir::failure();
  }
  return mlir::success();
}

void printScalarOp(ScalarOp op, mlir::Operation* operation, mlir::OpAsmPrinter& printer) {
  printer << ' ' << operation->getOperands() << " : " << toString(dtypeOf(operation->getOperands().back()));
  if (info(op).result == Result::Given)
    printer << " -> " << toString(dtypeOf(operation->getResult(0)));
}

mlir::LogicalResult verifyScalarOp(ScalarOp op, mlir::Operation* operation) {
  auto isScalar = [](mlir::Type type) { return scalarDType(type).has_value(); };
  if (std::cmp_not_equal(operation->getNumOperands(), info(op).arity) ||
      !llvm::all_of(operation->getOperandTypes(), isScalar) || !llvm::all_of(operation->getResultTypes(), isScalar))
    return reject(operation, "takes {} scalars and gives one", info(op).arity);
  DType dtype = dtypeOf(operation->getOperands().back()), result = dtypeOf(operation->getResult(0));
  if (!accepts(info(op).operands, dtype))
    return reject(operation, "is not defined on {}{}", dtype, isNarrowFloat(dtype) ? "; compute in f32" : "");
  for (auto [index, operand] : llvm::enumerate(operation->getOperands()))
    if (DType expected = op == ScalarOp::Where && index == 0 ? DType::Bool : dtype; dtypeOf(operand) != expected)
      return reject(operation, "operand {} is {} but must be {}", index, dtypeOf(operand), expected);
  if (info(op).result != Result::Given && result != resultType(op, dtype))
    return reject(operation, "of {} gives {}, not {}", dtype, resultType(op, dtype), result);
  auto hasPlainBits = [](DType type) { return isInteger(type) || isFloat(type); };
  if (op == ScalarOp::Bitcast && (bytesOf(dtype) != bytesOf(result) || !hasPlainBits(dtype) || !hasPlainBits(result)))
    return reject(operation, "needs integers or floats of one width, not {} and {}", dtype, result);
  return mlir::success();
}

} // namespace

template <ScalarOp Row>
class TableOp : public mlir::Op<TableOp<Row>, mlir::OpTrait::OneResult, mlir::OpTrait::ZeroRegions> {
public:
  using mlir::Op<TableOp<Row>, mlir::OpTrait::OneResult, mlir::OpTrait::ZeroRegions>::Op;

  static llvm::StringRef getOperationName() {
    static const std::string name = "weft." + std::string(toString(Row));
    return name;
  }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
  static mlir::ParseResult parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
    return parseScalarOp(Row, parser, state);
  }
  void print(mlir::OpAsmPrinter& printer) { printScalarOp(Row, this->getOperation(), printer); }
  mlir::LogicalResult verify() { return verifyScalarOp(Row, this->getOperation()); }
};

void WeftDialect::addScalarOps() {
  [&]<std::size_t... Rows>(std::index_sequence<Rows...>) {
    addOperations<TableOp<static_cast<ScalarOp>(Rows)>...>();
    (scalarNames_.emplace_back(TableOp<static_cast<ScalarOp>(Rows)>::getOperationName(), getContext()), ...);
  }(std::make_index_sequence<scalarOpTable.size()>());
  for (const ScalarOpInfo& row : scalarOpTable)
    scalarOps_[nameOf(row.op)] = row.op;
}

std::optional<ScalarOp> WeftDialect::scalarOpOf(mlir::OperationName name) const {
  auto found = scalarOps_.find(name);
  return found == scalarOps_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ScalarOp> scalarOpOf(mlir::Operation* op) {
  auto* dialect = llvm::dyn_cast_or_null<WeftDialect>(op->getDialect());
  return dialect ? dialect->scalarOpOf(op->getName()) : std::nullopt;
}

mlir::Value castSource(mlir::Value tensor) {
  auto map = tensor.getDefiningOp<MapOp>();
  if (!map)
    return {};
  mlir::Value element = map.yielded()[llvm::cast<mlir::OpResult>(tensor).getResultNumber()];
  if (mlir::Operation* op = element.getDefiningOp(); op && scalarOpOf(op) == ScalarOp::Cast)
    element = op->getOperand(0);
  auto input = llvm::dyn_cast<mlir::BlockArgument>(element);
  return input && input.getOwner() == &map.body() ? map.getOperand(input.getArgNumber()) : mlir::Value();
}

mlir::Value createScalarOp(mlir::OpBuilder& builder, mlir::Location location, ScalarOp op, mlir::ValueRange operands,
                           DType result) {
  mlir::OperationState state(location, builder.getContext()->getLoadedDialect<WeftDialect>()->nameOf(op));
  state.addOperands(operands);
  state.addTypes(scalarType(builder.getContext(), result));
  return builder.create(state)->getResult(0);
}

} // namespace weft::dialect

#include "dialects/externals.h"

#include <weft/files.h>

#include "dialects/module.h"
#include "dialects/syntax.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

namespace weft::dialect {

// %y, %z = cuda @name(%a, %b) : f32, i32 -> f32, bool "source"
mlir::ParseResult CudaOp::parse(mlir::OpAsmParser& parser, mlir::OperationState& state) {
  llvm::SmallVector<mlir::OpAsmParser::UnresolvedOperand> operands;
  llvm::SmallVector<mlir::Type> types;
  auto parseTypes = [&](llvm::SmallVectorImpl<mlir::Type>& list) {
    return parser.parseCommaSeparatedList([&] { return parseShortType(parser, list.emplace_back()); });
  };
  Properties& properties = state.getOrAddProperties<Properties>();
  std::string source;
  llvm::SMLoc start = parser.getCurrentLocation();
  if (parser.parseSymbolName(properties.function) ||
      parser.parseOperandList(operands, mlir::AsmParser::Delimiter::Paren) || parser.parseColon() ||
      parseTypes(types) || parser.parseArrow() || parseTypes(state.types) || parser.parseString(&source))
    return mlir::failure();
  properties.source = parser.getBuilder().getStringAttr(source);
  return parser.resolveOperands(operands, types, start, state.operands);
}

void CudaOp::print(mlir::OpAsmPrinter& printer) {
  auto list = [](mlir::TypeRange types) {
    return fmt::format("{}", fmt::join(llvm::map_to_vector(types, shortType), ", "));
  };
  printer << ' ';
  printer.printSymbolName(getFunction());
  printer << '(' << getInputs() << ") : " << list(getOperandTypes()) << " -> " << list(getResultTypes()) << ' ';
  printer.printString(getSource());
}

mlir::LogicalResult CudaOp::verify() {
  if (!llvm::all_of(llvm::split(getFunction(), "::"), isIdentifier))
    return reject(*this, "needs the name of a C++ function, not '{}'", getFunction().str());
  if (getInputs().empty() || getResults().empty())
    return reject(*this, "needs at least one operand and one result");
  for (mlir::Value value : llvm::concat<mlir::Value>(getInputs(), getResults()))
    if (isComplex(dtypeOf(value)) || isNarrowFloat(dtypeOf(value)))
      return reject(*this, "takes and gives bools, integers, f32 and f64, not {}", dtypeOf(value));
  // The cache could not tell when such a file has changed.
  if (llvm::Regex("^[ \t]*#[ \t]*include", llvm::Regex::Newline).match(getSource()))
    return reject(*this, "source cannot #include; it must hold all that {} needs", getFunction().str());
  return getSource().contains('\0') ? reject(*this, "source holds a zero byte") : mlir::success();
}

External externalOf(CudaOp op) {
  External external{op.getFunction().str(), op.getSource().str(), {}, {}, {}};
  llvm::append_range(external.operands, llvm::map_range(op.getInputs(), dtypeOf));
  llvm::append_range(external.results, llvm::map_range(op.getResults(), dtypeOf));
  std::string all = fmt::format("{} {} -> {}\n{}", external.name, fmt::join(external.operands, " "),
                                fmt::join(external.results, " "), external.source);
  external.symbol = "weft_call_" + fingerprint(all);
  return external;
}

std::vector<External> externalsOf(ProgramOp program) {
  std::vector<External> found;
  program.walk([&](CudaOp op) {
    if (External external = externalOf(op); !std::ranges::contains(found, external.symbol, &External::symbol))
      found.push_back(external);
  });
  return found;
}

void refuseExternals(ProgramOp program, std::string_view where) {
  program.walk([&](CudaOp op) {
    fail("{} is CUDA C++, and cannot run {}{}", op.getFunction().str(), where, suffix(op.getLoc()));
  });
}

} // namespace weft::dialect

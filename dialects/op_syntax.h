#pragma once

// What the files that parse and print ops share.

#include "dialects/syntax.h"

namespace weft::dialect {

using Parser = mlir::OpAsmParser;
using Printer = mlir::OpAsmPrinter;
using State = mlir::OperationState;
using Delimiter = Parser::Delimiter;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;

/// `%x : f32[n]`
std::string typed(Printer& printer, mlir::Value value);
ParseResult parseTypedOperand(Parser& parser, State& state, Parser::UnresolvedOperand& operand, mlir::Type& type);
ParseResult parseTensorOperand(Parser& parser, State& state, TensorType& tensor);

ParseResult parseBody(Parser& parser, State& state, llvm::ArrayRef<Parser::Argument> arguments);
void printBody(Printer& printer, mlir::Region& region);

/// Adds an attribute of this name if the keyword comes next.
inline void parseFlag(Parser& parser, State& state, llvm::StringRef keyword) {
  if (succeeded(parser.parseOptionalKeyword(keyword)))
    state.addAttribute(keyword, parser.getBuilder().getUnitAttr());
}

} // namespace weft::dialect

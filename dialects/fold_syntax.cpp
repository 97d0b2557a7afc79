// How reduce, scan and sort are written.

#include "dialects/op_syntax.h"

namespace weft::dialect {
namespace {

/// `[n, m] (..., ...) over (1)`. Each input is `%x : f32`, which the callbacks may put more before and after.
ParseResult parseInputs(Parser& parser, State& state, Shape& shape, Fold& fold,
                        llvm::function_ref<ParseResult()> before, llvm::function_ref<ParseResult(DType)> after) {
  auto parseInput = [&] {
    Parser::UnresolvedOperand input;
    DType dtype{};
    return failure(
        before() || parser.parseOperand(input) || parser.parseColon() || parseDType(parser, dtype) || after(dtype) ||
        parser.resolveOperand(input, state.types.emplace_back(TensorType::get(parser.getContext(), dtype, shape)),
                              state.operands));
  };
  return failure(parseSizes(parser, shape) || parser.parseCommaSeparatedList(Delimiter::Paren, parseInput) ||
                 parser.parseKeyword("over") || parser.parseCommaSeparatedList(Delimiter::Paren, [&] {
                   return parser.parseInteger(fold.axes.emplace_back());
                 }));
}

void printInputs(Printer& printer, mlir::Operation* op) {
  const Fold& fold = *foldOf(op);
  printer << ' ' << toString(shapeOf(op->getOperand(0))) << " (";
  for (auto [k, input] : llvm::enumerate(membersOf(op))) {
    printer << (k ? ", " : "");
    for (mlir::Region& body : op->getRegions())
      printer << body.getArguments().slice(2 * k, 2) << " = ";
    printer << input << " : " << toString(dtypeOf(input))
            << (fold.identity.empty() ? "" : " from " + toString(fold.identity[k]));
  }
  printer << fmt::format(") over ({})", fmt::join(fold.axes, ", "));
}

/// Inputs as `%a, %b = %x : f32`, and for a reduce `from 0.0` after each.
ParseResult parseState(Parser& parser, State& state, Shape& shape, Fold& fold,
                       llvm::SmallVector<Parser::Argument>& arguments, bool reduces) {
  auto parseNames = [&] {
    return failure(parser.parseOperand(arguments.emplace_back().ssaName, false) || parser.parseComma() ||
                   parser.parseOperand(arguments.emplace_back().ssaName, false) || parser.parseEqual());
  };
  return parseInputs(parser, state, shape, fold, parseNames, [&](DType dtype) {
    arguments.end()[-2].type = arguments.back().type = scalarType(parser.getContext(), computeType(dtype));
    Literal identity;
    return failure(reduces && (parser.parseKeyword("from") || identity.parse(parser) ||
                               identity.convert(parser, computeType(dtype), fold.identity.emplace_back())));
  });
}

} // namespace

ParseResult ReduceOp::parse(Parser& parser, State& state) {
  Shape shape;
  Fold fold;
  llvm::SmallVector<Parser::Argument> arguments;
  if (parseState(parser, state, shape, fold, arguments, true))
    return failure();
  fold.ragged = succeeded(parser.parseOptionalKeyword("in"));
  if (TensorType type; fold.ragged && parseTensorOperand(parser, state, type))
    return failure();
  fold.commutative = succeeded(parser.parseOptionalKeyword("commutative"));
  for (auto [type, input] : llvm::zip(state.types, state.operands))
    type = TensorType::get(parser.getContext(), dtypeOf(input), reducedShape(shape, fold, state.operands.back()));
  state.addAttribute("fold", FoldAttr::get(parser.getContext(), fold));
  return parseBody(parser, state, arguments);
}

void ReduceOp::print(Printer& printer) {
  const Fold& fold = getFold().getValue();
  printInputs(printer, *this);
  printer << (fold.ragged ? " in " + typed(printer, getOperands().back()) : "")
          << (fold.commutative ? " commutative" : "");
  printBody(printer, getRegion());
}

ParseResult ScanOp::parse(Parser& parser, State& state) {
  Shape shape;
  Fold fold;
  llvm::SmallVector<Parser::Argument> arguments;
  if (parseState(parser, state, shape, fold, arguments, false))
    return failure();
  fold.reverse = succeeded(parser.parseOptionalKeyword("reverse"));
  state.addAttribute("fold", FoldAttr::get(parser.getContext(), fold));
  return parseBody(parser, state, arguments);
}

void ScanOp::print(Printer& printer) {
  printInputs(printer, *this);
  printer << (getFold().getValue().reverse ? " reverse" : "");
  printBody(printer, getRegion());
}

ParseResult SortOp::parse(Parser& parser, State& state) {
  Shape shape;
  Fold fold;
  if (parseInputs(parser, state, shape, fold, [] { return success(); }, [](DType) { return success(); }))
    return failure();
  fold.reverse = succeeded(parser.parseOptionalKeyword("descending"));
  state.addAttribute("fold", FoldAttr::get(parser.getContext(), fold));
  if (failed(parser.parseOptionalKeyword("below")))
    return success();
  Size bound;
  ParseResult result = parseSize(parser, bound);
  state.addAttribute("value", SizeAttr::get(parser.getContext(), bound));
  return result;
}

void SortOp::print(Printer& printer) {
  printInputs(printer, *this);
  printer << (getFold().getValue().reverse ? " descending" : "")
          << (getValue() ? " below " + toString(getValueAttr().getValue()) : "");
}

} // namespace weft::dialect

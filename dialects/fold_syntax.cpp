// How reduce, scan, contract, sort and group are written.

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

/// `%a, %b =`
ParseResult parseNames(Parser& parser, llvm::SmallVector<Parser::Argument>& arguments) {
  return failure(parser.parseOperand(arguments.emplace_back().ssaName, false) || parser.parseComma() ||
                 parser.parseOperand(arguments.emplace_back().ssaName, false) || parser.parseEqual());
}

/// Inputs as `%a, %b = %x : f32`, and for a reduce `from 0.0` after each.
ParseResult parseState(Parser& parser, State& state, Shape& shape, Fold& fold,
                       llvm::SmallVector<Parser::Argument>& arguments, bool reduces) {
  return parseInputs(
      parser, state, shape, fold, [&] { return parseNames(parser, arguments); },
      [&](DType dtype) {
        arguments.end()[-2].type = arguments.back().type = scalarType(parser.getContext(), computeType(dtype));
        Literal identity;
        return failure(reduces && (parser.parseKeyword("from") || identity.parse(parser) ||
                                   identity.convert(parser, computeType(dtype), fold.identity.emplace_back())));
      });
}

ParseResult parseValue(Parser& parser, State& state) {
  Size size;
  ParseResult result = parseSize(parser, size);
  state.addAttribute("value", SizeAttr::get(parser.getContext(), size));
  return result;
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

ParseResult ContractOp::parse(Parser& parser, State& state) {
  TensorType left, right;
  if (parseTensorOperand(parser, state, left) || parser.parseComma() || parseTensorOperand(parser, state, right))
    return failure();
  DType dtype = left.getDtype();
  if (succeeded(parser.parseOptionalArrow()) && parseDType(parser, dtype))
    return failure();
  parseFlag(parser, state, "tf32");
  Shape shape = left.getShape();
  if (!shape.empty() && right.getRank() > 0)
    shape.back() = right.getShape().back();
  state.addTypes(TensorType::get(parser.getContext(), dtype, shape));
  return success();
}

void ContractOp::print(Printer& printer) {
  printer << ' ' << typed(printer, getLhs()) << ", " << typed(printer, getRhs()) << " -> "
          << toString(dtypeOf(getResult())) << (getTf32() ? " tf32" : "");
}

ParseResult SortOp::parse(Parser& parser, State& state) {
  Shape shape;
  Fold fold;
  if (parseInputs(parser, state, shape, fold, [] { return success(); }, [](DType) { return success(); }))
    return failure();
  fold.reverse = succeeded(parser.parseOptionalKeyword("descending"));
  state.addAttribute("fold", FoldAttr::get(parser.getContext(), fold));
  return failure(succeeded(parser.parseOptionalKeyword("below")) && parseValue(parser, state));
}

void SortOp::print(Printer& printer) {
  printInputs(printer, *this);
  printer << (getFold().getValue().reverse ? " descending" : "")
          << (getValue() ? " below " + toString(getValueAttr().getValue()) : "");
}

ParseResult GroupOp::parse(Parser& parser, State& state) {
  TensorType keys, offsets, starts;
  if (parseTensorOperand(parser, state, keys) || parser.parseKeyword("in") ||
      parseTensorOperand(parser, state, offsets) || parser.parseKeyword("upto") || parseValue(parser, state))
    return failure();
  Shape shape{product(offsets.getShape()) - 1};
  bool lists = succeeded(parser.parseOptionalKeyword("into"));
  if (lists && (parseTensorOperand(parser, state, starts) || parser.parseArrow() || parseSizes(parser, shape = {})))
    return failure();
  state.addTypes(TensorType::get(parser.getContext(), lists ? DType::I32 : DType::I64, shape));
  llvm::SmallVector<Parser::Argument> arguments;
  auto parseValues = [&] {
    TensorType values;
    if (parseNames(parser, arguments) || parseTensorOperand(parser, state, values))
      return failure();
    arguments.end()[-2].type = arguments.back().type = scalarType(parser.getContext(), computeType(values.getDtype()));
    state.addTypes(TensorType::get(parser.getContext(), values.getDtype(), shape));
    return success();
  };
  if (lists) {
    if (parser.parseCommaSeparatedList(Delimiter::OptionalParen, parseValues))
      return failure();
    std::swap(state.operands[1], state.operands[2]);
    std::rotate(state.operands.begin() + 1, state.operands.begin() + 3, state.operands.end());
  }
  if (!arguments.empty())
    return parseBody(parser, state, arguments);
  state.addRegion();
  return success();
}

void GroupOp::print(Printer& printer) {
  printer << ' ' << typed(printer, getOperand(0)) << " in " << typed(printer, offsetsOf(*this)) << " upto "
          << toString(getValue().getValue());
  if (starts())
    printer << " into " << typed(printer, starts()) << " -> " << toString(shapeOf(getResult(0)));
  if (getCombiner().empty())
    return;
  for (auto [k, input] : llvm::enumerate(values()))
    printer << (k ? ", " : " (") << getCombiner().getArguments().slice(2 * k, 2) << " = " << typed(printer, input);
  printer << ')';
  printBody(printer, getCombiner());
}

} // namespace weft::dialect

// How the ops that read or write by index are written.

#include "dialects/op_syntax.h"

namespace weft::dialect {
namespace {

/// `[with (t = %ids : i32[n])] (i, j) -> (t, j) [if j < 4] [boundary]`
ParseResult parseIndexing(Parser& parser, State& state, std::size_t rank, DType dtype) {
  Names names;
  auto parseIndex = [&]() -> ParseResult {
    llvm::StringRef name;
    TensorType type;
    if (parser.parseKeyword(&name) || parser.parseEqual() || parseTensorOperand(parser, state, type))
      return failure();
    bool fresh = names.emplace(name.str(), IndexMap::operand(static_cast<int>(names.size()))).second;
    return fresh ? success() : parser.emitError(parser.getNameLoc()) << "the name " << name << " is used twice";
  };
  IndexMap map{.coordinates = {}, .fill = Scalar(0).cast(dtype)};
  auto parseProviso = [&]() -> ParseResult {
    Condition condition;
    if (parseCondition(parser, condition, names))
      return failure();
    map.provided.push_back(condition.value);
    bool inequality = condition.test == Condition::Test::NonNegative;
    return inequality ? success() : parser.emitError(parser.getNameLoc(), "`if` takes inequalities only");
  };
  if ((succeeded(parser.parseOptionalKeyword("with")) &&
       parser.parseCommaSeparatedList(Delimiter::Paren, parseIndex)) ||
      parseAxes(parser, rank, names) || parser.parseArrow() ||
      parseSizes(parser, map.coordinates, names, Delimiter::Paren) ||
      (succeeded(parser.parseOptionalKeyword("if")) && parser.parseCommaSeparatedList(parseProviso)))
    return failure();
  for (auto [index, name] : llvm::enumerate(boundaryNames))
    if (succeeded(parser.parseOptionalKeyword(name))) {
      map.boundary = static_cast<Boundary>(index);
      break;
    }
  if (succeeded(parser.parseOptionalKeyword("drop")))
    map.boundary = Boundary::Constant;
  else if (map.boundary == Boundary::Constant && succeeded(parser.parseOptionalLParen()))
    if (Literal fill; fill.parse(parser) || fill.convert(parser, dtype, map.fill) || parser.parseRParen())
      return failure();
  state.addAttribute("map", IndexMapAttr::get(parser.getContext(), map));
  return success();
}

void printIndexing(Printer& printer, mlir::Operation* op) {
  Indexing indexing = *Indexing::of(op);
  const IndexMap& map = indexing.map;
  Shape all = map.coordinates;
  llvm::append_range(all, map.provided);
  AxisNames names(all, indexing.domain.size(), indexing.indices.size());
  for (auto [k, index] : llvm::enumerate(indexing.indices))
    printer << (k == 0 ? " with (" : ", ") << names.operand(k) << " = " << typed(printer, index)
            << (k + 1 == indexing.indices.size() ? ")" : "");
  printer << ' ' << names.axes() << " -> (";
  llvm::interleaveComma(map.coordinates, printer, [&](const Size& size) { printer << toString(names.rename(size)); });
  printer << (map.provided.empty() ? ")" : ") if ");
  llvm::interleaveComma(map.provided, printer,
                        [&](const Size& size) { printer << toString(Condition{names.rename(size)}); });
  if (map.boundary == Boundary::Constant)
    printer << (isWrite(op) ? " drop" : fmt::format(" constant({})", map.fill));
  else if (map.boundary != Boundary::Checked)
    printer << ' ' << toString(map.boundary);
}

/// `%x : f32[n, m] -> [m, n] (i, j) -> (j, i)`
ParseResult parseRead(Parser& parser, State& state) {
  TensorType source;
  Shape shape;
  if (parseTensorOperand(parser, state, source) || parser.parseArrow() || parseSizes(parser, shape))
    return failure();
  state.addTypes(TensorType::get(parser.getContext(), source.getDtype(), shape));
  return parseIndexing(parser, state, shape.size(), source.getDtype());
}

void printRead(Printer& printer, mlir::Operation* op) {
  printer << ' ' << typed(printer, op->getOperand(0)) << " -> " << toString(shapeOf(op->getResult(0)));
  printIndexing(printer, op);
}

/// `%x : f32[n], %v : f32[k] (i) -> (2 * i)`
ParseResult parseWrite(Parser& parser, State& state, TensorType& base) {
  TensorType value;
  if (parseTensorOperand(parser, state, base) || parser.parseComma() || parseTensorOperand(parser, state, value))
    return failure();
  state.addTypes(base);
  return parseIndexing(parser, state, value.getRank(), base.getDtype());
}

void printWrite(Printer& printer, mlir::Operation* op) {
  printer << ' ' << typed(printer, op->getOperand(0)) << ", " << typed(printer, op->getOperand(1));
  printIndexing(printer, op);
}

} // namespace

ParseResult ViewOp::parse(Parser& parser, State& state) { return parseRead(parser, state); }
void ViewOp::print(Printer& printer) { printRead(printer, *this); }
ParseResult GatherOp::parse(Parser& parser, State& state) { return parseRead(parser, state); }
void GatherOp::print(Printer& printer) { printRead(printer, *this); }

ParseResult UpdateOp::parse(Parser& parser, State& state) {
  TensorType base;
  return parseWrite(parser, state, base);
}

void UpdateOp::print(Printer& printer) { printWrite(printer, *this); }

ParseResult ScatterOp::parse(Parser& parser, State& state) {
  TensorType base;
  std::array<Parser::Argument, 2> arguments;
  if (parseWrite(parser, state, base))
    return failure();
  parseFlag(parser, state, "unique");
  if (failed(parser.parseOptionalLParen())) {
    state.addRegion();
    return success();
  }
  arguments[0].type = arguments[1].type = scalarType(parser.getContext(), computeType(base.getDtype()));
  return failure(parser.parseOperand(arguments[0].ssaName, false) || parser.parseComma() ||
                 parser.parseOperand(arguments[1].ssaName, false) || parser.parseRParen() ||
                 parseBody(parser, state, arguments));
}

void ScatterOp::print(Printer& printer) {
  printWrite(printer, *this);
  printer << (getUnique() ? " unique" : "");
  if (getCombiner().empty())
    return;
  printer << " (" << getCombiner().getArguments() << ')';
  printBody(printer, getCombiner());
}

ParseResult SearchOp::parse(Parser& parser, State& state) {
  TensorType sorted, keys, end;
  if (parseTensorOperand(parser, state, sorted) || parser.parseComma() || parseTensorOperand(parser, state, keys) ||
      (succeeded(parser.parseOptionalKeyword("between")) &&
       (parseTensorOperand(parser, state, end) || parser.parseComma() || parseTensorOperand(parser, state, end))))
    return failure();
  parseFlag(parser, state, "right");
  state.addTypes(TensorType::get(parser.getContext(), DType::I64, keys.getShape()));
  return success();
}

void SearchOp::print(Printer& printer) {
  for (auto [k, operand] : llvm::enumerate(getOperands()))
    printer << std::array{" ", ", ", " between ", ", "}[k] << typed(printer, operand);
  printer << (getRight() ? " right" : "");
}

ParseResult ExpandOp::parse(Parser& parser, State& state) {
  TensorType offsets;
  Shape shape;
  if (parseTensorOperand(parser, state, offsets) || parser.parseArrow() || parseSizes(parser, shape))
    return failure();
  state.types.assign(2, TensorType::get(parser.getContext(), DType::I64, shape));
  return succeeded(parser.parseOptionalKeyword("near")) ? parseTensorOperand(parser, state, offsets) : success();
}

void ExpandOp::print(Printer& printer) {
  printer << ' ' << typed(printer, getOffsets()) << " -> " << toString(shapeOf(getSegment()))
          << (getNear() ? " near " + typed(printer, getNear()) : "");
}

} // namespace weft::dialect

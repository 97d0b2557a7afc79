// How each op is written.

#include "dialects/syntax.h"

namespace weft::dialect {
namespace {

using Parser = mlir::OpAsmParser;
using Printer = mlir::OpAsmPrinter;
using State = mlir::OperationState;
using Delimiter = Parser::Delimiter;
using mlir::failure;
using mlir::ParseResult;
using mlir::success;

constexpr std::array<llvm::StringLiteral, 3> placeNames{"argument", "result", "scratch"};

std::string typed(Printer& printer, mlir::Value value) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  printer.printOperand(value, stream);
  return text + " : " + shortType(value.getType());
}

/// `%x : f32[n]`
ParseResult parseTypedOperand(Parser& parser, State& state, Parser::UnresolvedOperand& operand, mlir::Type& type) {
  return failure(parser.parseOperand(operand) || parser.parseColon() || parseShortType(parser, type) ||
                 parser.resolveOperand(operand, type, state.operands));
}

ParseResult parseTensorOperand(Parser& parser, State& state, TensorType& tensor) {
  Parser::UnresolvedOperand operand;
  mlir::Type type;
  if (parseTypedOperand(parser, state, operand, type))
    return failure();
  tensor = llvm::dyn_cast<TensorType>(type);
  return tensor ? success() : parser.emitError(operand.location, "expected a tensor, not a scalar");
}

/// A comma-separated list that starts with an SSA value, or nothing.
ParseResult parseValueList(Parser& parser, llvm::function_ref<ParseResult()> parseOne) {
  return *parser.getCurrentLocation().getPointer() == '%' ? parser.parseCommaSeparatedList(parseOne) : success();
}

/// Regions only nest as program, kernel, map; refusing more here keeps deep text from exhausting the stack.
ParseResult parseBody(Parser& parser, State& state, llvm::ArrayRef<Parser::Argument> arguments) {
  static thread_local int depth = 0;
  if (depth >= 16)
    return parser.emitError(parser.getCurrentLocation(), "regions nest too deeply");
  ++depth;
  ParseResult result = parser.parseRegion(*state.addRegion(), arguments);
  --depth;
  return result;
}

void printBody(Printer& printer, mlir::Region& region) {
  printer << ' ';
  printer.printRegion(region, /*printEntryBlockArgs=*/false);
}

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
    printer << (llvm::isa<UpdateOp>(op) ? " drop" : fmt::format(" constant({})", map.fill));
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

/// `[n, m] (%a, %b = %x : f32 [from 0.0], ...) over (1) [commutative | reverse] { ... }`
ParseResult parseFold(Parser& parser, State& state, bool reduces) {
  mlir::MLIRContext* context = parser.getContext();
  Shape shape;
  Fold fold;
  llvm::SmallVector<Parser::Argument> arguments;
  auto parseInput = [&]() -> ParseResult {
    Parser::Argument earlier, later;
    Parser::UnresolvedOperand input;
    DType dtype{};
    Literal identity;
    if (parser.parseOperand(earlier.ssaName, false) || parser.parseComma() ||
        parser.parseOperand(later.ssaName, false) || parser.parseEqual() || parser.parseOperand(input) ||
        parser.parseColon() || parseDType(parser, dtype) ||
        (reduces && (parser.parseKeyword("from") || identity.parse(parser) ||
                     identity.convert(parser, computeType(dtype), fold.identity.emplace_back()))))
      return failure();
    earlier.type = later.type = scalarType(context, computeType(dtype));
    llvm::append_values(arguments, earlier, later);
    return parser.resolveOperand(input, TensorType::get(context, dtype, shape), state.operands);
  };
  if (parseSizes(parser, shape) || parser.parseCommaSeparatedList(Delimiter::Paren, parseInput) ||
      parser.parseKeyword("over") ||
      parser.parseCommaSeparatedList(Delimiter::Paren, [&] { return parser.parseInteger(fold.axes.emplace_back()); }))
    return failure();
  (reduces ? fold.commutative : fold.reverse) =
      succeeded(parser.parseOptionalKeyword(reduces ? "commutative" : "reverse"));
  for (mlir::Value input : state.operands)
    state.addTypes(TensorType::get(context, dtypeOf(input), reduces ? withoutAxes(shape, fold.axes) : shape));
  state.addAttribute("fold", FoldAttr::get(context, fold));
  return parseBody(parser, state, arguments);
}

void printFold(Printer& printer, mlir::Operation* op) {
  const Fold& fold = *foldOf(op);
  mlir::Region& body = op->getRegion(0);
  printer << ' ' << toString(shapeOf(op->getOperand(0))) << " (";
  for (auto [k, input] : llvm::enumerate(op->getOperands()))
    printer << (k ? ", " : "") << body.getArgument(2 * k) << ", " << body.getArgument(2 * k + 1) << " = " << input
            << " : " << toString(dtypeOf(input))
            << (fold.identity.empty() ? "" : " from " + toString(fold.identity[k]));
  printer << fmt::format(") over ({}){}{}", fmt::join(fold.axes, ", "), fold.commutative ? " commutative" : "",
                         fold.reverse ? " reverse" : "");
  printBody(printer, body);
}

/// `%x: i32[n] below v` or `%alpha: f32 = 0.5`
ParseResult parseProgramArgument(Parser& parser, Parser::Argument& argument, Header::Argument& extra) {
  if (parser.parseOperand(argument.ssaName, /*allowResultNumber=*/false) || parser.parseColon() ||
      parseShortType(parser, argument.type))
    return failure();
  extra.name = argument.ssaName.name.drop_front().str();
  if (succeeded(parser.parseOptionalKeyword("below")))
    return parseSize(parser, extra.below.emplace());
  std::optional<DType> dtype = scalarDType(argument.type);
  if (Literal literal; dtype && succeeded(parser.parseOptionalEqual()))
    return failure(literal.parse(parser) || literal.convert(parser, *dtype, extra.example.emplace()));
  return success();
}

} // namespace

ParseResult ProgramOp::parse(Parser& parser, State& state) {
  Header header;
  mlir::StringAttr name;
  llvm::SmallVector<Parser::Argument> arguments;
  auto parseArgument = [&] {
    return parseProgramArgument(parser, arguments.emplace_back(), header.arguments.emplace_back());
  };
  auto parseExample = [&] {
    llvm::StringRef symbol;
    return failure(parser.parseKeyword(&symbol) || parser.parseEqual() ||
                   parser.parseInteger(header.exampleSizes[symbol.str()]));
  };
  auto parseRequirement = [&] { return parseCondition(parser, header.requirements.emplace_back()); };
  auto parseClause = [&](llvm::StringRef keyword, llvm::function_ref<ParseResult()> parseOne) {
    return succeeded(parser.parseOptionalKeyword(keyword)) &&
           parser.parseCommaSeparatedList(Delimiter::Paren, parseOne);
  };
  if (parser.parseSymbolName(name) || parser.parseCommaSeparatedList(Delimiter::Paren, parseArgument) ||
      parseClause("sizes", parseExample) || parseClause("requires", parseRequirement))
    return failure();
  header.name = name.str();
  state.addAttribute("header", HeaderAttr::get(parser.getContext(), header));
  return parseBody(parser, state, arguments);
}

void ProgramOp::print(Printer& printer) {
  const Header& header = getHeader().getValue();
  printer << ' ';
  printer.printSymbolName(header.name);
  printer << '(';
  llvm::interleaveComma(body().getArguments(), printer, [&](mlir::BlockArgument argument) {
    const Header::Argument& extra = header.arguments[argument.getArgNumber()];
    printer << argument << ": " << shortType(argument.getType());
    if (extra.below)
      printer << " below " << toString(*extra.below);
    if (extra.example)
      printer << " = " << toString(*extra.example);
  });
  printer << ')';
  if (!header.exampleSizes.empty()) {
    printer << " sizes(";
    llvm::interleaveComma(header.exampleSizes, printer,
                          [&](const auto& size) { printer << size.first << " = " << size.second; });
    printer << ')';
  }
  if (!header.requirements.empty())
    printer << fmt::format(" requires({})", fmt::join(header.requirements, ", "));
  printBody(printer, getRegion());
}

void ProgramOp::getAsmBlockArgumentNames(mlir::Region& region, mlir::OpAsmSetValueNameFn setName) {
  for (auto [argument, extra] : llvm::zip(region.getArguments(), getHeader().getValue().arguments))
    setName(argument, extra.name);
}

ParseResult ReturnOp::parse(Parser& parser, State& state) {
  llvm::SmallVector<mlir::Attribute> names;
  auto parseOne = [&]() -> ParseResult {
    Parser::UnresolvedOperand operand;
    mlir::Type type;
    if (parseTypedOperand(parser, state, operand, type))
      return failure();
    bool named = llvm::isAlpha(operand.name[1]) && operand.number == 0;
    std::string name = named ? operand.name.drop_front().str() : fmt::format("out{}", names.size());
    if (succeeded(parser.parseOptionalKeyword("as")) && parser.parseKeywordOrString(&name))
      return failure();
    names.push_back(parser.getBuilder().getStringAttr(name));
    return success();
  };
  if (parseValueList(parser, parseOne))
    return failure();
  state.addAttribute("names", parser.getBuilder().getArrayAttr(names));
  return success();
}

void ReturnOp::print(Printer& printer) {
  for (auto [index, value, name] : llvm::enumerate(getValues(), getNames().getAsValueRange<mlir::StringAttr>())) {
    printer << (index ? ", " : " ") << typed(printer, value) << " as ";
    printer.printKeywordOrString(name);
  }
}

ParseResult AssignOp::parse(Parser& parser, State& state) {
  Parser::UnresolvedOperand target;
  TensorType type;
  if (parser.parseOperand(target) || parser.parseEqual() || parseTensorOperand(parser, state, type) ||
      parser.resolveOperand(target, type, state.operands))
    return failure();
  std::swap(state.operands[0], state.operands[1]);
  return success();
}

void AssignOp::print(Printer& printer) { printer << ' ' << getTarget() << " = " << typed(printer, getValue()); }

ParseResult ConstantOp::parse(Parser& parser, State& state) {
  Literal literal;
  DType dtype{};
  Scalar value;
  if (literal.parse(parser) || parser.parseColon() || parseDType(parser, dtype) ||
      literal.convert(parser, dtype, value))
    return failure();
  state.addAttribute("value", ScalarAttr::get(parser.getContext(), value));
  state.addTypes(scalarType(parser.getContext(), dtype));
  return success();
}

void ConstantOp::print(Printer& printer) { printer << fmt::format(" {} : {}", getValue().getValue(), dtypeOf(*this)); }

ParseResult SizeOp::parse(Parser& parser, State& state) {
  Size size;
  if (parseSize(parser, size))
    return failure();
  state.addAttribute("value", SizeAttr::get(parser.getContext(), size));
  state.addTypes(parser.getBuilder().getI64Type());
  return success();
}

void SizeOp::print(Printer& printer) { printer << ' ' << toString(getValue().getValue()); }

ParseResult MapOp::parse(Parser& parser, State& state) {
  mlir::MLIRContext* context = parser.getContext();
  Shape shape;
  llvm::SmallVector<Parser::Argument> arguments;
  auto parseInput = [&] {
    Parser::UnresolvedOperand input;
    DType dtype{};
    if (parser.parseOperand(arguments.emplace_back().ssaName, /*allowResultNumber=*/false) || parser.parseEqual() ||
        parser.parseOperand(input) || parser.parseColon() || parseDType(parser, dtype))
      return ParseResult(failure());
    arguments.back().type = scalarType(context, computeType(dtype));
    return parser.resolveOperand(input, TensorType::get(context, dtype, shape), state.operands);
  };
  auto parseResult = [&] {
    DType dtype{};
    ParseResult result = parseDType(parser, dtype);
    state.addTypes(TensorType::get(context, dtype, shape));
    return result;
  };
  return failure(parseSizes(parser, shape) || parser.parseCommaSeparatedList(Delimiter::Paren, parseInput) ||
                 parser.parseArrow() || parser.parseCommaSeparatedList(parseResult) ||
                 parseBody(parser, state, arguments));
}

void MapOp::print(Printer& printer) {
  printer << ' ' << toString(shapeOf(getResult(0))) << " (";
  llvm::interleaveComma(llvm::zip(body().getArguments(), getInputs()), printer, [&](auto pair) {
    printer << std::get<0>(pair) << " = " << std::get<1>(pair) << " : " << toString(dtypeOf(std::get<1>(pair)));
  });
  printer << ") -> ";
  llvm::interleaveComma(getResults(), printer, [&](mlir::Value result) { printer << toString(dtypeOf(result)); });
  printBody(printer, getRegion());
}

ParseResult ReduceOp::parse(Parser& parser, State& state) { return parseFold(parser, state, true); }
void ReduceOp::print(Printer& printer) { printFold(printer, *this); }
ParseResult ScanOp::parse(Parser& parser, State& state) { return parseFold(parser, state, false); }
void ScanOp::print(Printer& printer) { printFold(printer, *this); }

ParseResult YieldOp::parse(Parser& parser, State& state) {
  return parseValueList(parser, [&] {
    Parser::UnresolvedOperand operand;
    mlir::Type type;
    return parseTypedOperand(parser, state, operand, type);
  });
}

void YieldOp::print(Printer& printer) {
  for (auto [index, value] : llvm::enumerate(getValues()))
    printer << (index ? ", " : " ") << typed(printer, value);
}

ParseResult IotaOp::parse(Parser& parser, State& state) {
  Shape shape;
  Names names;
  Size value;
  if (parseSizes(parser, shape) || parseAxes(parser, shape.size(), names) || parser.parseArrow() ||
      parseSize(parser, value, names))
    return failure();
  state.addAttribute("value", SizeAttr::get(parser.getContext(), value));
  state.addTypes(TensorType::get(parser.getContext(), DType::I64, shape));
  return success();
}

void IotaOp::print(Printer& printer) {
  AxisNames names({getValue().getValue()}, shapeOf(*this).size(), 0);
  printer << fmt::format(" {} {} -> {}", toString(shapeOf(*this)), names.axes(), names.rename(getValue().getValue()));
}

ParseResult ViewOp::parse(Parser& parser, State& state) { return parseRead(parser, state); }
void ViewOp::print(Printer& printer) { printRead(printer, *this); }
ParseResult GatherOp::parse(Parser& parser, State& state) { return parseRead(parser, state); }
void GatherOp::print(Printer& printer) { printRead(printer, *this); }

ParseResult UpdateOp::parse(Parser& parser, State& state) {
  TensorType base, value;
  if (parseTensorOperand(parser, state, base) || parser.parseComma() || parseTensorOperand(parser, state, value))
    return failure();
  state.addTypes(base);
  return parseIndexing(parser, state, value.getRank(), base.getDtype());
}

void UpdateOp::print(Printer& printer) {
  printer << ' ' << typed(printer, getBase()) << ", " << typed(printer, getValue());
  printIndexing(printer, *this);
}

ParseResult KernelOp::parse(Parser& parser, State& state) {
  mlir::StringAttr label;
  Places places;
  auto parseResult = [&]() -> ParseResult {
    if (parseShortType(parser, state.types.emplace_back()))
      return failure();
    if (failed(parser.parseOptionalKeyword("in")))
      return success();
    for (auto [kind, name] : llvm::enumerate(placeNames))
      if (succeeded(parser.parseOptionalKeyword(name)))
        return parser.parseInteger(places.emplace_back(static_cast<Place::Kind>(kind), 0).index);
    return parser.emitError(parser.getCurrentLocation(), "expected argument, result or scratch");
  };
  if (parser.parseSymbolName(label) || parser.parseArrow() || parser.parseCommaSeparatedList(parseResult))
    return failure();
  state.addAttribute("label", label);
  if (!places.empty())
    state.addAttribute("places", PlacesAttr::get(parser.getContext(), places));
  return parseBody(parser, state, {});
}

void KernelOp::print(Printer& printer) {
  printer << ' ';
  printer.printSymbolName(getLabel());
  printer << " -> ";
  llvm::interleaveComma(getResults(), printer, [&](mlir::OpResult result) {
    printer << shortType(result.getType());
    if (PlacesAttr places = getPlacesAttr()) {
      Place place = places.getValue()[result.getResultNumber()];
      printer << " in " << placeNames[static_cast<int>(place.kind)] << ' ' << place.index;
    }
  });
  printBody(printer, getRegion());
}

} // namespace weft::dialect

// How programs, scalars, maps and kernels are written.

#include "dialects/op_syntax.h"

#include <llvm/ADT/StringExtras.h>

namespace weft::dialect {
namespace {

constexpr std::array<llvm::StringLiteral, 3> placeNames{"argument", "result", "scratch"};

/// A comma-separated list that starts with an SSA value, or nothing.
ParseResult parseValueList(Parser& parser, llvm::function_ref<ParseResult()> parseOne) {
  return *parser.getCurrentLocation().getPointer() == '%' ? parser.parseCommaSeparatedList(parseOne) : success();
}

/// `%x: i32[n] below v`, `%x: i32[m] offsets n` or `%alpha: f32 = 0.5`
ParseResult parseProgramArgument(Parser& parser, Parser::Argument& argument, Header::Argument& extra) {
  if (parser.parseOperand(argument.ssaName, /*allowResultNumber=*/false) || parser.parseColon() ||
      parseShortType(parser, argument.type))
    return failure();
  extra.name = argument.ssaName.name.drop_front().str();
  extra.isOffsets = succeeded(parser.parseOptionalKeyword("offsets"));
  if (extra.isOffsets || succeeded(parser.parseOptionalKeyword("below")))
    return parseSize(parser, extra.below.emplace());
  std::optional<DType> dtype = scalarDType(argument.type);
  if (Literal literal; dtype && succeeded(parser.parseOptionalEqual()))
    return failure(literal.parse(parser) || literal.convert(parser, *dtype, extra.example.emplace()));
  return success();
}

} // namespace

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
      printer << (extra.isOffsets ? " offsets " : " below ") << toString(*extra.below);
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
  for (const auto& [index, value, name] :
       llvm::enumerate(getValues(), getNames().getAsValueRange<mlir::StringAttr>())) {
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

ParseResult CountOp::parse(Parser& parser, State& state) {
  llvm::StringRef symbol;
  TensorType type;
  Size bound;
  if (parser.parseKeyword(&symbol) || parser.parseEqual() || parseTensorOperand(parser, state, type) ||
      parser.parseKeyword("upto") || parseSize(parser, bound))
    return failure();
  state.addAttribute("symbol", parser.getBuilder().getStringAttr(symbol));
  state.addAttribute("value", SizeAttr::get(parser.getContext(), bound));
  return success();
}

void CountOp::print(Printer& printer) {
  printer << ' ' << getSymbol() << " = " << typed(printer, getTotal()) << " upto " << toString(getValue().getValue());
}

ParseResult CheckOp::parse(Parser& parser, State& state) {
  TensorType source, condition;
  std::string message;
  if (parseTensorOperand(parser, state, source) || parser.parseComma() ||
      parseTensorOperand(parser, state, condition) || parser.parseString(&message))
    return failure();
  state.addAttribute("message", parser.getBuilder().getStringAttr(message));
  state.addTypes(source);
  return success();
}

void CheckOp::print(Printer& printer) {
  printer << ' ' << typed(printer, getSource()) << ", " << typed(printer, getCondition()) << ' ';
  printer.printString(getMessage());
}

ParseResult EmptyOp::parse(Parser& parser, State& state) { return parseShortType(parser, state.types.emplace_back()); }
void EmptyOp::print(Printer& printer) { printer << ' ' << shortType(getType()); }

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

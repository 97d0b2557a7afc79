#include "dialects/syntax.h"

#include <cmath>

namespace weft::dialect {
namespace {

/// sum := product (('+' | '-') product)*,  product := unary (('*' | 'floordiv' | 'mod') unary)*
class SizeParser {
public:
  SizeParser(mlir::AsmParser& parser, const Names& names) : parser_(parser), names_(names) {}

  mlir::ParseResult sum(Size& size) {
    if (product(size))
      return mlir::failure();
    while (true) {
      int sign = succeeded(parser_.parseOptionalPlus()) ? 1 : 0;
      if (!sign && succeeded(parser_.parseOptionalMinus()))
        sign = -1;
      if (!sign)
        return mlir::success();
      Size term;
      if (product(term) || limit((size = size + term * sign).weight()))
        return mlir::failure();
    }
  }

private:
  static constexpr std::size_t maxWeight = 4096, maxDepth = 64;

  mlir::ParseResult limit(std::size_t weight) {
    if (weight > maxWeight)
      return parser_.emitError(parser_.getCurrentLocation()) << "a size expression has over " << maxWeight << " terms";
    return mlir::success();
  }

  mlir::ParseResult product(Size& size) {
    if (unary(size))
      return mlir::failure();
    llvm::StringRef word;
    for (bool times = false; (times = succeeded(parser_.parseOptionalStar())) ||
                             succeeded(parser_.parseOptionalKeyword(&word, {"floordiv", "mod"}));) {
      Size right;
      if (unary(right) || (times && limit(size.weight() * right.terms().size())))
        return mlir::failure();
      size = times ? size * right : Size::apply(word == "mod" ? Size::Kind::Mod : Size::Kind::FloorDiv, size, right);
      if (limit(size.weight()))
        return mlir::failure();
    }
    return mlir::success();
  }

  mlir::ParseResult unary(Size& size) {
    if (++depth_ > maxDepth)
      return parser_.emitError(parser_.getCurrentLocation()) << "a size expression nests over " << maxDepth << " deep";
    bool negative = succeeded(parser_.parseOptionalMinus());
    if (primary(size, negative))
      return mlir::failure();
    size = negative ? -size : size;
    --depth_;
    return mlir::success();
  }

  mlir::ParseResult primary(Size& size, bool negative) {
    llvm::SMLoc location = parser_.getCurrentLocation();
    if (succeeded(parser_.parseOptionalLParen()))
      return mlir::failure(sum(size) || parser_.parseRParen());
    llvm::StringRef name;
    if (failed(parser_.parseOptionalKeyword(&name))) {
      llvm::APInt number;
      mlir::OptionalParseResult parsed = parser_.parseOptionalInteger(number);
      if (!parsed.has_value() || failed(*parsed))
        return parser_.emitError(location, "expected a size: a number, a name or an expression in parentheses");
      if (number.getSignificantBits() > 64 && !(negative && number == std::uint64_t{1} << 63))
        return parser_.emitError(location, "this number does not fit in 64 bits");
      size = number.sextOrTrunc(64).getSExtValue();
      return mlir::success();
    }
    if ((name == "min" || name == "max") && succeeded(parser_.parseOptionalLParen())) {
      Size right;
      if (sum(size) || parser_.parseComma() || sum(right) || parser_.parseRParen())
        return mlir::failure();
      size = name == "min" ? min(size, right) : max(size, right);
      return mlir::success();
    }
    auto found = names_.find(std::string_view(name));
    size = found == names_.end() ? Size::symbol(name.str()) : found->second;
    return mlir::success();
  }

  mlir::AsmParser& parser_;
  const Names& names_;
  std::size_t depth_ = 0;
};

} // namespace

mlir::ParseResult parseDType(mlir::AsmParser& parser, DType& dtype) {
  llvm::SMLoc location = parser.getCurrentLocation();
  llvm::StringRef name;
  std::optional<DType> found = succeeded(parser.parseOptionalKeyword(&name)) ? weft::parseDType(name) : std::nullopt;
  if (!found) {
    mlir::InFlightDiagnostic error = parser.emitError(location, "expected a dtype, one of");
    for (const DTypeInfo& row : dtypeTable)
      error << " " << row.name;
    return error;
  }
  dtype = *found;
  return mlir::success();
}

mlir::ParseResult parseSize(mlir::AsmParser& parser, Size& size, const Names& names) {
  return SizeParser(parser, names).sum(size);
}

mlir::ParseResult parseCondition(mlir::AsmParser& parser, Condition& condition, const Names& names) {
  Size left, right;
  if (parseSize(parser, left, names))
    return mlir::failure();
  llvm::SMLoc location = parser.getCurrentLocation();
  bool greater = succeeded(parser.parseOptionalGreater()), less = !greater && succeeded(parser.parseOptionalLess());
  bool orEqual = succeeded(parser.parseOptionalEqual());
  bool equal = !greater && !less && orEqual && succeeded(parser.parseOptionalEqual());
  bool differs = less && !orEqual && succeeded(parser.parseOptionalGreater());
  if (!greater && !less && !equal)
    return parser.emitError(location, "expected one of >= > <= < == <>");
  if (parseSize(parser, right, names))
    return mlir::failure();
  if (equal || differs)
    condition = equal ? same(left, right) : same(left, right).negated();
  else
    condition = {(greater ? left - right : right - left) - (orEqual ? 0 : 1)};
  return mlir::success();
}

mlir::ParseResult parseSizes(mlir::AsmParser& parser, Shape& sizes, const Names& names,
                             mlir::AsmParser::Delimiter delimiter) {
  llvm::SMLoc location = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(delimiter, [&] { return parseSize(parser, sizes.emplace_back(), names); }))
    return mlir::failure();
  if (sizes.size() > maxRank)
    return parser.emitError(location) << "rank " << sizes.size() << " is above the limit of " << maxRank;
  return mlir::success();
}

mlir::ParseResult parseShortType(mlir::AsmParser& parser, mlir::Type& type) {
  DType dtype{};
  if (parseDType(parser, dtype))
    return mlir::failure();
  type = scalarType(parser.getContext(), dtype);
  if (*parser.getCurrentLocation().getPointer() != '[')
    return mlir::success();
  Shape shape;
  if (parseSizes(parser, shape))
    return mlir::failure();
  type = TensorType::get(parser.getContext(), dtype, shape);
  return mlir::success();
}

std::string shortType(mlir::Type type) {
  if (auto tensor = llvm::dyn_cast<TensorType>(type))
    return fmt::format("{}{}", tensor.getDtype(), toString(tensor.getShape()));
  std::optional<DType> dtype = scalarDType(type);
  return dtype ? std::string(toString(*dtype)) : "a foreign type";
}

mlir::Type TensorType::parse(mlir::AsmParser& parser) {
  DType dtype{};
  Shape shape;
  if (parser.parseLess() || parseDType(parser, dtype) || parseSizes(parser, shape) || parser.parseGreater())
    return {};
  return get(parser.getContext(), dtype, shape);
}

void TensorType::print(mlir::AsmPrinter& printer) const { printer << '<' << shortType(*this) << '>'; }

mlir::ParseResult Literal::parsePart(mlir::AsmParser& parser, Part& part) {
  bool negative = succeeded(parser.parseOptionalMinus());
  llvm::SMLoc location = parser.getCurrentLocation();
  llvm::StringRef word;
  if (succeeded(parser.parseOptionalKeyword(&word, {"inf", "nan"}))) {
    part.value = std::copysign(word == "inf" ? HUGE_VAL : NAN, negative ? -1.0 : 1.0);
    return mlir::success();
  }
  part.isBits = succeeded(parser.parseOptionalKeyword("bits"));
  if (part.isBits && parser.parseLParen())
    return mlir::failure();
  llvm::APInt number;
  if (mlir::OptionalParseResult parsed = parser.parseOptionalInteger(number); parsed.has_value()) {
    if (failed(*parsed) || number.getActiveBits() > 64 || (negative && number.ugt(std::uint64_t{1} << 63)))
      return parser.emitError(location, "this number does not fit in 64 bits");
    std::uint64_t magnitude = number.getZExtValue();
    part.value = negative ? Scalar::fromBits(DType::I64, -magnitude) : Scalar(magnitude);
    return mlir::failure(part.isBits && parser.parseRParen());
  }
  double real = 0;
  if (parser.parseFloat(real))
    return mlir::failure();
  part.value = negative ? -real : real;
  return mlir::success();
}

mlir::ParseResult Literal::parse(mlir::AsmParser& parser) {
  location_ = parser.getCurrentLocation();
  if (failed(parser.parseOptionalLParen()))
    return parsePart(parser, parts_.emplace_back());
  parts_.resize(2);
  return mlir::failure(parsePart(parser, parts_[0]) || parser.parseComma() || parsePart(parser, parts_[1]) ||
                       parser.parseRParen());
}

mlir::ParseResult Literal::convert(mlir::AsmParser& parser, DType dtype, Scalar& value) const {
  auto part = [&](std::size_t index) {
    const Part& typed = index < parts_.size() ? parts_[index] : Part{};
    return typed.isBits ? Scalar::fromBits(realType(dtype), typed.value.bits()) : typed.value.cast(realType(dtype));
  };
  value = dtype == DType::C64 ? Scalar::fromBits(dtype, part(0).bits() | part(1).bits() << 32)
                              : Scalar::fromBits(dtype, part(0).bits(), part(1).bits());
  const Scalar& typed = parts_[0].value;
  bool exact = value.cast(typed.dtype()) == typed && (value.real() < 0) == (typed.real() < 0);
  if (!isComplex(dtype) && (parts_.size() > 1 || !(isFloat(dtype) || parts_[0].isBits || exact)))
    return parser.emitError(location_) << "this is not a value of " << toString(dtype);
  return mlir::success();
}

mlir::ParseResult parseAxes(mlir::AsmParser& parser, std::size_t rank, Names& names) {
  llvm::SMLoc location = parser.getCurrentLocation();
  int count = 0;
  auto parseName = [&]() -> mlir::ParseResult {
    llvm::StringRef name;
    if (parser.parseKeyword(&name))
      return mlir::failure();
    if (!names.emplace(name.str(), IndexMap::axis(count++)).second)
      return parser.emitError(location) << "the name " << name << " is used twice";
    return mlir::success();
  };
  if (parser.parseCommaSeparatedList(mlir::AsmParser::Delimiter::Paren, parseName))
    return mlir::failure();
  if (std::cmp_not_equal(count, rank))
    return parser.emitError(location) << "expected " << rank << " axis names but got " << count;
  return mlir::success();
}

AxisNames::AxisNames(const Shape& expressions, std::size_t rank, std::size_t operands) {
  auto unused = [&](std::string name) {
    while (llvm::any_of(expressions, [&](const Size& size) { return size.uses(name); }))
      name += '_';
    return name;
  };
  Shape position, values;
  for (std::size_t k = 0; k < rank; ++k)
    position.push_back(
        Size::symbol(axes_.emplace_back(unused(k < 4 ? std::string(1, "ijkl"[k]) : fmt::format("i{}", k)))));
  for (std::size_t k = 0; k < operands; ++k)
    values.push_back(Size::symbol(operands_.emplace_back(unused(fmt::format("t{}", k)))));
  names_ = IndexMap::at(position, values);
}

std::string AxisNames::axes() const { return fmt::format("({})", fmt::join(axes_, ", ")); }

} // namespace weft::dialect

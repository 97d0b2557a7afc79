#pragma once

// The pieces of text that ops share: dtypes, sizes, types, literals and index maps.

#include "dialects/dialect.h"
#include "ir/fail.h"

namespace weft::dialect {

/// The names that stand for something other than a size symbol of that name, such as an index map's axes.
using Names = Size::Substitution;

mlir::ParseResult parseDType(mlir::AsmParser& parser, DType& dtype);
mlir::ParseResult parseSize(mlir::AsmParser& parser, Size& size, const Names& names = {});
mlir::ParseResult parseCondition(mlir::AsmParser& parser, Condition& condition, const Names& names = {});
/// `[n, 4]`, or a list in other brackets.
mlir::ParseResult parseSizes(mlir::AsmParser& parser, Shape& sizes, const Names& names = {},
                             mlir::AsmParser::Delimiter delimiter = mlir::AsmParser::Delimiter::Square);

/// `f32` or `f32[n, 4]`.
mlir::ParseResult parseShortType(mlir::AsmParser& parser, mlir::Type& type);
std::string shortType(mlir::Type type);

/// A number as it was typed. Its dtype may come later in the text.
class Literal {
public:
  mlir::ParseResult parse(mlir::AsmParser& parser);
  mlir::ParseResult convert(mlir::AsmParser& parser, DType dtype, Scalar& value) const;

private:
  struct Part {
    Scalar value;
    bool isBits = false;
  };
  static mlir::ParseResult parsePart(mlir::AsmParser& parser, Part& part);

  llvm::SmallVector<Part, 2> parts_;
  llvm::SMLoc location_;
};

/// `(i, j)`: binds each name to the next axis.
mlir::ParseResult parseAxes(mlir::AsmParser& parser, std::size_t rank, Names& names);

/// Picks names for the axes and index operands of some expressions, avoiding the symbols that they use.
class AxisNames {
public:
  AxisNames(const Shape& expressions, std::size_t rank, std::size_t operands);
  std::string axes() const;
  const std::string& operand(std::size_t k) const { return operands_[k]; }
  Size rename(const Size& size) const { return size.substitute(names_); }

private:
  std::vector<std::string> axes_, operands_;
  Names names_;
};

/// Reports a verifier failure that starts with the op's name.
template <class... Args>
mlir::LogicalResult reject(mlir::Operation* op, fmt::format_string<Args...> format, Args&&... args) {
  return mlir::emitError(op->getLoc()) << op->getName().stripDialect() << " "
                                       << fmt::format(format, std::forward<Args>(args)...);
}

} // namespace weft::dialect

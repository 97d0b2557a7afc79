// Prints sizes in the syntax that programs use.

#include <weft/size.h>

#include "ir/fail.h"

namespace weft {
namespace {

bool isInfix(const Size::AtomRef& atom) {
  return atom && (atom->kind == Size::Kind::FloorDiv || atom->kind == Size::Kind::Mod);
}

std::string operandText(const Size& size) {
  bool bare = size.isConstant() || (size.asAtom() && !isInfix(size.asAtom()));
  return bare ? toString(size) : fmt::format("({})", size);
}

std::string atomText(const Size::Atom& atom) {
  switch (atom.kind) {
  case Size::Kind::Symbol: return atom.name;
  case Size::Kind::FloorDiv: return operandText(atom.left) + " floordiv " + operandText(atom.right);
  case Size::Kind::Mod: return operandText(atom.left) + " mod " + operandText(atom.right);
  default: return fmt::format("{}({}, {})", atom.kind == Size::Kind::Min ? "min" : "max", atom.left, atom.right);
  }
}

void appendTerm(std::string& text, const Size::Term& term) {
  bool negative = term.coefficient < 0, leadingMinus = negative && text.empty();
  if (!text.empty())
    text += negative ? " - " : " + ";
  std::uint64_t magnitude = negative ? -static_cast<std::uint64_t>(term.coefficient) : term.coefficient;
  std::vector<std::string> parts;
  if (magnitude != 1 || term.factors.empty())
    parts.push_back(std::to_string(magnitude));
  bool alone = parts.size() + term.factors.size() == 1 && !leadingMinus;
  for (const Size::AtomRef& atom : term.factors)
    parts.push_back(isInfix(atom) && !alone ? "(" + atomText(*atom) + ")" : atomText(*atom));
  text += fmt::format("{}{}", leadingMinus ? "-" : "", fmt::join(parts, " * "));
}

/// The terms of one sign, as a sum of positive terms.
Size side(const Size& size, int sign) {
  Size sum = (size.constant() < 0) == (sign < 0) ? size.constant() : 0;
  for (const Size::Term& term : size.terms())
    if ((term.coefficient < 0) == (sign < 0))
      sum = sum + Size(term);
  return sum * sign;
}

} // namespace

std::string toString(const Size& size) {
  std::string text;
  for (bool negative : {false, true})
    for (const Size::Term& term : size.terms())
      if ((term.coefficient < 0) == negative)
        appendTerm(text, term);
  if (size.constant() != 0 || text.empty())
    appendTerm(text, {size.constant(), {}});
  return text;
}

std::string toString(const Shape& shape) {
  std::string text;
  for (const Size& size : shape)
    text += (text.empty() ? "" : ", ") + toString(size);
  return "[" + text + "]";
}

std::string toString(const SizeRange& range) {
  return std::to_string(range.low) + (range.low == range.high ? "" : ".." + std::to_string(range.high));
}

std::string toString(const Condition& condition) {
  static constexpr std::array relations{">=", "==", "<>"};
  return fmt::format("{} {} {}", side(condition.value, 1), relations[static_cast<int>(condition.test)],
                     side(condition.value, -1));
}

} // namespace weft

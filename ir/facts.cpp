#include "ir/facts.h"

#include <weft/index_map.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace weft {

using Kind = Size::Kind;
using AtomRef = Size::AtomRef;

namespace {

double magnitude(const Size& size) {
  double total = std::abs(static_cast<double>(size.constant()));
  for (const Size::Term& term : size.terms())
    total += std::abs(static_cast<double>(term.coefficient));
  return total;
}

} // namespace

void Facts::setMinimum(const std::string& hostSymbol, std::int64_t minimum) { minima_[hostSymbol] = minimum; }

void Facts::addVariable(const std::string& name, std::optional<Range> range) { variables_[name] = std::move(range); }

Facts Facts::over(const Shape& shape) const {
  Facts facts = *this;
  for (int k = 0; k < std::ssize(shape); ++k)
    facts.addVariable(toString(IndexMap::axis(k)), Range{0, shape[k] - 1});
  return facts;
}

bool Facts::varies(const Size& size) const {
  return size.anySymbol([&](const std::string& name) { return variables_.contains(name); });
}

bool Facts::nonNegative(const Size& size) const {
  int fuel = 200;
  return prove(size, fuel);
}

bool Facts::proves(const Condition& condition) const {
  const Size& value = condition.value;
  switch (condition.test) {
  case Condition::Test::NonNegative: return nonNegative(value);
  case Condition::Test::Zero: return simplify(value) == 0;
  default: return nonNegative(value - 1) || nonNegative(-value - 1);
  }
}

// Replaces one atom at a time by its worst case. Variables go before host symbols and compound atoms before their
// operands, so that whatever a bound brings in can still cancel.
bool Facts::prove(const Size& size, int& fuel) const {
  if (size.isConstant())
    return size.constant() >= 0;
  if (--fuel < 0)
    return false;
  AtomRef chosen;
  std::pair<bool, std::size_t> best;
  for (const Size::Term& term : size.terms())
    for (const AtomRef& atom : term.factors) {
      std::pair rank(varies(Size(atom)), atom->weight + (atom->kind == Kind::Symbol ? 0 : 1));
      if (!chosen || rank > best)
        std::tie(chosen, best) = std::pair(atom, rank);
    }
  auto [coefficient, rest] = size.split(Size(chosen));
  return proveWith(chosen, coefficient, rest, fuel);
}

bool Facts::proveWith(const AtomRef& atom, const Size& coefficient, const Size& rest, int& fuel) const {
  bool rising = prove(coefficient, fuel);
  if (!rising && !prove(-coefficient, fuel))
    return false;
  // Coefficients wrap, and a proof about a wrapped one would be false.
  auto holdsScaled = [&](const Size& value, const Size& scale) {
    return magnitude(coefficient) * magnitude(value) + magnitude(scale) * (magnitude(rest) + 1) < 0x1p62 &&
           prove(coefficient * value + scale * rest + scale - 1, fuel);
  };
  auto holdsAt = [&](const Size& value) { return holdsScaled(value, 1); };
  const Size &a = atom->left, &b = atom->right;
  switch (atom->kind) {
  case Kind::Symbol: {
    if (auto found = variables_.find(atom->name); found != variables_.end()) {
      const auto& bounds = found->second;
      return bounds && holdsAt(rising ? bounds->low : bounds->high);
    }
    auto found = minima_.find(atom->name);
    return rising && found != minima_.end() && holdsAt(found->second);
  }
  case Kind::Min:
  case Kind::Max: return (atom->kind == Kind::Min) == rising ? holdsAt(a) && holdsAt(b) : holdsAt(a) || holdsAt(b);
  case Kind::Mod: return prove(b - 1, fuel) && (rising ? holdsAt(0) : holdsAt(b - 1) || (prove(a, fuel) && holdsAt(a)));
  case Kind::FloorDiv:
    // b * (a floordiv b) lies in [a - b + 1, a], and a multiple of b above -b is not negative.
    if (rising && prove(a, fuel) && prove(b, fuel) && holdsAt(0))
      return true;
    return prove(b - 1, fuel) && holdsScaled(rising ? a - b + 1 : a, b);
  }
  return false;
}

Size Facts::simplify(const Size& size) const {
  auto compound = [](const Size::Term& term) {
    return std::ranges::any_of(term.factors, [](const AtomRef& atom) { return atom->kind != Kind::Symbol; });
  };
  if (std::ranges::none_of(size.terms(), compound))
    return size;
  return size.mapAtoms([&](const AtomRef& atom) {
    if (atom->kind == Kind::Symbol)
      return Size(atom);
    Size a = simplify(atom->left), b = simplify(atom->right);
    if (atom->kind == Kind::FloorDiv || atom->kind == Kind::Mod)
      return simplifyDivision(atom->kind, cancelRemainders(a), b);
    if (nonNegative(a - b))
      return atom->kind == Kind::Max ? a : b;
    if (nonNegative(b - a))
      return atom->kind == Kind::Max ? b : a;
    return Size::apply(atom->kind, a, b);
  });
}

Size Facts::simplifyDivision(Kind kind, const Size& a, const Size& b) const {
  bool quotient = kind == Kind::FloorDiv;
  if (!nonNegative(b))
    return Size::apply(kind, a, b);
  auto [whole, rest] = a.divide(b);
  if (nonNegative(rest) && nonNegative(b - 1 - rest))
    return quotient ? whole : rest;
  std::int64_t factor = std::gcd(std::gcd(b.commonFactor(), b.constant()), rest.commonFactor());
  if (factor > 1 && !b.isConstant()) {
    auto [scaled, low] = rest.divide(factor);
    Size inner = simplifyDivision(kind, scaled, b.divide(factor).first);
    // What is left of dividing by zero is zero, low part and all.
    if (quotient || low == 0 || nonNegative(b - 1))
      return quotient ? whole + inner : inner * factor + low;
  }
  AtomRef inner = rest.asAtom();
  if (quotient && inner && inner->kind == Kind::FloorDiv)
    return whole + floorDiv(inner->left, inner->right * b);
  return Size::apply(kind, a, b);
}

Facts::Range Facts::multiply(const Range& a, const Range& b) const {
  if (nonNegative(a.low) && nonNegative(b.low))
    return {a.low * b.low, a.high * b.high};
  if (nonNegative(-a.high) && nonNegative(b.low))
    return {a.low * b.high, a.high * b.low};
  Size p = a.low * b.low, q = a.low * b.high, r = a.high * b.low, s = a.high * b.high;
  return {min(min(p, q), min(r, s)), max(max(p, q), max(r, s))};
}

std::optional<Facts::Range> Facts::atomRange(const AtomRef& atom) const {
  if (atom->kind == Kind::Symbol)
    return variables_.find(atom->name)->second;
  std::optional<Range> a = range(atom->left), b = range(atom->right);
  if (!b)
    return std::nullopt;
  bool positive = nonNegative(b->low);
  if (atom->kind == Kind::Mod)
    return Range{positive ? 0 : min(b->low, 0), positive ? max(b->high - 1, 0) : max(b->high, 0)};
  if (!a)
    return std::nullopt;
  if (atom->kind != Kind::FloorDiv)
    return Range{Size::apply(atom->kind, a->low, b->low), Size::apply(atom->kind, a->high, b->high)};
  if (b->low != b->high)
    return Range{min(a->low, -a->high), max(a->high, -a->low)};
  Size p = floorDiv(a->low, b->low), q = floorDiv(a->high, b->low);
  return positive ? Range{p, q} : Range{min(p, q), max(p, q)};
}

std::optional<Facts::Range> Facts::range(const Size& size) const {
  // Terms with the same variable part are bounded together, which keeps `i * (n - 2)` exact.
  std::map<Size, Size, Size::Order> coefficients;
  for (const Size::Term& term : size.terms()) {
    Size::Term variable{1, {}}, host{term.coefficient, {}};
    for (const AtomRef& atom : term.factors)
      (varies(Size(atom)) ? variable : host).factors.push_back(atom);
    Size& coefficient = coefficients[Size(variable)];
    coefficient = coefficient + Size(host);
  }
  Range total{size.constant(), size.constant()};
  for (const auto& [variable, coefficient] : coefficients) {
    Range part{coefficient, coefficient};
    for (const Size::Term& term : variable.terms())
      for (const AtomRef& atom : term.factors) {
        std::optional<Range> factor = atomRange(atom);
        if (!factor)
          return std::nullopt;
        part = multiply(part, *factor);
      }
    total = {total.low + part.low, total.high + part.high};
  }
  return total;
}

Size cancelRemainders(const Size& size) {
  bool any = false;
  for (const Size::Term& term : size.terms())
    for (const AtomRef& atom : term.factors)
      any |= atom->kind == Kind::Mod;
  if (!any || size.terms().size() < 2)
    return size;
  Size expanded = size.mapAtoms([](const AtomRef& atom) {
    bool expand = atom->kind == Kind::Mod;
    return expand ? atom->left - atom->right * floorDiv(atom->left, atom->right) : Size(atom);
  });
  return expanded.weight() < size.weight() ? expanded : size;
}

bool isLinear(const Size& size, const Facts& facts) {
  for (const Size::Term& term : size.terms()) {
    int degree = 0;
    for (const AtomRef& atom : term.factors)
      if (facts.varies(Size(atom)))
        degree += atom->kind == Kind::Symbol ? 1 : 2;
    if (degree > 1)
      return false;
  }
  return true;
}

} // namespace weft

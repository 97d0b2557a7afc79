#include <weft/size.h>

#include "ir/fail.h"
#include "ir/formulas.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace weft {
namespace {

using Term = Size::Term;
using AtomRef = Size::AtomRef;

// Coefficients wrap: MLIR's parser calls in here, and nothing may be thrown through it.
std::int64_t plus(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a + b); }
std::int64_t times(std::uint64_t a, std::uint64_t b) { return static_cast<std::int64_t>(a * b); }

std::size_t mix(std::size_t seed, std::size_t value) { return (seed ^ value ^ (seed >> 29)) * 0x9e3779b97f4a7c15U + 1; }

std::strong_ordering compareAtoms(const AtomRef& a, const AtomRef& b) {
  if (a == b)
    return std::strong_ordering::equal;
  if (a->kind != b->kind)
    return a->kind <=> b->kind;
  if (a->kind == Size::Kind::Symbol)
    return a->name <=> b->name;
  auto order = Size::compare(a->left, b->left);
  return order != 0 ? order : Size::compare(a->right, b->right);
}

bool atomBefore(const AtomRef& a, const AtomRef& b) { return compareAtoms(a, b) < 0; }

/// Higher degrees come first, so a polynomial's first term leads it in division.
std::strong_ordering compareFactors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size())
    return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                                                compareAtoms);
}

Size makeAtom(Size::Kind kind, const Size& left, const Size& right) {
  std::size_t hash = mix(mix(static_cast<std::size_t>(kind), left.hash()), right.hash());
  return Size(std::make_shared<Size::Atom>(kind, "", left, right, hash, 1 + left.weight() + right.weight()));
}

/// The factor that a division of `a` by the positive constant `b` can shed.
std::int64_t sharedFactor(const Size& a, const Size& b) {
  return b.isConstant() && b.constant() > 0 ? std::gcd(a.commonFactor(), b.constant()) : 1;
}

Size extreme(Size::Kind kind, const Size& a, const Size& b) {
  if (a.withoutConstant() == b.withoutConstant())
    return (a.constant() < b.constant()) == (kind == Size::Kind::Min) ? a : b;
  return Size::compare(a, b) > 0 ? makeAtom(kind, a, b) : makeAtom(kind, b, a);
}

} // namespace

Size::Size(Term term) : Size(std::vector{std::move(term)}, 0) {}

Size::Size(std::vector<Term> terms, std::int64_t constant) : constant_(constant) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compareFactors(a, b) < 0; });
  for (auto term = terms.begin(); term != terms.end(); ++term)
    if (term->factors.empty())
      constant_ = plus(constant_, std::exchange(term->coefficient, 0));
    else if (auto next = term + 1; next != terms.end() && compareFactors(*term, *next) == 0)
      next->coefficient = plus(next->coefficient, std::exchange(term->coefficient, 0));
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (!terms.empty())
    terms_ = std::make_shared<std::vector<Term>>(std::move(terms));
}

Size Size::symbol(std::string name) {
  std::size_t hash = std::hash<std::string>()(name);
  return Size(std::make_shared<Atom>(Kind::Symbol, std::move(name), Size(), Size(), hash, 1));
}

Size Size::apply(Kind kind, const Size& left, const Size& right) {
  if (kind == Kind::Min || kind == Kind::Max)
    return extreme(kind, left, right);
  return kind == Kind::FloorDiv ? floorDiv(left, right) : mod(left, right);
}

Size Size::withoutConstant() const {
  Size result = *this;
  result.constant_ = 0;
  return result;
}

AtomRef Size::asAtom() const {
  bool single = constant_ == 0 && terms().size() == 1 && terms()[0].coefficient == 1 && terms()[0].factors.size() == 1;
  return single ? terms()[0].factors[0] : nullptr;
}

std::optional<std::string> Size::asSymbol() const {
  AtomRef atom = asAtom();
  return atom && atom->kind == Kind::Symbol ? std::optional(atom->name) : std::nullopt;
}

std::int64_t Size::commonFactor() const {
  std::int64_t factor = 0;
  for (const Term& term : terms())
    factor = term.coefficient == INT64_MIN ? 1 : std::gcd(factor, term.coefficient);
  return factor;
}

namespace {

/// The terms of `a` that are multiples of `unit`, each divided by it.
Size multiplesOf(const Size& a, const Term& unit) {
  Size quotient;
  for (const Term& term : a.terms()) {
    if (floorRemainder(term.coefficient, unit.coefficient) != 0 ||
        !std::ranges::includes(term.factors, unit.factors, atomBefore))
      continue;
    Term rest{floorDivide(term.coefficient, unit.coefficient), {}};
    std::ranges::set_difference(term.factors, unit.factors, std::back_inserter(rest.factors), atomBefore);
    quotient = quotient + Size(std::move(rest));
  }
  return quotient;
}

} // namespace

std::pair<Size, Size> Size::split(const Size& atom) const {
  Size coefficient = multiplesOf(*this, atom.terms()[0]);
  return {coefficient, *this - coefficient * atom};
}

std::pair<Size, Size> Size::divide(const Size& divisor) const {
  if (divisor == 0)
    return {0, *this};
  Size quotient = divisor.isConstant()
                      ? multiplesOf(*this, {divisor.constant(), {}}) + floorDivide(constant_, divisor.constant())
                      : multiplesOf(*this, divisor.terms()[0]);
  Size rest = *this - quotient * divisor;
  if (!divisor.isConstant() && rest.terms().size() >= terms().size())
    return {0, *this};
  return {quotient, rest};
}

bool Size::anySymbol(const std::function<bool(const std::string&)>& test) const {
  for (const Term& term : terms())
    for (const AtomRef& atom : term.factors)
      if (atom->kind == Kind::Symbol ? test(atom->name) : atom->left.anySymbol(test) || atom->right.anySymbol(test))
        return true;
  return false;
}

bool Size::uses(std::string_view symbol) const {
  return anySymbol([&](const std::string& name) { return name == symbol; });
}

void Size::forEachAtom(const std::function<void(const AtomRef&)>& visit) const {
  for (const Term& term : terms())
    for (const AtomRef& atom : term.factors) {
      atom->left.forEachAtom(visit);
      atom->right.forEachAtom(visit);
      visit(atom);
    }
}

Size Size::mapAtoms(const std::function<Size(const AtomRef&)>& replace) const {
  std::vector<Term> sum;
  sum.reserve(2 * terms().size());
  std::int64_t constant = constant_;
  for (const Term& term : terms()) {
    Size value = 1;
    for (const AtomRef& atom : term.factors)
      value = value * replace(atom);
    constant = plus(constant, times(value.constant_, term.coefficient));
    for (const Term& part : value.terms())
      sum.push_back({times(part.coefficient, term.coefficient), part.factors});
  }
  return {std::move(sum), constant};
}

Size Size::substitute(const Substitution& values) const {
  if (!anySymbol([&](const std::string& name) { return values.contains(name); }))
    return *this;
  return mapAtoms([&](const AtomRef& atom) {
    if (atom->kind != Kind::Symbol)
      return apply(atom->kind, atom->left.substitute(values), atom->right.substitute(values));
    auto found = values.find(atom->name);
    return found == values.end() ? Size(atom) : found->second;
  });
}

std::size_t Size::weight() const {
  std::size_t total = 0;
  for (const Term& term : terms())
    for (const AtomRef& atom : term.factors)
      total += atom->weight;
  return total;
}

std::size_t Size::hash() const {
  std::size_t hash = constant_;
  for (const Term& term : terms()) {
    hash = mix(hash, term.coefficient);
    for (const AtomRef& atom : term.factors)
      hash = mix(hash, atom->hash);
  }
  return hash;
}

std::strong_ordering Size::compare(const Size& a, const Size& b) {
  auto order = std::strong_ordering::equal;
  if (a.terms_ != b.terms_)
    order = std::lexicographical_compare_three_way(a.terms().begin(), a.terms().end(), b.terms().begin(),
                                                   b.terms().end(), [](const Term& x, const Term& y) {
                                                     auto factors = compareFactors(x, y);
                                                     return factors != 0 ? factors : x.coefficient <=> y.coefficient;
                                                   });
  return order != 0 ? order : a.constant_ <=> b.constant_;
}

Size operator+(const Size& a, const Size& b) {
  if (a.isConstant() || b.isConstant()) {
    Size result = a.isConstant() ? b : a;
    result.constant_ = plus(a.constant_, b.constant_);
    return result;
  }
  std::vector<Term> terms;
  terms.reserve(a.terms_->size() + b.terms_->size());
  terms.assign(a.terms_->begin(), a.terms_->end());
  terms.insert(terms.end(), b.terms_->begin(), b.terms_->end());
  return {std::move(terms), plus(a.constant_, b.constant_)};
}

Size operator*(const Size& a, const Size& b) {
  if (a == 1 || b == 1)
    return a == 1 ? b : a;
  std::vector<Term> terms;
  terms.reserve((a.terms().size() + 1) * (b.terms().size() + 1) - 1);
  for (auto [x, y] : {std::pair(&a, &b), std::pair(&b, &a)})
    if (y->constant_ != 0)
      for (const Term& term : x->terms())
        terms.push_back({times(term.coefficient, y->constant_), term.factors});
  for (const Term& x : a.terms())
    for (const Term& y : b.terms()) {
      Term& term = terms.emplace_back(times(x.coefficient, y.coefficient));
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), atomBefore);
    }
  return {std::move(terms), times(a.constant_, b.constant_)};
}

Size floorDiv(const Size& a, const Size& b) {
  if (b == 0)
    return 0;
  auto [quotient, rest] = a.divide(b);
  if (rest == 0 || (rest.isConstant() && b.isConstant()))
    return quotient;
  if (std::int64_t factor = sharedFactor(rest, b); factor > 1)
    return quotient + floorDiv(rest.divide(factor).first, b.constant() / factor);
  AtomRef inner = rest.asAtom();
  if (inner && inner->kind == Size::Kind::FloorDiv && b.isConstant() && b.constant() > 0)
    return quotient + floorDiv(inner->left, inner->right * b);
  return quotient + makeAtom(Size::Kind::FloorDiv, rest, b);
}

Size mod(const Size& a, const Size& b) {
  if (b == 0)
    return 0;
  Size rest = a.divide(b).second;
  if (rest == 0 || (rest.isConstant() && b.isConstant()))
    return rest;
  if (std::int64_t factor = sharedFactor(rest, b); factor > 1) {
    auto [scaled, low] = rest.divide(factor);
    return mod(scaled, b.constant() / factor) * factor + low;
  }
  return makeAtom(Size::Kind::Mod, rest, b);
}

Size min(const Size& a, const Size& b) { return extreme(Size::Kind::Min, a, b); }
Size max(const Size& a, const Size& b) { return extreme(Size::Kind::Max, a, b); }

Size product(std::span<const Size> sizes) { return std::ranges::fold_left(sizes, Size(1), std::multiplies()); }

Shape substitute(const Shape& shape, const Size::Substitution& values) {
  Shape result;
  for (const Size& size : shape)
    result.push_back(size.substitute(values));
  return result;
}

Condition Condition::negated() const {
  if (test == Test::NonNegative)
    return {-value - 1};
  return {value, test == Test::Zero ? Test::NonZero : Test::Zero};
}

} // namespace weft

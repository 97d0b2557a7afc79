#include "ir/solver.h"

#include "ir/fail.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace weft {
namespace {

using Wide = __int128_t;

/// Bounds that stop growing far past 64 bits, so that their own arithmetic cannot overflow.
struct Interval {
  static constexpr Wide limit = Wide{1} << 100;
  Wide low, high;
};

Wide times(Wide a, Wide b) {
  Wide product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    return (a < 0) == (b < 0) ? Interval::limit : -Interval::limit;
  return std::clamp(product, -Interval::limit, Interval::limit);
}

Wide quotient(Wide a, Wide b) { return a / b - (a % b < 0 ? 1 : 0); }

Interval atCorners(Interval a, Interval b, Wide (*op)(Wide, Wide)) {
  auto [low, high] = std::minmax({op(a.low, b.low), op(a.low, b.high), op(a.high, b.low), op(a.high, b.high)});
  return {low, high};
}

Interval boundsOf(const Size& size, const SizeRanges& box);

Interval boundsOf(const Size::Atom& atom, const SizeRanges& box) {
  if (atom.kind == Size::Kind::Symbol)
    return {box.at(atom.name).low, box.at(atom.name).high};
  Interval a = boundsOf(atom.left, box), b = boundsOf(atom.right, box);
  if (atom.kind == Size::Kind::Min)
    return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (atom.kind == Size::Kind::Max)
    return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low <= 0) {
    Wide reach = std::max({-a.low, a.high, -b.low, b.high});
    return {a.low >= 0 && b.low == 0 ? 0 : -reach, reach};
  }
  Interval whole = atCorners(a, b, quotient);
  if (atom.kind == Size::Kind::FloorDiv)
    return whole;
  if (whole.low == whole.high) {
    Interval taken = atCorners(whole, b, times);
    return {std::max<Wide>(a.low - taken.high, 0), std::min(a.high - taken.low, b.high - 1)};
  }
  std::int64_t step = atom.right.isConstant() ? std::gcd(atom.right.constant(), atom.left.commonFactor()) : 1;
  Wide residue = floorRemainder(atom.left.constant(), step);
  return {residue, b.high - step + residue};
}

Interval boundsOf(const Size& size, const SizeRanges& box) {
  Interval sum{size.constant(), size.constant()};
  for (const Size::Term& term : size.terms()) {
    Interval product{term.coefficient, term.coefficient};
    for (const Size::AtomRef& atom : term.factors)
      product = atCorners(product, boundsOf(*atom, box), times);
    sum = {sum.low + product.low, sum.high + product.high};
  }
  return sum;
}

/// Whether a condition holds in the whole box or nowhere in it, if bounds can tell.
std::optional<bool> settle(const Condition& condition, const SizeRanges& box) {
  auto [low, high] = boundsOf(condition.value, box);
  if (condition.test == Condition::Test::NonNegative)
    return low >= 0 || high < 0 ? std::optional(low >= 0) : std::nullopt;
  if (low > 0 || high < 0 || low == high)
    return condition.passes(low == 0 ? 0 : 1);
  return std::nullopt;
}

/// With each atom that has one value in the box replaced by that, so that its symbols are not cut for nothing.
Size narrowed(const Size& size, const SizeRanges& box) {
  return size.mapAtoms([&](const Size::AtomRef& atom) {
    if (atom->kind == Size::Kind::Symbol)
      return Size(atom);
    auto [low, high] = boundsOf(*atom, box);
    if (low == high && low > INT32_MIN && low < INT32_MAX)
      return Size(static_cast<std::int64_t>(low));
    return Size::apply(atom->kind, narrowed(atom->left, box), narrowed(atom->right, box));
  });
}

/// Moves a bound on one symbol into the box.
void tighten(SizeRanges& box, const Condition& condition) {
  Size varying = condition.value.withoutConstant();
  if (condition.test != Condition::Test::NonNegative)
    return;
  if (auto rising = varying.asSymbol())
    box[*rising].low = std::max(box[*rising].low, -condition.value.constant());
  else if (auto falling = (-varying).asSymbol())
    box[*falling].high = std::min(box[*falling].high, condition.value.constant());
}

/// Bounds would have to follow the whole border between two such conditions to find that nothing lies in both.
bool contradict(const Condition& a, const Condition& b) {
  if (a.test != Condition::Test::NonNegative || b.test != a.test)
    return a == b.negated();
  Size sum = a.value + b.value;
  return sum.isConstant() && sum.constant() < 0;
}

/// Thresholds are mostly on products and on counts of tiles, so a wide range is cut near its geometric mean, and any
/// range just before a round number.
std::int64_t cutAfter(std::uint64_t low, std::uint64_t high) {
  int lowBits = std::bit_width(low), highBits = std::bit_width(high);
  if (lowBits != highBits)
    return (std::int64_t{1} << (lowBits + highBits - 1) / 2) - 1;
  return static_cast<std::int64_t>(high & ~(std::bit_floor(low ^ high) - 1)) - 1;
}

/// A part of the box, in symbols that may have been shifted and scaled.
struct Part {
  SizeRanges box;
  std::vector<Condition> open;
  /// The first symbols in terms of the present ones.
  Size::Substitution origin = {};

  /// Keeps the values of a symbol that are `start` plus a multiple of `step`, and lets it count those multiples.
  Part stepped(const std::string& symbol, std::int64_t start, std::int64_t step) const {
    Part part = *this;
    Size::Substitution change{{symbol, Size::symbol(symbol) * step + start}};
    SizeRange& range = part.box[symbol];
    range = step ? SizeRange(static_cast<std::int64_t>(-quotient(Wide{start} - range.low, step)),
                             static_cast<std::int64_t>(quotient(Wide{range.high} - start, step)))
                 : SizeRange(0);
    for (Condition& condition : part.open)
      condition.value = condition.value.substitute(change);
    part.origin[symbol] = part.origin[symbol].substitute(change);
    return part;
  }

  Part within(const std::string& symbol, SizeRange range) const {
    if (range.low == range.high)
      return stepped(symbol, range.low, 0);
    Part part = *this;
    part.box[symbol] = range;
    return part;
  }
};

class Search {
public:
  Search(bool upwards, int steps) : upwards_(upwards), stepsLeft_(steps) {}
  bool gaveUp() const { return stepsLeft_ < 0; }

  std::optional<SymbolValues> run(SizeRanges box, const std::vector<Condition>& conditions) {
    for (const Condition& condition : conditions)
      tighten(box, condition);
    // Cutting into residues multiplies the work, and is seldom what rules a region out.
    std::vector<Condition> inequalities = conditions;
    if (std::erase_if(inequalities, [](const Condition& c) { return c.test != Condition::Test::NonNegative; }) &&
        !run(box, inequalities))
      return std::nullopt;
    for (auto a = conditions.begin(); a != conditions.end(); ++a)
      if (std::any_of(conditions.begin(), a, [&](const Condition& b) { return contradict(*a, b); }))
        return std::nullopt;
    Part part{box, conditions};
    // Counted from their least, sizes such as `n * m - m` show their signs in their terms.
    for (const auto& [symbol, range] : box) {
      part.origin[symbol] = Size::symbol(symbol);
      part =
          range.low == range.high ? part.stepped(symbol, range.low, 0) : part.stepped(symbol, range.low > 0 ? 1 : 0, 1);
    }
    return visit(std::move(part));
  }

private:
  std::optional<SymbolValues> visit(Part part) {
    if (--stepsLeft_ < 0 || std::ranges::any_of(part.box, [](const auto& e) { return e.second.low > e.second.high; }))
      return std::nullopt;
    std::vector<Condition> open;
    for (const Condition& condition : part.open)
      if (std::optional<bool> truth = settle(condition, part.box); !truth)
        open.push_back({narrowed(condition.value, part.box), condition.test});
      else if (!*truth)
        return std::nullopt;
    part.open = std::move(open);
    if (part.open.empty())
      return pointIn(part);
    for (Part& piece : cut(part))
      if (std::optional<SymbolValues> point = visit(std::move(piece)))
        return point;
    return std::nullopt;
  }

  SymbolValues pointIn(const Part& part) const {
    SymbolValues own, point;
    for (const auto& [symbol, range] : part.box)
      own[symbol] =
          upwards_ && range.high < INT64_MAX ? range.high : std::clamp<std::int64_t>(0, range.low, range.high);
    for (const auto& [symbol, size] : part.origin)
      point[symbol] = evaluate(size, own);
    return point;
  }

  std::vector<Part> cut(const Part& part) const {
    std::vector<Part> pieces;
    for (const Condition& condition : part.open)
      if (condition.test != Condition::Test::NonNegative)
        condition.value.forEachAtom([&](const Size::AtomRef& atom) {
          if (pieces.empty())
            pieces = byResidue(part, atom);
        });
    return pieces.empty() ? halves(part) : pieces;
  }

  /// For a remainder by a constant with small factors.
  static std::vector<Part> byResidue(const Part& part, const Size::AtomRef& atom) {
    if (atom->kind != Size::Kind::Mod || !atom->right.isConstant() || atom->right.constant() <= 0)
      return {};
    std::int64_t known = std::gcd(atom->right.constant(), atom->left.commonFactor());
    for (std::int64_t prime : {2, 3, 5, 7})
      for (const Size::Term& term : atom->left.terms())
        if (atom->right.constant() / known % prime == 0 && term.coefficient / known % prime != 0) {
          std::string symbol = widest(part, {{Size(term)}});
          std::vector<Part> pieces;
          for (std::int64_t residue = 0; residue < prime && !symbol.empty(); ++residue)
            pieces.push_back(part.stepped(symbol, residue, prime));
          return pieces;
        }
    return {};
  }

  std::vector<Part> halves(const Part& part) const {
    std::string symbol = widest(part, part.open);
    if (symbol.empty())
      return std::ranges::all_of(part.open, [](const Condition& c) { return c.value.isConstant(); })
                 ? std::vector{part}
                 : std::vector<Part>();
    auto [low, high] = part.box.at(symbol);
    std::int64_t last = low >= 0 ? cutAfter(low, high) : high < 0 ? ~cutAfter(~high, ~low) - 1 : -1;
    std::vector pieces{part.within(symbol, {low, last}), part.within(symbol, {last + 1, high})};
    if (upwards_ || low < 0)
      std::swap(pieces[0], pieces[1]);
    return pieces;
  }

  /// Of the symbols in some conditions, the one whose values differ most in proportion.
  static std::string widest(const Part& part, const std::vector<Condition>& conditions) {
    std::string best;
    double most = -1;
    for (const auto& [symbol, range] : part.box) {
      auto low = static_cast<double>(range.low), high = static_cast<double>(range.high);
      double spread = (high - low) / (std::abs(std::clamp(0.0, low, high)) + 1);
      if (spread > most && std::ranges::any_of(conditions, [&](const Condition& c) { return c.value.uses(symbol); }))
        std::tie(best, most) = std::pair(symbol, spread);
    }
    return best;
  }

  bool upwards_;
  int stepsLeft_;
};

} // namespace

std::optional<SymbolValues> findPoint(const SizeRanges& box, const std::vector<Condition>& conditions) {
  Search search(false, 500'000);
  std::optional<SymbolValues> point = search.run(box, conditions);
  if (search.gaveUp())
    fail("the ranges are too wide to find all the variants that they need; narrow them or fix some sizes");
  return point;
}

std::int64_t largestValue(const Size& size, const SizeRanges& box, const std::vector<Condition>& conditions,
                          std::int64_t least) {
  auto most = static_cast<std::int64_t>(std::min<Wide>(boundsOf(size, box).high, INT64_MAX / 2));
  // Most sizes that are asked about never pass `least`, which the first probe shows.
  int hardProbes = 0;
  for (std::int64_t probe = least + 1; least < most && hardProbes < 4; probe = most - (most - least) / 2) {
    std::vector<Condition> reaching = conditions;
    reaching.push_back(atLeast(size, probe));
    Search search(true, 20'000);
    std::optional<SymbolValues> point = search.run(box, reaching);
    hardProbes += search.gaveUp() ? 1 : 0;
    if (point || search.gaveUp())
      least = point ? evaluate(size, *point) : probe;
    else
      most = probe - 1;
  }
  return std::max(least, most);
}

} // namespace weft

#pragma once

#include <weft/error.h>

#include <compare>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace weft {

/// An integer expression over named symbols: a dimension, a coordinate, an address or a launch size.
///
/// It is kept as a sorted polynomial whose variables are *atoms* (symbols, floor divisions, remainders, minima and
/// maxima), so that two spellings of one polynomial compare equal. Immutable, cheap to copy, safe to share.
class Size {
public:
  enum class Kind : std::uint8_t { Symbol, FloorDiv, Mod, Min, Max };
  struct Atom;
  using AtomRef = std::shared_ptr<const Atom>;
  struct Term {
    std::int64_t coefficient;
    std::vector<AtomRef> factors;
  };
  using Substitution = std::map<std::string, Size, std::less<>>;

  Size() = default;
  template <std::integral T> Size(T value) : constant_(static_cast<std::int64_t>(value)) {}
  explicit Size(const AtomRef& atom) : Size(Term{1, {atom}}) {}
  explicit Size(Term term);
  static Size symbol(std::string name);
  /// `floorDiv`, `mod`, `min` or `max`, chosen by kind.
  static Size apply(Kind kind, const Size& left, const Size& right);

  bool isConstant() const { return !terms_; }
  /// The constant term, which is the value if `isConstant()`.
  std::int64_t constant() const { return constant_; }
  Size withoutConstant() const;
  std::span<const Term> terms() const { return terms_ ? std::span<const Term>(*terms_) : std::span<const Term>(); }
  /// The atom that this is, if it is exactly one.
  AtomRef asAtom() const;
  /// The name, if this is exactly one symbol.
  std::optional<std::string> asSymbol() const;

  /// The largest integer that divides every term but the constant; 0 if there is none.
  std::int64_t commonFactor() const;
  /// Returns (c, rest) with `*this == c * atom + rest`, where no term of rest has the atom as a factor.
  std::pair<Size, Size> split(const Size& atom) const;
  /// Returns (q, r) with `*this == q * divisor + r` for any values, and r as short as was found.
  std::pair<Size, Size> divide(const Size& divisor) const;

  bool anySymbol(const std::function<bool(const std::string&)>& test) const;
  bool uses(std::string_view symbol) const;
  /// Visits each atom at any depth, operands first.
  void forEachAtom(const std::function<void(const AtomRef&)>& visit) const;
  /// Replaces each top-level atom.
  Size mapAtoms(const std::function<Size(const AtomRef&)>& replace) const;
  Size substitute(const Substitution& values) const;
  /// The number of terms and atoms at any depth.
  std::size_t weight() const;
  std::size_t hash() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  /// Compares spellings, not values; the order serves containers. `weft::decide` compares values while tracing.
  friend bool operator==(const Size& a, const Size& b) { return compare(a, b) == 0; }
  static std::strong_ordering compare(const Size& a, const Size& b);
  struct Order {
    bool operator()(const Size& a, const Size& b) const { return compare(a, b) < 0; }
  };

private:
  Size(std::vector<Term> terms, std::int64_t constant);

  std::shared_ptr<const std::vector<Term>> terms_;
  std::int64_t constant_ = 0;
};

struct Size::Atom {
  Kind kind;
  std::string name; ///< Of a symbol.
  Size left, right; ///< Of any other kind.
  std::size_t hash;
  std::size_t weight;
};

Size operator+(const Size& a, const Size& b);
Size operator*(const Size& a, const Size& b);
inline Size operator-(const Size& a) { return a * Size(-1); }
inline Size operator-(const Size& a, const Size& b) { return a + -b; }
/// Division and remainder follow Python's signs; dividing by zero gives zero.
Size floorDiv(const Size& a, const Size& b);
Size mod(const Size& a, const Size& b);
inline Size ceilDiv(const Size& a, const Size& b) { return floorDiv(a + b - Size(1), b); }
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);
std::string toString(const Size& size);

using Shape = std::vector<Size>;
inline constexpr int maxRank = 8;

Size product(std::span<const Size> sizes);
Shape substitute(const Shape& shape, const Size::Substitution& values);
std::string toString(const Shape& shape);

/// The values from `low` to `high`, both included.
struct SizeRange {
  SizeRange(std::int64_t only = 0) : low(only), high(only) {}
  SizeRange(std::int64_t low, std::int64_t high) : low(low), high(high) {}
  std::int64_t low, high;
  friend bool operator==(const SizeRange&, const SizeRange&) = default;
};
using SizeRanges = std::map<std::string, SizeRange, std::less<>>;
/// `1..8192`, or one number.
std::string toString(const SizeRange& range);

/// A statement about sizes: `value >= 0`, `value == 0` or `value != 0`.
struct Condition {
  enum class Test : std::uint8_t { NonNegative, Zero, NonZero };
  Size value;
  Test test = Test::NonNegative;

  bool passes(std::int64_t number) const {
    return test == Test::NonNegative ? number >= 0 : (number == 0) == (test == Test::Zero);
  }
  Condition negated() const;
  friend bool operator==(const Condition&, const Condition&) = default;
};

inline Condition atLeast(const Size& a, const Size& b) { return {a - b}; }
inline Condition below(const Size& a, const Size& b) { return {b - a - Size(1)}; }
inline Condition same(const Size& a, const Size& b) { return {a - b, Condition::Test::Zero}; }
std::string toString(const Condition& condition);

} // namespace weft
#pragma GCC visibility pop

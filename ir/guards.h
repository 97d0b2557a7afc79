#pragma once

#include "ir/facts.h"
#include "ir/formulas.h"

namespace weft {

/// Answers questions about host sizes from one example call, and remembers each answer as a guard.
///
/// Whatever is built from the answers is right for every call that passes the guards. "No" is recorded as well as
/// "yes", so two variants never accept the same call, and the code that runs does not depend on what ran before.
class Guards {
public:
  explicit Guards(SymbolValues example) : example_(std::move(example)) {}

  /// A condition on counts holds only if it does whatever they turn out to be.
  bool holds(const Condition& condition);
  /// Records a guard without consulting the example.
  void assume(const Condition& guard);
  /// Makes one more symbol known. A dimension's minimum needs no guard.
  void addSymbol(const std::string& symbol, std::int64_t example, std::optional<std::int64_t> minimum);

  /// Makes a count known: a symbol from 0 to `bound` whose value only the device has.
  void addCount(const std::string& symbol, const Size& bound);
  bool usesCount(const Size& size) const;
  /// The least and the most that the counts can make a size, in host symbols.
  Size least(const Size& size) const { return overCounts(size).low; }
  Size most(const Size& size) const { return overCounts(size).high; }
  Shape most(Shape shape) const;

  /// Adds no guard, so what is built from it must be right for any value.
  std::int64_t example(const Size& size) const { return evaluate(size, example_); }
  const Facts& facts() const { return facts_; }
  const std::vector<Condition>& recorded() const { return recorded_; }

private:
  Facts::Range overCounts(const Size& size) const;

  SymbolValues example_;
  Size::Substitution countBounds_;
  Facts facts_;
  std::vector<Condition> recorded_;
};

} // namespace weft

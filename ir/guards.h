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

  bool holds(const Condition& condition);
  /// Records a guard without consulting the example.
  void assume(const Condition& guard);
  /// Makes one more symbol known. A dimension's minimum needs no guard.
  void addSymbol(const std::string& symbol, std::int64_t example, std::optional<std::int64_t> minimum);

  /// Adds no guard, so it may only feed reports and messages.
  std::int64_t example(const Size& size) const { return evaluate(size, example_); }
  const Facts& facts() const { return facts_; }
  const std::vector<Condition>& recorded() const { return recorded_; }

private:
  SymbolValues example_;
  Facts facts_;
  std::vector<Condition> recorded_;
};

} // namespace weft

#include "ir/guards.h"

#include <algorithm>

namespace weft {

void Guards::addSymbol(const std::string& symbol, std::int64_t example, std::optional<std::int64_t> minimum) {
  example_[symbol] = example;
  if (minimum)
    facts_.setMinimum(symbol, *minimum);
}

void Guards::addCount(const std::string& symbol, const Size& bound) {
  Size limit = countBounds_[symbol] = most(bound);
  addSymbol(symbol,
            limit.anySymbol([&](const std::string& name) { return !example_.contains(name); }) ? 0 : example(limit), 0);
}

bool Guards::usesCount(const Size& size) const {
  return !countBounds_.empty() && size.anySymbol([&](const std::string& name) { return countBounds_.contains(name); });
}

Facts::Range Guards::overCounts(const Size& size) const {
  if (!usesCount(size))
    return {size, size};
  Facts facts = facts_;
  for (const auto& [name, bound] : countBounds_)
    facts.addVariable(name, Facts::Range{0, bound});
  return *facts.range(size);
}

Shape Guards::most(Shape shape) const {
  std::ranges::transform(shape, shape.begin(), [&](const Size& size) { return most(size); });
  return shape;
}

bool Guards::holds(const Condition& condition) {
  if (usesCount(condition.value))
    return facts_.proves(condition) ||
           (condition.test == Condition::Test::NonNegative && holds({least(condition.value)}));
  bool answer = condition.passes(example(condition.value));
  assume(answer ? condition : condition.negated());
  return answer;
}

void Guards::assume(const Condition& guard) {
  if (std::ranges::contains(recorded_, guard) || facts_.proves(guard))
    return;
  if (auto symbol = guard.value.withoutConstant().asSymbol(); symbol && guard.test == Condition::Test::NonNegative)
    facts_.setMinimum(*symbol, -guard.value.constant());
  recorded_.push_back(guard);
}

} // namespace weft

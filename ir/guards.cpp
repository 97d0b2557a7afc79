#include "ir/guards.h"

#include <algorithm>

namespace weft {

void Guards::addSymbol(const std::string& symbol, std::int64_t example, std::optional<std::int64_t> minimum) {
  example_[symbol] = example;
  if (minimum)
    facts_.setMinimum(symbol, *minimum);
}

bool Guards::holds(const Condition& condition) {
  bool answer = condition.passes(example(condition.value));
  assume(answer ? condition : condition.negated());
  return answer;
}

void Guards::assume(const Condition& guard) {
  if (std::ranges::find(recorded_, guard) != recorded_.end() || facts_.proves(guard))
    return;
  if (auto symbol = guard.value.withoutConstant().asSymbol(); symbol && guard.test == Condition::Test::NonNegative)
    facts_.setMinimum(*symbol, -guard.value.constant());
  recorded_.push_back(guard);
}

} // namespace weft

#include "ir/facts.h"
#include "ir/formulas.h"
#include "ir/guards.h"
#include "ir/plan.h"
#include "tests/catch.h"

#include <random>

using namespace weft;

namespace {

/// A random size, with its value worked out on plain integers as it is built.
class Sampler {
public:
  explicit Sampler(unsigned seed) : random_(seed) {
    values["n"] = pick(1, 9);
    values["m"] = pick(1, 9);
    values["s"] = pick(-9, 9);
    values["i"] = pick(0, values["n"] - 1);
    values["j"] = pick(0, 4 * values["m"] - 1);
  }

  std::pair<Size, std::int64_t> draw(int depth) {
    if (depth == 0 || pick(0, 5) == 0) {
      auto symbol = std::next(values.begin(), pick(0, 4));
      std::int64_t number = pick(-4, 8);
      return pick(0, 2) ? std::pair(Size::symbol(symbol->first), symbol->second) : std::pair(Size(number), number);
    }
    auto [a, x] = draw(depth - 1);
    auto [b, y] = draw(depth - 1);
    // Cancelling `n floordiv n` to 1 is allowed, so a divisor that happens to be zero is not drawn.
    switch (pick(0, y == 0 ? 4 : 6)) {
    case 0: return {a + b, x + y};
    case 1: return {a - b, x - y};
    case 2: return {a * b, x * y};
    case 3: return {min(a, b), std::min(x, y)};
    case 4: return {max(a, b), std::max(x, y)};
    case 5: return {floorDiv(a, b), floorDivide(x, y)};
    default: return {mod(a, b), floorRemainder(x, y)};
    }
  }

  SymbolValues values;

private:
  std::int64_t pick(std::int64_t low, std::int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  std::mt19937 random_;
};

Facts sampleFacts() {
  Facts facts;
  facts.setMinimum("n", 1);
  facts.setMinimum("m", 1);
  facts.addVariable("i", Facts::Range{0, Size::symbol("n") - 1});
  facts.addVariable("j", Facts::Range{0, Size::symbol("m") * 4 - 1});
  return facts;
}

} // namespace

TEST_CASE("rewriting and proving never change or misjudge a value") {
  Facts facts = sampleFacts();
  int proved = 0;
  for (unsigned seed = 0; seed < 60000; ++seed) {
    Sampler sampler(seed);
    auto [size, value] = sampler.draw(3);
    auto at = [&](const Size& s) { return evaluate(s, sampler.values); };
    std::optional<Facts::Range> range = facts.range(size);
    bool nonNegative = facts.nonNegative(size);
    proved += nonNegative ? 1 : 0;
    if (at(size) != value || at(cancelRemainders(facts.simplify(size))) != value || (nonNegative && value < 0) ||
        (range && (at(range->low) > value || at(range->high) < value)))
      FAIL("seed " << seed << ": " << toString(size) << " is " << value);
  }
  CHECK(proved > 10000);
}

TEST_CASE("facts remove the arithmetic that a vector of an aligned row does not need") {
  Facts facts = sampleFacts();
  Size n = Size::symbol("n"), m = Size::symbol("m"), i = Size::symbol("i"), j = Size::symbol("j");
  Size offset = i * m * 4 + j;
  CHECK(facts.simplify(floorDiv(offset, m * 4)) == i);
  CHECK(facts.simplify(mod(offset, m * 4)) == j);
  CHECK(facts.simplify(min(max(j, 0), m * 4 - 1)) == j);
  CHECK(facts.simplify(mod(i * 4 + 3, m * 4)) == mod(i, m) * 4 + 3);
  CHECK(cancelRemainders(floorDiv(j, n) * n + mod(j, n)) == j);
  CHECK(facts.simplify(max(j - 1, 0)) == max(j - 1, 0));
}

TEST_CASE("a remainder keeps its value where the divisor may be zero") {
  CHECK(evaluate(sampleFacts().simplify(mod(1, Size::symbol("n") * 2 - 2)), {{"n", 1}}) == 0);
}

TEST_CASE("a proof whose coefficients would overflow fails") {
  Size n = Size::symbol("n"), words = 1, thread = Size::symbol("thread"), block = Size::symbol("block");
  for (std::int64_t step : {1, 1024, 3072, 4096, 12288})
    for (std::int64_t span = 1; span <= 1 << 25; span *= 32) {
      words = (span == 1 ? 1 : words) + floorDiv(ceilDiv(n, step), span);
      Facts facts;
      facts.setMinimum("n", 1);
      facts.addVariable("thread", Facts::Range{0, 255});
      facts.addVariable("block", Facts::Range{0, ceilDiv(floorDiv(words, 2) + mod(words, 2), 256) - 1});
      CHECK_FALSE(facts.nonNegative(floorDiv(words, 2) - 1 - block * 256 - thread));
    }
}

TEST_CASE("guards record both answers, and nothing that is already known") {
  Size n = Size::symbol("n");
  Guards guards({{"n", 10}});
  CHECK(guards.holds(atLeast(n, 8)));
  CHECK(guards.holds(atLeast(n, 2)));
  CHECK_FALSE(guards.holds(same(mod(n, 4), 0)));
  REQUIRE(guards.recorded().size() == 2);
  CHECK(toString(guards.recorded()[0]) == "n >= 8");
  CHECK(toString(guards.recorded()[1]) == "n mod 4 <> 0");
}

TEST_CASE("a size that overflows is refused") {
  Size n = Size::symbol("n");
  CHECK_THROWS_WITH(evaluate(n * n, {{"n", std::int64_t{1} << 32}}), WEFT_CONTAINS("64 bits"));
}

TEST_CASE("reciprocals divide exactly") {
  for (std::uint64_t divisor : {1, 2, 3, 7, 641, 50257, 1 << 20, (1 << 30) + 1, INT32_MAX}) {
    Reciprocal reciprocal(static_cast<std::int64_t>(divisor));
    std::uint64_t last = INT32_MAX / divisor * divisor;
    for (std::uint64_t a : {std::uint64_t{0}, divisor - 1, divisor, last - 1, last, std::uint64_t{INT32_MAX}})
      CHECK((2 * a * reciprocal.multiplier >> 32 >> reciprocal.shift) == a / divisor);
  }
}

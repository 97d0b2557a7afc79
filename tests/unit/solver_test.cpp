#include "ir/fail.h"
#include "ir/solver.h"
#include "tests/catch.h"

#include <random>

using namespace weft;

namespace {
const Size n = Size::symbol("n"), m = Size::symbol("m"); // NOLINT(bugprone-throwing-static-initialization)
}

TEST_CASE("the solver agrees with trying every point") {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  auto upTo = [&](int most) { return static_cast<int>(random() % (most + 1)); };
  auto draw = [&](this const auto& draw, int depth) -> Size {
    if (depth == 0)
      return std::array<Size, 3>{n, m, upTo(16) - 4}[upTo(2)];
    Size a = draw(depth - 1), b = draw(upTo(depth - 1));
    Size divisor = upTo(3) ? max(b, 1) : min(b, -1);
    return std::array{a + b,     a - b,    a * b, floorDiv(a, divisor), mod(a, divisor), mod(a, 2 << upTo(3)),
                      min(a, b), max(a, b)}[upTo(7)];
  };
  for (int round = 0; round < 1500; ++round) {
    SizeRanges box{{"n", {upTo(6) - 3, 3 + upTo(20)}}, {"m", {upTo(2), 2 + upTo(12)}}};
    std::vector<Condition> conditions;
    for (int k = upTo(2); k >= 0; --k)
      conditions.push_back({draw(2) - upTo(3), static_cast<Condition::Test>(upTo(2))});
    Size goal = draw(2);
    std::optional<std::int64_t> best;
    for (std::int64_t i = box["n"].low; i <= box["n"].high; ++i)
      for (std::int64_t j = box["m"].low; j <= box["m"].high; ++j)
        if (SymbolValues point{{"n", i}, {"m", j}}; allHold(conditions, point))
          best = std::max(best.value_or(0), evaluate(goal, point));
    std::optional<SymbolValues> found = findPoint(box, conditions);
    INFO(fmt::format("{} in {}; {}", conditions, box, goal));
    REQUIRE(found.has_value() == best.has_value());
    REQUIRE((!found || allHold(conditions, *found)));
    REQUIRE(largestValue(goal, box, conditions, 0) == best.value_or(0));
  }
}

TEST_CASE("the solver settles wide ranges") {
  SizeRanges box{{"n", {1, 1LL << 40}}, {"m", {1, 1LL << 20}}};
  CHECK_FALSE(findPoint(box, {same(mod(n, 8), 0), same(mod(n * m, 4), 0).negated()}));
  CHECK_FALSE(findPoint(box, {atLeast(n * m, 1LL << 31), below(n * m, 1LL << 31)}));
  CHECK(findPoint(box, {same(n, 123'456'789'012)})->at("n") == 123'456'789'012);
  CHECK(findPoint({{"n", {INT64_MIN, INT64_MAX}}}, {below(n, -5)})->at("n") < -5);
}

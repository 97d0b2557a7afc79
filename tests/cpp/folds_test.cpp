#include "tests/cpp/support.h"

using namespace weft;
using test::check;
using test::random;

namespace {

State plus(const State& a, const State& b) { return {a[0] + b[0]}; }

/// Composes the maps `h -> a * h + b`.
State affine(const State& first, const State& second) {
  return {first[0] * second[0], first[1] * second[0] + second[1]};
}

} // namespace

TEST_CASE("each schedule of reductions and scans", "[device]") {
  auto [rows, columns] = GENERATE(std::pair(70, 3), std::pair(9, 257), std::pair(2, 4099), std::pair(1, 70001),
                                  std::pair(4100, 3), std::pair(4100, 36));
  CAPTURE(rows, columns);
  auto folds = jit([](const Tensor& x) {
    std::vector<Tensor> results;
    for (int axis : {0, 1})
      for (const Tensor& result : {sum(x, axis), argmax(x, axis), cumsum(x, axis),
                                   scan({x | 1, x}, affine, axis, true)[1], reduce({x | 1, x}, affine, {}, axis)[1]})
        results.push_back(result);
    return results;
  });
  check(folds, {random(DType::I32, {rows, columns})});
  check(jit([](const Tensor& x) { return softmax(x); }), {random(DType::F16, {rows, columns})});
}

TEST_CASE("each schedule of sorts, scatters and segments", "[device]") {
  int length = GENERATE(20, 700, 9001);
  CAPTURE(length);
  auto grouping = jit([](const Tensor& x, const Tensor& rows) {
    Tensor ids = x % 13, sorted = sort(ids), offsets = search(sorted, arange(0, 14, 1, DType::I32));
    return std::vector{argsort(x, 0, true),
                       scatter(zeros({13}, DType::I32), ids, x, add),
                       scatter(zeros({13, rows.shape()[1]}, DType::I16), ids, rows, add),
                       scatter(x, ids, x),
                       sum(x, Axes(0, offsets)),
                       cumsum(x, 0, false, offsets),
                       expand(offsets, x.shape()[0]).position};
  });
  check(grouping, {random(DType::I32, {length}), random(DType::I16, {length, 40})});
}

TEST_CASE("a count stays on the device from one op to the next", "[device]") {
  int length = GENERATE(0, 40, 20000);
  auto totals = jit([](const Tensor& x) {
    Tensor kept = select(x, x > 3);
    return std::vector{cumsum(reduce_by_key(kept / 8 > 1, {kept}, plus, equal)[1], 0), unique(kept).counts};
  });
  check(totals, {random(DType::I32, {length})});
}

TEST_CASE("reductions, scans and selections of more than 2^31 elements", "[device][large]") {
  constexpr std::int64_t count = (std::int64_t{1} << 31) + 1001;
  Array ones =
      jit([](const Tensor& x) { return ones_like(broadcast_to(x, {count})); })(test::place(random(DType::U8, {1})))[0];
  auto folds = jit([](const Tensor& x) {
    Tensor running = scan({x}, plus)[0], positions = iota(x.shape());
    return std::vector{sum(x), argmax(where(equal(positions, count - 2), x + 1, x)),
                       index(running, {Slice{.start = -1}}), sum(select(x, positions > 4))};
  });
  std::vector<double> found;
  for (const Array& result : folds(ones))
    found.push_back(test::values(result).at(0));
  CHECK(found == std::vector<double>{count, count - 2, count % 256, count - 5});
}

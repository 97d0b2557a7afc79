#include "tests/cpp/support.h"

using namespace weft;
using test::check;
using test::random;

namespace {

/// Products of these are exact, in whatever order they are summed.
Tensor whole(const Tensor& x, DType dtype) { return astype(astype(x, DType::I32) % 3, dtype); }

} // namespace

TEST_CASE("matrix products, with operands fetched, copied and computed", "[device][products]") {
  DType dtype = GENERATE(DType::BF16, DType::F32, DType::F64);
  auto [rows, depth, columns] = GENERATE(std::tuple(136, 200, 72), std::tuple(9, 1201, 67));
  CAPTURE(dtype, rows, depth, columns);
  auto make = jit([&](const Tensor& x) { return whole(x, dtype); });
  auto operand = [&](int height, int width) { return make(random(DType::I32, {height, width}, height))[0]; };
  auto products = jit([](const Tensor& a, const Tensor& b, const Tensor& picks) {
    return std::vector{matmul(a, b) + 1, matmul(take(a, picks % a.shape()[0], 0), b), max(matmul(abs(a), b), 1)};
  });
  check(products, {operand(rows, depth), operand(depth, columns), random(DType::I32, {70})});
}

TEST_CASE("attention, with a bias, a mask and few queries", "[device][products]") {
  DType dtype = GENERATE(DType::BF16, DType::F32);
  auto [queries, keys] = GENERATE(std::pair(140, 400), std::pair(1, 1300));
  CAPTURE(dtype, queries, keys);
  auto attend = jit([](const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& bias) {
    return attention(q, k, v, {.bias = bias, .causal = true}).output;
  });
  check(attend, {random(dtype, {2, queries, 16}), random(dtype, {1, keys, 16}, 1), random(dtype, {1, keys, 24}, 2),
                 random(dtype, {queries, keys}, 3)});
}

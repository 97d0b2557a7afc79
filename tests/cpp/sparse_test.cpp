#include "tests/cpp/support.h"

using namespace weft;
using test::check;
using test::random;

namespace {

constexpr int height = 60;

/// Most entries crowd into the first rows, and the last rows are empty.
sparse::Csr skewed(const Tensor& seeds) {
  Tensor numbers = iota(seeds.shape()), share = numbers * 50 / seeds.shape()[0];
  Tensor rows = astype(share * share * share / 2500, DType::I32),
         columns = astype(numbers * 7 + seeds, DType::I32) % height;
  return sparse::from_coo(rows, columns, astype(seeds, DType::F64), height, height, false);
}

} // namespace

TEST_CASE("sparse products with dense tensors, and graph attention", "[device]") {
  auto [entries, width] = GENERATE(std::pair(90, 1), std::pair(1500, 7), std::pair(1500, 32));
  CAPTURE(entries, width);
  auto products = jit([](const Tensor& seeds, const Tensor& x) {
    sparse::Csr a = skewed(seeds);
    Tensor keys = x / 8;
    return std::vector{
        sparse::matmul(a, x),
        sparse::matmul(sparse::row_softmax(sparse::sampled_matmul(a.pattern, keys, swapaxes(keys, 0, 1))), abs(x))};
  });
  check(products, {random(DType::I32, {entries}), random(DType::F64, {height, width})});
}

TEST_CASE("sparse sums and products, on the chip and by sorting", "[device]") {
  std::optional<Size> rowTerms = GENERATE(std::optional<Size>(), std::optional<Size>(3000));
  auto patterns = jit([&](const Tensor& seeds) {
    sparse::Csr a = skewed(seeds), square = sparse::product(a, a, {20000, rowTerms}),
                turned = sparse::transpose(square);
    sparse::Csr both = sparse::add(sparse::add_prepare(square.pattern, turned.pattern), square.values, turned.values);
    return std::vector{both.pattern.offsets, both.pattern.columns, both.values};
  });
  check(patterns, {random(DType::I32, {140})});
}

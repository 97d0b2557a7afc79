#include "tests/cpp/support.h"

using namespace weft;
using test::check;
using test::random;

TEST_CASE("every op of the table, on every dtype that it takes", "[device]") {
  DType dtype = GENERATE(DType::Bool, DType::I8, DType::U16, DType::I32, DType::U64, DType::F16, DType::F32, DType::F64,
                         DType::C64, DType::C128);
  Jit all("all", [&](const std::vector<Tensor>& x) {
    std::vector<Tensor> results;
    for (const ScalarOpInfo& row : scalarOpTable)
      if (row.operands != Operands::Stored && accepts(row.operands, computeType(dtype)))
        results.push_back(elementwise(row.op, {x.begin(), x.begin() + row.arity}));
    return results;
  });
  check(all, {random(dtype, {77}, 1), random(dtype, {77}, 2), random(dtype, {77}, 3)});
}

TEST_CASE("each schedule, at ragged sizes and at every alignment", "[device]") {
  DType dtype = GENERATE(DType::U8, DType::BF16, DType::F32, DType::C64);
  auto [rows, columns] = GENERATE(std::pair(1, 1), std::pair(3, 129), std::pair(65, 63), std::pair(48, 560));
  int lead = GENERATE(0, 1);
  CAPTURE(toString(dtype), rows, columns, lead);
  Array x = random(dtype, {rows, columns}), y = random(dtype, {columns, rows}, 1), bias = random(dtype, {columns}, 2);
  auto around = [](const Tensor& a, Boundary boundary) {
    auto tap = [&](int i, int j) { return window(a, {{i, j}, a.shape(), boundary}); };
    return tap(-1, -2) + tap(0, 1) + tap(1, 1) - tap(0, -2);
  };
  check(jit([](const Tensor& a, const Tensor& b) { return a * b + a; }), {x, bias}, lead);
  check(jit([](const Tensor& a, const Tensor& b) { return a - matrix_transpose(b); }), {x, y}, lead);
  check(jit([&](const Tensor& a) { return std::vector{around(a, Boundary::Mirror), around(a, Boundary::Constant)}; }),
        {x}, lead);
}

TEST_CASE("gathers and writes in place", "[device]") {
  std::vector<std::int32_t> ids{4, 0, 900, -1, 2};
  std::int64_t count = std::ssize(ids);
  auto append = jit([](const Tensor& cache, const Tensor& table, const Tensor& indices, const Tensor& position) {
    Tensor rows = gather(table, indices, 0, {.boundary = Boundary::Constant, .fill = 7});
    assign(window(cache, {{position, 0}, rows.shape()}), rows);
    assign(table, {Slice{.start = 1}}, index(table, {Slice{.stop = -1}}));
  });
  for (int position : {-2, 3, 9})
    check(append, {random(DType::F16, {12, 40}), random(DType::F16, {5, 40}, 1),
                   Buffer::dense(ids.data(), DType::I32, {&count, 1}), position});
}

TEST_CASE("more than 2^31 elements", "[device][large]") {
  Array row = random(DType::I8, {4194304});
  Array wide = jit([](const Tensor& x) {
    Shape shape{522, x.shape()[0]};
    return broadcast_to(x, shape) + iota(shape, 0, DType::I8);
  })(test::place(row))[0];
  Array corner = jit([](const Tensor& x) { return index(x, {Slice{.start = -3}, Slice{.start = -5}}); })(wide)[0];
  std::vector<double> wanted;
  for (int i = 519; i < 522; ++i)
    for (int j = 4194304 - 5; j < 4194304; ++j)
      wanted.push_back(static_cast<std::int8_t>(row.at(j).integer() + i));
  CHECK(test::values(corner) == wanted);
}

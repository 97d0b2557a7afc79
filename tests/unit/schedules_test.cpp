#include "codegen/cpu/map_schedule.h"
#include "codegen/cuda/map_schedule.h"
#include "tests/catch.h"

using namespace weft;
using namespace weft::codegen;

namespace {

/// `out[i, j]` is the sum of an f32 buffer of shape [n, m] at each of the addresses.
struct Example {
  Example(std::int64_t rows, std::int64_t columns, const std::function<Shape(Size, Size, Size, Size)>& addresses)
      : guards({{"n", rows}, {"m", columns}}), space({Size::symbol("n"), Size::symbol("m")}, guards, {}) {
    Size n = Size::symbol("n"), m = Size::symbol("m"), i = IndexMap::axis(0), j = IndexMap::axis(1);
    space.buffers[0] = space.buffers[1] = {DType::F32, {n, m}, {m, 1}, true};
    int sum = space.graph.constant(Scalar::fromReal(DType::F32, 1));
    for (const Size& address : addresses(n, m, i, j))
      sum = space.graph.apply(ScalarOp::Add,
                              {sum, space.graph.add({.kind = Node::Kind::Load, .dtype = DType::F32, .index = address})},
                              DType::F32);
    space.graph.add({.kind = Node::Kind::Store, .dtype = DType::F32, .operands = {sum}, .id = 1, .index = i * m + j});
  }
  Guards guards;
  Space space;
};

Shape dense(const Size& /*n*/, const Size& m, const Size& i, const Size& j) { return {i * m + j}; }
Shape withBias(const Size& /*n*/, const Size& m, const Size& i, const Size& j) { return {i * m + j, j}; }
Shape transposed(const Size& n, const Size& /*m*/, const Size& i, const Size& j) { return {j * n + i}; }
Shape rowsAround(const Size& n, const Size& m, const Size& i, const Size& j) {
  return {max(i - 1, 0) * m + j, i * m + j, min(i + 1, n - 1) * m + max(j - 1, 0)};
}

} // namespace

TEST_CASE("dense tensors become one axis of vectors, whatever their shape") {
  Example example(1001, 3, dense);
  cuda::MapSchedule schedule = cuda::scheduleMap(example.space);
  REQUIRE(schedule.sweeps[0].axes.size() == 1);
  CHECK(schedule.sweeps[0].axes[0].vector == 4);
  CHECK_FALSE(schedule.wideIndices);
}

TEST_CASE("rows of odd length are still stored as vectors") {
  Example example(100, 50257, withBias);
  CHECK(cuda::scheduleMap(example.space).sweeps[0].axes.back().vector == 4);
}

TEST_CASE("the access pattern picks the schedule") {
  auto [addresses, wanted] = GENERATE(std::pair(&dense, "stream"), std::pair(&withBias, "stream"),
                                      std::pair(&transposed, "transpose"), std::pair(&rowsAround, "stencil"));
  Example gpu(512, 512, addresses), host(512, 512, addresses);
  CHECK(cuda::scheduleMap(gpu.space).description.starts_with(wanted));
  CHECK(cpu::scheduleMap(host.space, 32).description.starts_with(wanted));
}

TEST_CASE("indices widen only when an offset might not fit") {
  Example fits(1 << 15, 1 << 15, dense), large(1 << 16, 1 << 15, dense);
  CHECK_FALSE(cuda::scheduleMap(fits.space).wideIndices);
  CHECK(cuda::scheduleMap(large.space).wideIndices);
}

TEST_CASE("a CPU's interior has no boundary arithmetic along the lanes") {
  Example example(64, 64, rowsAround);
  cpu::MapSchedule schedule = cpu::scheduleMap(example.space, 32);
  for (const Node& node : schedule.interior.nodes())
    if (node.touchesMemory())
      CHECK(node.index.split(Size::symbol(cpu::laneSymbol)).first == 1);
  CHECK(schedule.interiorProvided == Shape{IndexMap::axis(1) - 1});
}

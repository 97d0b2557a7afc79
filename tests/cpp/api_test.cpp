#include "tests/cpp/support.h"

#if __has_feature(address_sanitizer)
#include <sanitizer/lsan_interface.h>
#endif

using namespace weft;
using test::place;
using test::random;

namespace {

Function scaledSum() {
  Builder builder("scaled_sum");
  Size n = Size::symbol("n");
  Tensor x = builder.input("x", DType::F32, {n}), y = builder.input("y", DType::F32, {n + 1});
  return Function(builder.finish({x * builder.scalar("alpha", DType::F32) + index(y, {Slice{.start = 1}})}));
}

} // namespace

TEST_CASE("a program built with symbolic sizes", "[device]") {
  Function function = scaledSum();
  std::vector<float> numbers{1, 2, 3, 4};
  auto first = [&](std::int64_t count) { return place(Buffer::dense(numbers.data(), DType::F32, {&count, 1})); };
  Array x = first(3), y = first(4);
  CHECK(test::values(function({x, y, 10})[0]) == std::vector<double>{12, 23, 34});
  CHECK(Program::parse(function.program().text()).text() == function.program().text());
  CHECK_THROWS_WITH(function({x, x, 10}),
                    WEFT_CONTAINS("argument y is f32[3] but must be f32[n + 1], with n = 3 from x"));
  CHECK_THROWS_WITH(function({x, y}), WEFT_CONTAINS("takes 3 arguments"));
  CHECK_THROWS_WITH(function({x, y, x}), WEFT_CONTAINS("argument alpha"));
}

TEST_CASE("the caller's results and workspace", "[device]") {
  Array x = place(random(DType::F32, {40, 40})), out = allocate(DType::F32, x.shape(), test::device());
  std::array<Argument, 1> arguments{x};
  Function function = jit([](const Tensor& a) {
                        assign(a, matrix_transpose(a));
                        return a + 0;
                      }).specialise(arguments);
  std::swap(out.strides[0], out.strides[1]);
  std::array<Buffer, 1> results{out};
  std::int64_t bytes = function.workspaceBytes(arguments, results);
  REQUIRE(bytes >= x.bytes());
  Array workspace = allocate(DType::U8, {&bytes, 1}, test::device());
  std::vector<double> before = test::values(x);

  CHECK_THROWS_WITH(function.run(arguments, results, {.workspace = workspace.data, .workspaceBytes = 8}),
                    WEFT_CONTAINS("needs"));
  CHECK_THROWS_WITH(function.run(arguments, std::array<Buffer, 1>{x}), WEFT_CONTAINS("overlaps"));
  CHECK_THROWS_WITH(function.run(arguments, std::array<Buffer, 1>{workspace}), WEFT_CONTAINS("its buffer is u8"));
  function.run(arguments, results, {.workspace = workspace.data, .workspaceBytes = bytes});
  CHECK(test::values(out) == test::values(x));
  CHECK(test::values(x)[1] == before[40]);
}

TEST_CASE("a plan takes misaligned buffers, and memory from the caller's allocator", "[device]") {
  Builder builder("totals");
  Tensor x = builder.input("x", DType::I32, {Size::symbol("n")});
  Function function(builder.finish({cumsum(x) - max(x)}));
  Prepared plan = Prepared::decode(function.prepare({{"n", {1, 50'000}}}, targetOf(test::device())).encode());
  std::vector<std::int64_t> asked;
  RunOptions options{.allocator = [&](std::size_t bytes, Device device, Stream) {
    return allocate(DType::U8, {&asked.emplace_back(bytes), 1}, device).owner;
  }};
  for (std::int64_t count : {7, 50'000}) {
    Array host = random(DType::I32, {count});
    asked.clear();
    CHECK((test::values(plan({place(host, 1)}, options)[0]) == test::values(function({place(host)})[0])));
    REQUIRE(asked.size() == 2);
    CHECK((asked[0] == 8 * count && asked[1] <= plan.largestWorkspace()));
  }
}

TEST_CASE("running out of memory leaves the device usable", "[device]") {
  std::int64_t huge = std::int64_t{1} << 50;
  CHECK_THROWS_WITH(allocate(DType::U8, {&huge, 1}, test::device()), WEFT_CONTAINS("out of memory"));
  test::check(jit([](const Tensor& x) { return -x; }), {random(DType::F32, {3})});
}

TEST_CASE("what would end the process in LLVM is thrown") {
  Array x = random(DType::F32, {3}), y = random(DType::F32, {4});
  std::array<Argument, 3> arguments{x, y, 1.0};
  {
#if __has_feature(address_sanitizer)
    // LLVM is built without exceptions, so it cannot free what it was working on.
    __lsan::ScopedDisabler leaks;
#endif
    CHECK_THROWS_WITH(scaledSum().explain(arguments, {.processor = "i386"}),
                      WEFT_CONTAINS("internal error: LLVM: 64-bit code"));
  }
  CHECK(scaledSum().explain(arguments, parseTarget("cpu")).kernels.size() == 1);
}

TEST_CASE("messages give the C++ source line") {
  Builder builder("bad");
  Tensor x = builder.input("x", DType::F32, {2}), y = builder.input("y", DType::F32, {3});
  CHECK_THROWS_WITH(x + y, WEFT_CONTAINS("add: cannot broadcast f32[2] with f32[3]"));
  CHECK_THROWS_WITH(x + y, WEFT_CONTAINS("api_test.cpp:" + std::to_string(__LINE__) + ")"));
}

TEST_CASE("comparing tells NaN, infinity and the sign of zero apart") {
  auto agree = [](double a, double b) {
    return static_cast<bool>(compare(Buffer::dense(&a, DType::F64, {}), Buffer::dense(&b, DType::F64, {}), {0.1, 0.1}));
  };
  CHECK((agree(NAN, NAN) && agree(INFINITY, INFINITY) && agree(1, 1.1)));
  CHECK_FALSE((agree(NAN, 0) || agree(1e308, INFINITY) || agree(0.0, -0.0) || agree(1, 1.3)));
}

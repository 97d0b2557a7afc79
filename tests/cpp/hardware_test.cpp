// CUDA graphs and callers' contexts, which the emulator does not model.

#include "tests/cpp/support.h"

#include <future>

using namespace weft;
using test::callDriver;
using test::place;
using test::random;

namespace {

/// Captures in the strictest mode, in which a careless call on any thread spoils the graph.
class Graph {
public:
  explicit Graph(const std::function<void(Stream)>& work) {
    void* graph = nullptr;
    callDriver("cuStreamBeginCapture_v2", stream_.get(), 0);
    work(stream_.get());
    callDriver("cuStreamEndCapture", stream_.get(), &graph);
    callDriver("cuGraphInstantiateWithFlags", &runnable_, graph, 0ULL);
  }

  void replay() const {
    callDriver("cuGraphLaunch", runnable_, stream_.get());
    synchronize(Device::cuda(), stream_.get());
  }

private:
  std::shared_ptr<void> stream_ = test::makeStream();
  void* runnable_ = nullptr;
};

void overwrite(const Buffer& target, const Buffer& host) {
  callDriver("cuMemcpy", target.data, host.data, static_cast<std::size_t>(host.bytes()));
  synchronize(Device::cuda());
}

/// Replays on fresh data each time, and compares with a plain call. The graph's function is cold when it is captured.
void checkReplays(const Jit& traced, DType dtype, const std::vector<std::int64_t>& shape, std::size_t leastKernels) {
  Array x = place(random(dtype, shape));
  std::array<Argument, 1> arguments{x};
  Function function = traced.specialise(arguments);
  REQUIRE(function.explain(arguments, targetOf(Device::cuda())).kernels.size() >= leastKernels);
  Buffer described = function.describeResults(arguments)[0];
  Array result = allocate(described.dtype, described.shape(), Device::cuda());
  std::array<Buffer, 1> results{result};
  synchronize(Device::cuda());

  std::int64_t compiles = stats().compiles;
  Graph cold([&](Stream stream) { function.run(arguments, results, {.stream = stream}); });
  CHECK(stats().compiles == compiles + 1);
  std::int64_t bytes = function.workspaceBytes(arguments, results);
  Array workspace = allocate(DType::U8, {&bytes, 1}, Device::cuda());
  synchronize(Device::cuda());
  Graph warm([&](Stream stream) {
    for (int twice = 0; twice < 2; ++twice)
      function.run(arguments, results, {stream, workspace.data, bytes});
  });
  for (unsigned seed = 1; seed <= 6; ++seed) {
    overwrite(x, random(dtype, shape, seed));
    (seed % 2 ? cold : warm).replay();
    CHECK((test::values(result) == test::values(function(arguments)[0])));
  }
}

} // namespace

TEST_CASE("a scan is replayed", "[hardware]") {
  checkReplays(jit([](const Tensor& x) { return cumsum(x * test::novelty()); }), DType::F64, {1'000'003}, 2);
}

TEST_CASE("a split reduction is replayed", "[hardware]") {
  checkReplays(jit([](const Tensor& x) { return sum(x * test::novelty(), 1); }), DType::F64, {2, 2'000'000}, 2);
}

TEST_CASE("attention is replayed", "[hardware]") {
  checkReplays(
      jit([](const Tensor& x) { return attention(x, x, x, {.scale = 0.1 * test::novelty(), .causal = true}).output; }),
      DType::BF16, {4, 1024, 128}, 1);
}

TEST_CASE("a graph outlives its function, and another thread's work does not spoil it", "[hardware]") {
  Array x = place(random(DType::F64, {1000})), y = copyTo(x, Device::cuda());
  std::array<Argument, 2> arguments{x, y};
  double factor = test::novelty();
  keepPrograms(0);
  Graph graph([&](Stream stream) {
    jit([&](const Tensor& a, const Tensor& b) {
      assign(b, a * factor);
    }).specialise(arguments)(arguments, {.stream = stream});
    std::async(std::launch::async, [&] {
      Context context = nullptr;
      callDriver("cuDevicePrimaryCtxRetain", &context, 0);
      callDriver("cuCtxSetCurrent", context);
      std::shared_ptr<void> own = test::makeStream();
      jit([](const Tensor& a, const Tensor& /*b*/) {
        return cumsum(a * test::novelty());
      }).specialise(arguments)(arguments, {.stream = own.get()});
      synchronize(Device::cuda(), own.get());
    }).get();
  });
  keepPrograms(1024);
  graph.replay();
  CHECK(test::values(y)[999] == test::values(x)[999] * factor);
}

TEST_CASE("waiting inside a capture is refused, and spoils nothing", "[hardware]") {
  Array x = place(random(DType::F32, {1000})), kept = copyTo(x, Device::cuda()),
        count = allocate(DType::I64, {}, Device::cuda());
  std::array<Argument, 1> arguments{x};
  std::array<Buffer, 2> results{kept, count};
  Function positive = jit([](const Tensor& a) { return select(a, a > 0); }).specialise(arguments);
  synchronize(Device::cuda());
  Graph graph([&](Stream stream) {
    positive.run(arguments, results, {.stream = stream});
    CHECK_THROWS_WITH(positive.trim(arguments, results, stream), WEFT_CONTAINS("captured in a CUDA graph"));
  });
  graph.replay();
  CHECK(test::values(count)[0] == std::ranges::count_if(test::values(x), [](double v) { return v > 0; }));
}

TEST_CASE("a call of many kernels that repeats is replayed, and one that differs is not", "[hardware]") {
  Jit deep = jit([](const Tensor& x, const Tensor& scale) {
    Tensor y = check(x, x < 50, "too large");
    for (int layer = 0; layer < 10; ++layer)
      y = tanh(cumsum(y * scale, layer % 2));
    return y;
  });
  std::array inputs{place(random(DType::F32, {60, 70})), place(random(DType::F32, {60, 70}, 1))};
  Array result = copyTo(inputs[0], Device::cuda());
  std::array<Buffer, 1> results{result};
  auto call = [&](int input, double scale, Stream stream = nullptr) {
    std::array<Argument, 2> arguments{inputs[input], scale};
    deep.specialise(arguments).run(arguments, results, {.stream = stream});
    return test::values(copyTo(result, Device::cpu(), stream));
  };
  std::vector<std::vector<double>> first{call(0, 0.5), call(1, 0.5), call(0, 0.25)};
  CHECK((first[0] != first[1] && first[0] != first[2]));
  std::int64_t replays = stats().replays;
  std::shared_ptr<void> stream = test::makeStream();
  for (int round = 0; round < 8; ++round)
    CHECK((std::vector{call(0, 0.5), call(1, 0.5), call(0, 0.25, round > 5 ? stream.get() : nullptr)} == first));
  CHECK(stats().replays - replays >= 15);

  overwrite(inputs[0], random(DType::F32, {60, 70}, 1));
  CHECK((call(0, 0.5) == first[1]));
  Array bad = random(DType::F32, {60, 70});
  Scalar::fromReal(DType::F32, 99).store(bad.data);
  overwrite(inputs[0], bad);
  CHECK_THROWS_WITH(call(0, 0.5), WEFT_CONTAINS("too large"));
}

TEST_CASE("code that is evicted while it runs finishes first", "[hardware]") {
  Array x = place(random(DType::F64, {1 << 22}));
  auto slow = [factor = test::novelty()] {
    return jit([=](const Tensor& a) { return sum(sin(expand_dims(a, 1) * arange(0, 2000) * factor), 1); });
  };
  keepPrograms(0);
  Array first = slow()(x)[0];
  keepPrograms(1024);
  CHECK((test::values(first) == test::values(slow()(x)[0])));
}

TEST_CASE("the caller's own contexts, one after another", "[hardware]") {
  Array host = random(DType::F64, {1'000'000});
  Jit totals = jit([](const Tensor& x) { return cumsum(check(x, x < 50, "too large")); });
  std::vector<double> expected = test::values(totals(place(host))[0]);
  for (int round = 0; round < 2; ++round) {
    Context context = nullptr, after = nullptr;
    callDriver("cuCtxCreate_v2", &context, 0U, 0);
    {
      std::shared_ptr<void> stream = round ? test::makeStream() : nullptr;
      Buffer x = Buffer::dense(nullptr, host.dtype, host.shape(), Device::cuda());
      callDriver("cuMemAlloc_v2", &x.data, static_cast<std::size_t>(x.bytes()));
      callDriver("cuMemcpy", x.data, host.data, static_cast<std::size_t>(x.bytes()));
      callDriver("cuCtxSynchronize");
      callDriver("cuCtxPopCurrent_v2", &after);
      std::array<Argument, 1> arguments{x};
      RunOptions options{.stream = stream.get(), .context = context};
      Array result = totals.specialise(arguments)(arguments, options)[0];
      CHECK((test::values(copyTo(result, Device::cpu(), options.queue())) == expected));
      callDriver("cuCtxGetCurrent", &after);
      CHECK(after != context);
    }
    callDriver("cuCtxDestroy_v2", context);
  }
}

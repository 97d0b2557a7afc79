#include "tests/cpp/support.h"

#include <barrier>
#include <fstream>
#include <future>

using namespace weft;
using test::random;

namespace {

constexpr int threadCount = 16;

/// Runs the body on all threads at once, each with a stream of its own, and spread over the GPUs.
template <class Body> auto onThreads(Body body) {
  std::barrier start(threadCount);
  std::vector<std::future<decltype(body(0, {}, {}))>> jobs;
  for (int number = 0; number < threadCount; ++number)
    jobs.push_back(std::async(std::launch::async, [&, number] {
      Device device = test::device().isCuda() ? Device::cuda(number % cudaDeviceCount()) : Device::cpu();
      start.arrive_and_wait();
      synchronize(device, nullptr);
      std::shared_ptr<void> stream = test::makeStream();
      return body(number, device, stream.get());
    }));
  std::vector<decltype(body(0, {}, {}))> results;
  for (auto& job : jobs)
    results.push_back(job.get());
  return results;
}

std::vector<double> call(const Jit& function, const Buffer& host, Device device, Stream stream) {
  Array x = copyTo(host, device, stream);
  std::array<Argument, 1> arguments{x};
  return test::values(copyTo(function.specialise(arguments)(arguments, {.stream = stream})[0], Device::cpu(), stream));
}

Jit scaledTotals(double scale) {
  return jit([scale](const Tensor& x) { return cumsum(x * scale, 1) + sum(x, 1, true); });
}

std::int64_t bytesOfLoadedCode() {
  std::ifstream maps("/proc/self/maps");
  std::int64_t bytes = 0;
  for (std::string line; std::getline(maps, line);)
    if (line.contains(" r-xp 00000000 00:00 0") && !line.contains('['))
      bytes += std::stoll(line.substr(line.find('-') + 1), nullptr, 16) - std::stoll(line, nullptr, 16);
  return bytes;
}

} // namespace

TEST_CASE("threads that need the same code compile it once", "[device][threads]") {
  Array x = random(DType::F64, {5, 700});
  double scale = test::novelty();
  Jit shared = scaledTotals(scale);
  Stats before = stats();
  auto results = onThreads([&](int number, Device device, Stream stream) {
    return call(number % 2 ? shared : scaledTotals(scale), x, device, stream);
  });
  CHECK(stats().compiles == before.compiles + 1);
  CHECK(stats().diskHits == before.diskHits);
  CHECK(std::ranges::count(results, test::values(test::check(shared, {x})[0])) == threadCount);
}

TEST_CASE("threads compile, run and evict their own programs", "[device][threads]") {
  keepPrograms(3);
  Array x = random(DType::F64, {40, 900});
  double base = test::novelty();
  auto results = onThreads([&](int number, Device device, Stream stream) {
    std::vector<std::vector<double>> own;
    for (int round = 0; round < 3; ++round)
      own.push_back(call(scaledTotals(base + (number + round) % 8), x, device, stream));
    return own;
  });
  keepPrograms(1024);
  for (int kind = 0; kind < 8; ++kind) {
    std::vector<double> expected = test::values(test::check(scaledTotals(base + kind), {x})[0]);
    for (int number = 0; number < threadCount; ++number)
      for (int round = 0; round < 3; ++round)
        CHECK(((number + round) % 8 != kind || results[number][round] == expected));
  }
}

TEST_CASE("a bad index is reported to the thread that passed it", "[device][threads]") {
  Jit pick = jit([](const Tensor& x) { return gather(x, x); });
  auto failed = onThreads([&](int number, Device device, Stream stream) {
    std::int64_t index = number % 2, one = 1, failures = 0;
    for (int round = 0; round < 20; ++round)
      try {
        call(pick, Buffer::dense(&index, DType::I64, {&one, 1}), device, stream);
      } catch (const Error&) {
        ++failures;
      }
    return failures;
  });
  for (int number = 0; number < threadCount; ++number)
    CHECK(failed[number] == number % 2 * 20);
}

TEST_CASE("evicted programs free their code, and held ones keep it") {
  Array x = random(DType::F64, {2, 9});
  std::array<Argument, 1> arguments{x};
  Function held = scaledTotals(test::novelty()).specialise(arguments);
  held(arguments);
  keepPrograms(0);
  std::int64_t before = bytesOfLoadedCode();
  keepPrograms(1024);
  scaledTotals(test::novelty())(x);
  CHECK(bytesOfLoadedCode() > before);
  keepPrograms(0);
  CHECK(bytesOfLoadedCode() == before);
  keepPrograms(1024);

  Stats counts = stats();
  Function(held.program())(arguments);
  CHECK(stats().compiles + stats().diskHits == counts.compiles + counts.diskHits);
}

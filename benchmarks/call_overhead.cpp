// Times a warm call from C++ and from C beside a bare launch of the very same kernel.

#include <weft/c.h>
#include <weft/weft.h>

#include "ir/dlpack.h"
#include "runtime/cuda_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

namespace {

using namespace weft;
namespace cu = runtime::cu;

void* const perThreadStream = reinterpret_cast<void*>(2); // NOLINT(performance-no-int-to-ptr)

double microsecondsPerCall(const std::function<void()>& call) {
  constexpr int calls = 2000;
  auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < calls; ++i)
    call();
  synchronize();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls;
}

void measure() {
  std::int64_t count = 1024;
  std::vector<float> ones(count, 1);
  Array x = copyTo(Buffer::dense(ones.data(), DType::F32, {&count, 1}), Device::cuda()), y = copyTo(x, Device::cuda());
  std::array<Argument, 2> arguments{x, y};
  Function function = jit([](const Tensor& a, const Tensor& b) { return tanh(a * b + a); }, "f").specialise(arguments);
  std::vector<Array> result = function(arguments);
  std::array<Buffer, 1> results{result[0]};

  const std::string& text = function.program().text();
  weft_function* handle = nullptr;
  weft_parse(text.data(), text.size(), nullptr, &handle);
  std::array tensors{toDlpack(x), toDlpack(y), toDlpack(result[0])};
  weft_call call{tensors.data(), 2, &tensors[2], 1};
  weft_options options{};
  options.size = sizeof options;
  options.stream = perThreadStream;

  // The bare launch gives zeros for the sizes, so its threads do nothing: that can only flatter it. Like Weft's, it may
  // overlap the one before, which is the faster way.
  const cu::Driver& driver = cu::driver();
  Target target = targetOf(Device::cuda());
  std::string ptx = function.dump(arguments, target, {Stage::Ptx})[Stage::Ptx];
  cu::Handle library = nullptr, kernel = nullptr;
  cu::check(driver.loadLibrary(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0), "loading");
  cu::check(driver.findKernel(&kernel, library, function.explain(arguments, target).kernels[0].name.c_str()),
            "finding the kernel");
  cu::check(driver.loadKernel(&kernel, kernel), "loading the kernel");
  std::uint64_t zero = 0;
  std::vector<void*> parameters(16, &zero);
  cu::LaunchAttribute overlap{cu::LaunchAttribute::overlapWithPrevious, {1}};
  cu::LaunchConfig config{{1, 1, 1}, {128, 1, 1}, 0, options.stream, &overlap, overlapsLaunches(target) ? 1U : 0U};

  std::vector<std::pair<const char*, std::function<void()>>> ways{
      {"bare launch", [&] { cu::check(driver.launch(&config, kernel, parameters.data(), nullptr), "launching"); }},
      {"warm call from C++", [&] { function.run(arguments, results, {.stream = options.stream}); }},
      {"warm call from C", [&] {
         if (weft_run(handle, &call, &options) != WEFT_OK)
           throw std::runtime_error(weft_last_error());
       }}};
  std::vector<std::vector<double>> times(ways.size());
  for (int round = 0; round < 41; ++round)
    for (std::size_t way = 0; way < ways.size(); ++way)
      times[way].push_back(microsecondsPerCall(ways[way].second));
  for (std::size_t way = 0; way < ways.size(); ++way) {
    std::ranges::sort(times[way]);
    fmt::print("{}: {:.2f} us\n", ways[way].first, times[way][times[way].size() / 2]);
  }
  weft_function_free(handle);
}

} // namespace

int main() try { measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

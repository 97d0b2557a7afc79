// Times a warm call from C++ and from C beside a bare launch of the very same kernel.

#include "benchmarks/native_ways.h"
#include "runtime/cuda_driver.h"

#include <cstdio>

namespace {

using namespace weft;
using namespace weft::benchmarks;
namespace cu = runtime::cu;

void measure() {
  std::int64_t count = 1024;
  std::vector<float> ones(count, 1);
  Array x = copyTo(Buffer::dense(ones.data(), DType::F32, {&count, 1}), Device::cuda()), y = copyTo(x, Device::cuda());
  std::array<Argument, 2> arguments{x, y};
  Function function = jit([](const Tensor& a, const Tensor& b) { return tanh(a * b + a); }, "f").specialise(arguments);
  NativeCall call(function, {x, y});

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
  cu::LaunchConfig config{
      {1, 1, 1}, {128, 1, 1}, 0, NativeCall::stream(), &overlap, overlapsLaunches(target) ? 1U : 0U};

  std::vector<Way> ways = call.ways();
  ways.emplace_back("bare launch",
                    [&] { cu::check(driver.launch(&config, kernel, parameters.data(), nullptr), "launching"); });
  printMedians(ways);
}

} // namespace

int main() try { measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

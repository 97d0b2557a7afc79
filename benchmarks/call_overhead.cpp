// Times a warm call from C++ beside a bare launch of the very same kernel.

#include <weft/weft.h>

#include "runtime/cuda_driver.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

namespace {

using namespace weft;
namespace cu = runtime::cu;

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

  // The bare launch gives zeros for the sizes, so its threads do nothing: that can only flatter it.
  const cu::Driver& driver = cu::driver();
  cu::Handle module = nullptr, kernel = nullptr;
  cu::check(
      driver.loadModule(&module, function.dump(arguments, targetOf(Device::cuda()), {Stage::Ptx})[Stage::Ptx].c_str()),
      "loading");
  cu::check(driver.findFunction(&kernel, module, "weft_f_0"), "finding the kernel");
  std::uint64_t zero = 0;
  std::vector<void*> parameters(16, &zero);
  cu::LaunchConfig config{{1, 1, 1}, {128, 1, 1}, 0, nullptr, nullptr, 0};

  std::vector<double> bare, whole;
  for (int round = 0; round < 21; ++round) {
    bare.push_back(microsecondsPerCall(
        [&] { cu::check(driver.launch(&config, kernel, parameters.data(), nullptr), "launching"); }));
    whole.push_back(microsecondsPerCall([&] { function.run(arguments, results); }));
  }
  std::ranges::sort(bare);
  std::ranges::sort(whole);
  fmt::print("warm call from C++: {:.2f} us; bare launch: {:.2f} us\n", whole[whole.size() / 2], bare[bare.size() / 2]);
}

} // namespace

int main() try { measure(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

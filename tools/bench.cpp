#include "ir/fail.h"
#include "tools/inputs.h"
#include "tools/loaded.h"

#include <chrono>

namespace weft::cli {

Outcome bench(const Options& options) {
  Loaded loaded(options);
  const Callable& function = loaded.callable();
  Device device = loaded.device();
  Inputs inputs = Inputs(function, options, true).copiedTo(device);
  std::vector<Buffer> results = function.describeResults(inputs.arguments(), device);
  std::vector<Array> memory;
  memory.reserve(results.size());
  for (Buffer& result : results)
    result.data = memory.emplace_back(allocate(result.dtype, result.shape(), device)).data;

  auto secondsPerCall = [&](std::int64_t calls) {
    auto start = std::chrono::steady_clock::now();
    for (std::int64_t call = 0; call < calls; ++call)
      function.run(inputs.arguments(), results, {.device = device});
    synchronize(device);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(calls);
  };
  synchronize(device);
  double first = secondsPerCall(1);
  std::array<double, 9> rounds{};
  std::int64_t calls = 1;
  while (secondsPerCall(calls) * static_cast<double>(2 * calls * rounds.size()) < options.seconds)
    calls *= 2;
  std::ranges::generate(rounds, [&] { return secondsPerCall(calls); });
  std::ranges::sort(rounds);
  double median = rounds[rounds.size() / 2];

  bool compiled = stats().compiles > 0;
  const std::string& name = function.signature().name;
  const char* source = !loaded.function() ? "from the plan" : compiled ? "compiled" : "from the disk cache";
  Outcome outcome{
      fmt::format("{} on {} ({})\nfirst call  {:.2f} ms, {}\nwarm call   {:.2f} us (median of {} rounds of {}; "
                  "{:.2f} to {:.2f})\n",
                  name, device, describe(device), first * 1e3, source, median * 1e6, rounds.size(), calls,
                  rounds.front() * 1e6, rounds.back() * 1e6),
      {{"program", name},
       {"device", toString(device)},
       {"first_call_ms", first * 1e3},
       {"compiled", compiled},
       {"median_us", median * 1e6},
       {"min_us", rounds.front() * 1e6},
       {"max_us", rounds.back() * 1e6}}};
  if (!loaded.function())
    return outcome;
  Report report = loaded.function()->explain(inputs.arguments(), targetOf(device));
  std::int64_t bytes = 0;
  for (const Report::Kernel& kernel : report.kernels)
    bytes += kernel.bytes;
  double rate = static_cast<double>(bytes) / median / 1e9;
  outcome.text +=
      fmt::format("moves       {} bytes in {} kernel(s), {:.1f} GB/s\n", bytes, report.kernels.size(), rate);
  outcome.json.update({{"kernels", report.kernels.size()}, {"bytes", bytes}, {"gb_per_s", rate}});
  return outcome;
}

} // namespace weft::cli

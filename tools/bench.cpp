#include "ir/fail.h"
#include "tools/inputs.h"
#include "tools/limits.h"
#include "tools/loaded.h"

namespace weft::cli {
namespace {

using Times = std::vector<Callable::KernelTime>;

void listTimes(Outcome& outcome, const Times& times) {
  outcome.text += fmt::format("\n{:>10}  kernel\n", "us");
  for (const auto& [name, seconds] : times) {
    outcome.text += fmt::format("{:10.2f}  {}\n", seconds * 1e6, name);
    outcome.json["kernels"].push_back({{"name", name}, {"us", seconds * 1e6}});
  }
}

/// Each kernel is held against the limit that it is nearer to: of memory, or of arithmetic.
void listShares(Outcome& outcome, const Times& times, const Report& report, Limits limits) {
  outcome.text +=
      fmt::format("\n{:>10}  {:>8}  {:>8}  {:<18}  kernel\n", "us", "GB/s", "GFLOP/s", "share of the limit");
  for (std::size_t k = 0; k < times.size(); ++k) {
    const Report::Kernel& kernel = report.kernels.at(k);
    double seconds = times[k].seconds;
    auto perSecond = [&](std::int64_t work) { return kernel.blocks > 0 ? static_cast<double>(work) / seconds : 0; };
    double bytes = perSecond(kernel.bytes), operations = perSecond(kernel.operations),
           ofMemory = bytes / limits.bytesPerSecond(),
           ofArithmetic = operations > 0 ? operations / limits.operationsPerSecond(kernel.productType) : 0,
           share = std::max(ofMemory, ofArithmetic);
    const char* limit = ofArithmetic > ofMemory ? "arithmetic" : "memory";
    outcome.text += fmt::format("{:10.2f}  {:8.1f}  {:8.1f}  {:4.0f}% {:<12}  {}\n", seconds * 1e6, bytes / 1e9,
                                operations / 1e9, share * 100, limit, kernel.name);
    outcome.json["kernels"].push_back({{"name", kernel.name},
                                       {"us", seconds * 1e6},
                                       {"bytes", kernel.bytes},
                                       {"operations", kernel.operations},
                                       {"limit", limit},
                                       {"share_of_limit", share}});
  }
}

} // namespace

Outcome bench(const Options& options) {
  Progress progress;
  Loaded loaded(options);
  const Callable& function = loaded.callable();
  Device device = loaded.device();
  Inputs inputs = Inputs(function, options, true).copiedTo(device);
  Repeatable call{function, inputs.arguments(), inputs.makeResults(function, device), device};
  double first = call.seconds(1);
  bool compiled = stats().compiles > 0;
  Rounds rounds = measure(call, options.seconds, progress);

  const std::string& name = function.signature().name;
  const char* source = !loaded.function() ? "from the plan" : compiled ? "compiled" : "from the disk cache";
  Outcome outcome{
      fmt::format("{} on {} ({})\nfirst call  {:.2f} ms, {}\nwarm call   {:.2f} us (median of {} rounds of {}; "
                  "{:.2f} to {:.2f})\n",
                  name, device, describe(device), first * 1e3, source, rounds.median() * 1e6, rounds.seconds.size(),
                  rounds.calls, rounds.seconds.front() * 1e6, rounds.seconds.back() * 1e6),
      {{"program", name},
       {"device", toString(device)},
       {"first_call_ms", first * 1e3},
       {"compiled", compiled},
       {"median_us", rounds.median() * 1e6},
       {"min_us", rounds.seconds.front() * 1e6},
       {"max_us", rounds.seconds.back() * 1e6},
       {"kernels", Json::array()}}};
  Times times = measureKernels(call, std::clamp<std::int64_t>(rounds.calls, 3, 101), progress);
  if (!loaded.function()) {
    listTimes(outcome, times);
    return outcome;
  }
  Report report = loaded.function()->explain(call.arguments, targetOf(device), call.results);
  std::int64_t bytes = 0;
  for (const Report::Kernel& kernel : report.kernels)
    bytes += kernel.bytes;
  double rate = static_cast<double>(bytes) / rounds.median() / 1e9;
  outcome.text += fmt::format("moves       {} bytes, {:.1f} GB/s\n", bytes, rate);
  outcome.json.update({{"bytes", bytes}, {"gb_per_s", rate}});
  listShares(outcome, times, report, Limits(device, progress));
  return outcome;
}

} // namespace weft::cli

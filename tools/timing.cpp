#include "tools/timing.h"

#include "ir/fail.h"

#include <iostream>

namespace weft::cli {

using Clock = std::chrono::steady_clock;

void Progress::report(std::string_view doing) {
  if (Clock::now() - last_ < std::chrono::seconds(2))
    return;
  std::cerr << "weft: " << doing << '\n';
  last_ = Clock::now();
}

double Repeatable::seconds(std::int64_t calls) const {
  synchronize(device);
  Clock::time_point start = Clock::now();
  for (std::int64_t call = 0; call < calls; ++call)
    function.run(arguments, results, {.device = device});
  synchronize(device);
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(calls);
}

Rounds measure(const Repeatable& call, double seconds, Progress& progress) {
  Rounds rounds;
  while (call.seconds(rounds.calls) * static_cast<double>(2 * rounds.calls * rounds.seconds.size()) < seconds)
    rounds.calls *= 2;
  for (std::size_t round = 0; round < rounds.seconds.size(); ++round) {
    progress.report(
        fmt::format("timing {}, round {} of {}", call.function.signature().name, round + 1, rounds.seconds.size()));
    rounds.seconds[round] = call.seconds(rounds.calls);
  }
  std::ranges::sort(rounds.seconds);
  return rounds;
}

std::vector<Callable::KernelTime> measureKernels(const Repeatable& call, std::int64_t calls, Progress& progress) {
  std::vector<std::vector<Callable::KernelTime>> runs;
  while (std::ssize(runs) < calls) {
    progress.report(fmt::format("timing each kernel, call {} of {}", runs.size() + 1, calls));
    runs.push_back(call.function.timeKernels(call.arguments, call.results, {.device = call.device}));
  }
  std::vector<Callable::KernelTime> medians;
  for (std::size_t k = 0; k < runs[0].size(); ++k) {
    std::ranges::nth_element(runs, runs.begin() + calls / 2, {}, [&](const auto& run) { return run[k].seconds; });
    medians.push_back(runs[calls / 2][k]);
  }
  return medians;
}

} // namespace weft::cli

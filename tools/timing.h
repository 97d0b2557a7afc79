#pragma once

#include "tools/options.h"

#include <chrono>

namespace weft::cli {

/// Says on standard error what a command is doing, once that has taken long enough for someone to wonder.
class Progress {
public:
  void report(std::string_view doing);

private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

/// A call that is ready to be made again and again.
struct Repeatable {
  const Callable& function;
  std::vector<Argument> arguments;
  std::vector<Buffer> results;
  Device device;

  /// Makes it this many times, and returns the mean.
  double seconds(std::int64_t calls) const;
};

/// The seconds that a warm call took in each of several rounds, in rising order.
struct Rounds {
  std::int64_t calls = 1;
  std::array<double, 9> seconds{};

  double median() const { return seconds[seconds.size() / 2]; }
};
Rounds measure(const Repeatable& call, double seconds, Progress& progress);

/// The median time of each kernel.
std::vector<Callable::KernelTime> measureKernels(const Repeatable& call, std::int64_t calls, Progress& progress);

} // namespace weft::cli

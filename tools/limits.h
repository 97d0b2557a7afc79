#pragma once

#include "tools/timing.h"

namespace weft::cli {

/// The most that a device can do, taken to be what a large plain copy or matrix product reaches on it now. Each is
/// measured when it is first asked for.
class Limits {
public:
  Limits(Device device, Progress& progress) : device_(device), progress_(progress) {}

  double bytesPerSecond();
  double operationsPerSecond(DType dtype);

private:
  using Work = std::function<Tensor(const Tensor&)>;
  /// Doubles the side of a square matrix up to `longest`, or until a call is slow, and returns the last side to this
  /// power over the seconds that it took.
  double rate(const std::string& name, DType dtype, const Work& work, std::int64_t longest, int power);

  Device device_;
  Progress& progress_;
  std::optional<double> bytes_;
  std::map<DType, double> operations_;
};

} // namespace weft::cli

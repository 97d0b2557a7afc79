#pragma once

#include "tools/options.h"

namespace weft::cli {

/// The file that a command runs: a program or a plan.
class Loaded {
public:
  explicit Loaded(const Options& options);

  const Callable& callable() const;
  /// Null for a plan.
  const Function* function() const { return std::get_if<Function>(&held_); }
  /// `--device`, or else a plan's kind of device, or else the GPU if there is one.
  Device device() const { return device_; }

private:
  std::variant<Function, Prepared> held_;
  Device device_;
};

} // namespace weft::cli

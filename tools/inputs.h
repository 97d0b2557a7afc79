#pragma once

#include "tools/placement.h"

namespace weft::cli {

/// A program's arguments and the memory behind them.
class Inputs {
public:
  /// Takes files, scalars, sizes and layouts from the command line. Tensors without a file get seeded random data if
  /// `withData`, and otherwise only a shape.
  Inputs(const Callable& function, const Options& options, bool withData);

  /// The same values in fresh memory.
  Inputs copiedTo(Device device) const;
  const std::vector<Argument>& arguments() const { return arguments_; }
  /// Fresh memory for the results, which lives as long as these inputs do.
  std::vector<Buffer> makeResults(const Callable& function, Device device);

private:
  void keep(std::size_t position, const Placed& placed);
  void place(std::size_t position, const Placement& placement);

  std::vector<Argument> arguments_;
  /// By position among the arguments and then the results.
  std::map<std::size_t, Placed> memory_;
  std::map<std::size_t, Placement> placements_;
};

} // namespace weft::cli

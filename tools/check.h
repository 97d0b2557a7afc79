#pragma once

#include "tools/inputs.h"

namespace weft::cli {

/// What a run leaves behind, in host memory: the results, then the arguments that were written to.
class Outputs {
public:
  /// Runs kernels on inputs that are on the device.
  static Outputs of(const Callable& function, Inputs inputs, Device device);
  /// Runs the interpreter, on a copy of them.
  static Outputs interpreted(const Program& program, const Inputs& inputs);

  std::vector<Buffer> buffers;

private:
  Outputs(const Callable& function, Inputs inputs, std::vector<Buffer> results);

  Inputs inputs_;
  std::vector<Array> copies_;
};

Tolerance toleranceOf(const Options& options, DType dtype);

/// Says where a program that does not match the interpreter first goes wrong.
void findCause(Outcome& outcome, const Options& options, const Function& function, const Inputs& inputs, Device device,
               const Outputs& reference);

} // namespace weft::cli

#pragma once

#include "codegen/space.h"

namespace weft::codegen::cuda {

/// Which positions each GPU thread computes. Along an axis, a thread with coordinate `c` holds the positions
/// `(c + r * spacing) * vector + v`, for `r < repeat` and `v < vector`.
struct MapSchedule {
  struct Axis {
    int vector = 1;
    int repeat = 1;
    int spacing = 0;
  };
  /// A thread's number in the grid is read as digits, lowest first. Each adds `digit * scale` to one coordinate.
  struct Digit {
    int axis;
    Size radix;
    Size scale;
  };

  std::vector<Axis> axes;
  std::vector<Digit> digits;
  int threads = 256;
  Size blocks;
  bool wideIndices = false;
  std::string description;
};

/// Reshapes the space to suit the GPU and chooses how to cover it.
MapSchedule scheduleMap(Space& space);

} // namespace weft::codegen::cuda

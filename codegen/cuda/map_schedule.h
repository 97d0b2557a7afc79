#pragma once

#include "codegen/space.h"

namespace weft::codegen::cuda {

/// A graph, and the positions at which each GPU thread computes it. Along an axis, a thread with coordinate `c` holds
/// the positions
/// `(c + r * spacing) * vector + v`, for `r < repeat` and `v < vector`.
struct Sweep {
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

  ElementGraph graph;
  std::vector<Axis> axes;
  std::vector<Digit> digits = {};

  /// Along a lone axis, the elements after the last whole vector go to one more thread each.
  bool hasTailThreads() const { return axes.size() == 1 && axes[0].repeat == 1; }
};

struct MapSchedule {
  /// With a barrier between each and the next. All give a block the same positions.
  std::vector<Sweep> sweeps;
  int threads = 256;
  Size blocks;
  bool wideIndices = false;
  /// As in `FoldSchedule`. Left alone, the assembler saves registers by making loads wait for each other.
  int residentBlocks = 0;
  std::string description;
};

/// Reshapes the space to suit the GPU and chooses how to cover it.
MapSchedule scheduleMap(Space& space);

} // namespace weft::codegen::cuda

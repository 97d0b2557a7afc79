#pragma once

#include "codegen/space.h"

namespace weft::codegen::cpu {

/// How a CPU covers a space. A task is a block of rows by columns at one position of the other axes. Within it, each
/// step takes `rows` rows by one vector of columns. The columns are the innermost axis.
struct MapSchedule {
  int lanes = 8;
  int rows = 1;
  /// The axis of the rows, or -1 if the space has just one.
  int rowAxis = -1;
  Size blockRows = 1, blockColumns;
  /// How many blocks there are along each axis.
  Shape blocks;

  /// The graph for a vector that lies clear of every boundary, where its addresses step evenly along the lanes. Its
  /// innermost axis stands for the first lane's column, to which `laneSymbol` is added.
  ElementGraph interior;
  /// All non-negative at the positions where that graph is right.
  Shape interiorProvided;

  bool wideIndices = false;
  std::string description;
};

inline constexpr const char* laneSymbol = "lane";

/// Reshapes the space to suit a CPU with vectors of this many bytes and chooses how to cover it.
MapSchedule scheduleMap(Space& space, int vectorBytes);

} // namespace weft::codegen::cpu

#pragma once

#include "codegen/products.h"

namespace weft::codegen {

/// What the ranges of the values over a tile of rows × columns say of it. The nodes are added to the space's graph, and
/// are to be computed at the tile's first row and column.
struct TileRanges {
  /// True only if the tile would leave every fold's state as it is.
  std::optional<int> hidden;
  /// True only if each of these conditions has the given value all over the tile, so that no mask hides anything.
  std::optional<int> open;
  std::vector<std::pair<int, bool>> settled;

  /// A node that moves along just one of the two axes, and whose range has to be found by looking at it. `low` and
  /// `high` stand for the answer, and have to be supplied.
  struct Line {
    int node;
    Size axis;
    int low, high;
  };
  std::vector<Line> lines;

  bool any() const { return hidden || open; }
};

TileRanges findTileRanges(Space& space, int rows, int columns);

} // namespace weft::codegen

#pragma once

// Asks, at run time, whether a tile of products is hidden or open.

#include "codegen/tile.h"
#include "codegen/tile_ranges.h"

namespace weft::codegen {

struct Verdict {
  Val hidden, open;
};
/// Neighbouring lanes that judge one tile together, each looking at a share of its rows and columns. This thread is the
/// `own`th.
struct Judges {
  int count = 1;
  Val own = {};
  std::function<Vals(const Vals&, int distance)> partner = {};
};
/// `corner` is the tile's first position. An open tile also lies wholly within the columns.
Verdict judgeTile(const ProductGraph& products, const TileRanges& ranges, const Indices& indices, TileMemory& memory,
                  const Shape& corner, int rows, int columns, const Judges& judges = {});

} // namespace weft::codegen

#pragma once

#include "codegen/tile_ranges.h"

namespace weft::codegen::cpu {

/// A task takes a block of rows × columns, or with folds each such block of its rows in turn. It packs the operands for
/// a stretch of the depth, and multiplies them a few rows by a few vectors at a time, in registers.
struct ProductSchedule {
  int lanes = 1;
  int rows = 0, columns = 0, depth = 0;
  int heldRows = 0, heldVectors = 2;
  /// Those of a second product, rounded up to whole panels.
  int values = 0;
  TileRanges ranges = {};
  /// Set if the kernel is to be split instead.
  std::optional<Size> partLength = {};
  std::string description;

  int panel() const { return heldVectors * lanes; }
};

ProductSchedule scheduleProducts(Space& space, int vectorBytes);

} // namespace weft::codegen::cpu

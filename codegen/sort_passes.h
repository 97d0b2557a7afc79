#pragma once

// Turns a sort into kernels. What computes its operands goes into the first, and what uses its results into the last.

#include "codegen/space.h"

namespace weft::codegen {

/// A graph from a key to an unsigned integer in the sort's order, in which NaN is largest and zeros are equal.
Combiner keyOrder(DType dtype, bool nonNegative, bool descending);

/// What a target can do.
struct SortLimits {
  /// The longest row in which each element counts those before it, and the longest that one team sorts on the chip.
  int counted, resident;
  /// A longer row is moved once for each digit, in parts of this length.
  int part;
  /// Whether a team's stores combine in the order of their positions and give what was there. If so, a tally can
  /// stand in for a partition.
  bool combinesInOrder;
};

std::vector<Pass> planSort(Space space, const SortLimits& limits, const AddScratch& addScratch);

} // namespace weft::codegen

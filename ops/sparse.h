#pragma once

// What the files of sparse ops share.

#include <weft/sparse.h>

#include "ops/folds.h"

namespace weft::sparse {

/// Adds axes of one element at the end, so that a tensor lines up with another from the front.
Tensor trailing(Tensor x, int rank);
/// The sum of each segment of the first axis, in the terms' own dtype.
Tensor segmentSums(const Tensor& terms, const Tensor& offsets);
/// The offsets of rows, given each entry's in rising order.
Tensor offsetsOfRows(const Tensor& rows, const Size& height, DType dtype);
/// The dtype of a new pattern's indices: that of an old one's, unless they may be too large for it.
DType indexType(Trace& trace, DType like, const Size& largest);
void requireEqual(Trace& trace, const Size& a, const Size& b, std::string_view what);

/// Entries sorted by place, with those that share one joined.
struct Merged {
  Pattern pattern;
  /// The entries in the order of their places, the offsets of each place's, and each entry's place.
  Tensor order, starts, places;
  /// Any values that were given, in that order.
  State values;

  /// Of the first of those, for each place.
  Tensor sums() const;
};
Merged merge(Trace& trace, const Tensor& rows, const Tensor& columns, const Size& height, const Size& width,
             DType indices, const State& values = {});

} // namespace weft::sparse

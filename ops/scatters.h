#pragma once

#include <weft/reductions.h>

#include "ops/aliases.h"

namespace weft::ops {

/// Adds a scatter whose index map is in terms of the axes of `values`. The indices have its leading axes.
Tensor addScatter(Trace& trace, const Tensor& base, const Tensor& values, const std::vector<Tensor>& indices,
                  IndexMap map, const Binary& combine, bool unique);

/// The same where the indices' axes are those from `first` on, and `values` is still to be broadcast to `shape`.
Tensor scatterAt(Trace& trace, const Tensor& base, const Tensor& values, const Shape& shape, int first,
                 const std::vector<Tensor>& indices, IndexMap map, const Binary& combine = {}, bool unique = false);

/// A value converted and broadcast, as a store does it.
Tensor fitted(Trace& trace, const Tensor& value, DType dtype, const Shape& shape);

} // namespace weft::ops

#pragma once

// Sorts are stable in both directions. For them and for searches, NaN is largest and the two zeros are equal.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// Puts the keys in order along an axis, and moves each of the values with them. Returns the keys, then the values.
/// `below` promises that the keys are integers from 0 to just below it, which spares passes.
std::vector<Tensor> sort_by_key(const Operand& keys, const std::vector<Tensor>& values, int axis = -1,
                                bool descending = false, const std::optional<Size>& below = {});
Tensor sort(const Operand& x, int axis = -1, bool descending = false);
Tensor argsort(const Operand& x, int axis = -1, bool descending = false);

/// Where each key would go in the last axis of `sorted`: before equal elements, or with `right` after them. The keys'
/// leading axes are the other axes of `sorted`. With `low` or `high`, only that range need be sorted, and is searched.
Tensor search(const Operand& sorted, const Tensor& keys, bool right = false, const std::optional<Tensor>& low = {},
              const std::optional<Tensor>& high = {});

} // namespace weft
#pragma GCC visibility pop

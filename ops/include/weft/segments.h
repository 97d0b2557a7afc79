#pragma once

// Ragged axes. Offsets start at 0, never fall and end at the number of entries; segment `s` is the entries from
// `offsets[s]` up to `offsets[s + 1]`. Reductions and scans take offsets too.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

struct Expanded {
  Tensor segment, position;
};
/// For each of `size` entries, its segment and its position there. Neither is stored unless it is a result.
Expanded expand(const Operand& offsets, const Size& size);
/// The same for segments of these lengths. The number of entries depends on data, and must not be above `limit`.
Expanded expand_counts(const Operand& counts, const Size& limit);
/// 0, and then the running sums.
Tensor offsets_of(const Operand& counts);

} // namespace weft
#pragma GCC visibility pop

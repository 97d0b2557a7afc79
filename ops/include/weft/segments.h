#pragma once

// Ragged axes. Offsets start at 0, never fall and end at the number of entries; segment `s` is the entries from
// `offsets[s]` up to `offsets[s + 1]`. Reductions and scans take offsets too.

#include <weft/reductions.h>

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

struct GroupBounds {
  /// The keys are integers from 0 to just below this.
  Size below;
  /// A promise that no segment has more entries. Up to `groupsOnChip`, that spares a sort and storing the entries.
  std::optional<Size> longest = {};
};
inline constexpr std::int64_t groupsOnChip = 3072;

/// The offsets that `group` would give.
Tensor group_offsets(const Operand& keys, const Tensor& offsets, const GroupBounds& bounds);
/// Those offsets, the last of them, and their largest step. With these, results need no room to spare.
struct GroupSizes {
  Tensor offsets;
  Size total, longest;
};

struct Grouped {
  Tensor offsets, keys;
  State values;
};
/// Each segment's distinct keys in rising order, and for each key its values, combined in the entries' order.
Grouped group(const Operand& keys, const State& values, const Combiner& combine, const Tensor& offsets,
              const GroupBounds& bounds, const std::optional<GroupSizes>& sizes = {});

} // namespace weft
#pragma GCC visibility pop

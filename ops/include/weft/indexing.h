#pragma once

// Reading and writing by index.

#include <weft/reductions.h>

#pragma GCC visibility push(default)
namespace weft {

struct Slice {
  std::optional<Size> start = {}, stop = {};
  std::int64_t step = 1;
};
struct NewAxis {};
struct Ellipsis {};
/// One entry between NumPy's brackets. An integer, fixed or run-time, is a `Tensor` too.
using Index = std::variant<Tensor, Slice, NewAxis, Ellipsis>;

/// `x[indices]` by NumPy's rules: negative indices count from the end, and the result is a view unless an index is a
/// tensor with axes. An index out of range is an error. A bool tensor stands for the positions at which it is true.
Tensor index(const Operand& x, const std::vector<Index>& indices);

/// `target[...] = value`, broadcasting and converting the value. If the target is an argument or a view of one, the
/// program writes to the caller's array, and touches only the elements written.
void assign(const Operand& target, const Tensor& value);
/// `target[indices] = value`. Of elements that go to one place, the last wins.
void assign(const Operand& target, const std::vector<Index>& indices, const Tensor& value);
/// A new tensor: `x` with `x[indices]` replaced.
Tensor update(const Operand& x, const std::vector<Index>& indices, const Tensor& value);

struct GatherOptions {
  /// What an index outside `[0, n)` gives: an error if checked, `fill` if constant, the nearest element for edge.
  Boundary boundary = Boundary::Checked;
  Tensor fill = 0;
  /// Broadcast with the indices. Where it is false, the index is ignored and the result is `fill`.
  std::optional<Tensor> mask = {};
};

/// The slices of `x` at these indices along an axis. The indices' axes take that axis's place.
Tensor gather(const Operand& x, const Tensor& indices, int axis = 0, const GatherOptions& options = {});
/// As `gather`, but negative indices count from the end, and without an axis `x` is flattened.
Tensor take(const Operand& x, const Tensor& indices, std::optional<int> axis = {});
/// Element `p` is `x` at `p`, with the coordinate along the axis taken from `indices[p]`.
Tensor take_along_axis(const Operand& x, const Tensor& indices, int axis = -1);

struct ScatterOptions {
  /// An index outside `[0, n)` is an error if checked, is dropped if constant, and is moved inside by edge or repeat.
  Boundary boundary = Boundary::Checked;
  /// Broadcast with the indices. Where it is false, the index is ignored.
  std::optional<Tensor> mask = {};
  /// A promise that no two indices are equal, which spares a sort.
  bool unique = false;
};

/// A new tensor: `x` with each slice of `values` combined into the slice at its index, in the order of the indices.
/// `values` broadcasts to the shape that `gather` would give. The combiner must be associative; with none, the last
/// wins.
Tensor scatter(const Operand& x, const Tensor& indices, const Tensor& values, const Binary& combine = {}, int axis = 0,
               const ScatterOptions& options = {});

struct Histogram {
  Tensor counts, edges;
};
/// NumPy's histogram with equal bins over a range, by default that of the data.
Histogram histogram(const Operand& x, const Size& bins, const std::optional<std::pair<Tensor, Tensor>>& range = {},
                    const std::optional<Tensor>& weights = {});
/// The same between rising edges.
Histogram histogram(const Operand& x, const Located& edges, const std::optional<Tensor>& weights = {});

} // namespace weft
#pragma GCC visibility pop

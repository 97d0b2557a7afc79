#pragma once

// Ops that only rearrange elements. They move no data of their own: their index arithmetic fuses into whatever reads
// or writes them. Where NumPy returns a view, so do these.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// The general view: element `p` of the result is `x` at the coordinates, which are written in terms of
/// `IndexMap::axis`.
Tensor view(const Operand& x, const Shape& shape, const Shape& coordinates, Boundary boundary = Boundary::Checked,
            const Tensor& value = 0);

struct Window {
  /// Signed, and possibly far outside. Each is an integer known to the host or an integer tensor of rank 0.
  std::vector<Tensor> offsets;
  Shape sizes;
  Boundary boundary = Boundary::Constant;
  Tensor value = 0;
  /// The step along each axis of `x`; empty means 1.
  Shape strides = {};
  /// Axis `k` of the result is axis `permutation[k]` of the window; empty means in order.
  std::vector<int> permutation = {};
};

/// Along each axis, element `i` is `x[offset + i * stride]`, with the boundary rule outside `x`. Slicing the result
/// keeps the bounds of the whole of `x`. Writing to it drops what falls outside.
Tensor window(const Operand& x, const Window& options);

Tensor broadcast_to(const Operand& x, const Shape& shape);
std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors);
/// One size may be -1, to be worked out.
Tensor reshape(const Operand& x, const Shape& shape);
Tensor permute_dims(const Operand& x, const std::vector<int>& axes);
Tensor swapaxes(const Operand& x, int first, int second);
inline Tensor matrix_transpose(const Operand& x) { return swapaxes(x, -2, -1); }
Tensor moveaxis(const Operand& x, int source, int destination);
Tensor expand_dims(const Operand& x, int axis);
/// Without axes, these take all that apply.
Tensor squeeze(const Operand& x, const std::optional<std::vector<int>>& axes = {});
Tensor flip(const Operand& x, const std::optional<std::vector<int>>& axes = {});
Tensor diagonal(const Operand& x, const Size& offset = 0);
/// Equal parts along an axis.
std::vector<Tensor> split(const Operand& x, int parts, int axis = 0);

// These give new tensors, as NumPy's do.
Tensor roll(const Operand& x, const Tensor& shift, std::optional<int> axis = {});
/// `widths` has the counts before and after each axis.
Tensor pad(const Operand& x, const std::vector<std::pair<Size, Size>>& widths, Boundary boundary = Boundary::Constant,
           const Tensor& value = 0);
Tensor tile(const Operand& x, const Shape& repetitions);
Tensor repeat(const Operand& x, const Size& repeats, std::optional<int> axis = {});
Tensor concat(const std::vector<Tensor>& tensors, int axis = 0);
Tensor stack(const std::vector<Tensor>& tensors, int axis = 0);

} // namespace weft
#pragma GCC visibility pop

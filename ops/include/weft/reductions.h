#pragma once

// Reductions. All are compositions of `reduce` and elementwise ops, and fuse with what surrounds them as yours would.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// One axis, several, or by default all. With offsets, each segment of one axis, which then has an element for each.
struct Axes {
  Axes() = default;
  Axes(int axis) : list(std::vector{axis}) {}
  Axes(std::vector<int> axes) : list(std::move(axes)) {}
  Axes(std::initializer_list<int> axes) : list(axes) {}
  Axes(int axis, const Tensor& offsets) : list(std::vector{axis}), offsets(offsets) {}
  std::optional<std::vector<int>> list;
  std::optional<Tensor> offsets;
};

/// A state is one or more scalars.
using State = std::vector<Tensor>;
/// Must be associative. It is traced once, on scalars, and may use run-time scalars but no tensor.
using Combiner = std::function<State(const State& earlier, const State& later)>;

/// A combiner of single scalars, or a test of two.
using Binary = std::function<Tensor(const Tensor& earlier, const Tensor& later)>;

/// Combines `initial` with the elements of `xs` along the axes, in row-major order. The combiner need not commute.
/// Without `initial` the axes, or every segment, must not be empty.
State reduce(const State& xs, const Combiner& combine, const std::optional<State>& initial, const Axes& axes = {},
             bool keepdims = false);

/// Bools and integers are summed and multiplied as i64, or u64 if unsigned.
Tensor sum(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Operand& x, const Axes& axes = {}, bool keepdims = false);
/// NaN propagates. An empty axis is an error; an empty segment gives the highest or the lowest value of the dtype.
Tensor min(const Located& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Located& x, const Axes& axes = {}, bool keepdims = false);
/// The first extreme, with NaN counting as one. Over several axes, its row-major position among them. In a segment, its
/// position there, or -1 if it is empty.
Tensor argmin(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmax(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Operand& x, const Axes& axes = {}, bool keepdims = false);
/// The divisor is the count less `correction`. Python's `std` is `stddev` here.
Tensor var(const Operand& x, const Axes& axes = {}, bool keepdims = false, const Tensor& correction = 0);
Tensor stddev(const Operand& x, const Axes& axes = {}, bool keepdims = false, const Tensor& correction = 0);

Tensor softmax(const Operand& x, const Axes& axes = -1);
Tensor log_softmax(const Operand& x, const Axes& axes = -1);
Tensor layer_norm(const Operand& x, const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  const Tensor& eps = 1e-5, const Axes& axes = -1);
Tensor rms_norm(const Operand& x, const std::optional<Tensor>& weight = {}, const Tensor& eps = 1e-5,
                const Axes& axes = -1);
/// The loss of each row: `logsumexp(logits) - logits[label]`, or 0 where the label is `ignoreIndex`. Any other label
/// outside the classes is an error.
Tensor cross_entropy(const Operand& logits, const Tensor& labels, int axis = -1, const Tensor& ignoreIndex = -100);

} // namespace weft
#pragma GCC visibility pop

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/scans.h>
#include <weft/views.h>

#include "ops/folds.h"

#include <numbers>

namespace weft {
namespace {

using namespace ops;

/// Each element's predecessor in the scan. The first has none, and reads zero.
Tensor previous(const Tensor& x, int axis, bool reverse = false) {
  Window options{std::vector<Tensor>(x.rank(), 0), x.shape()};
  options.offsets[axis] = reverse ? 1 : -1;
  return window(x, options);
}

Tensor isFirst(const Shape& shape, int axis, bool reverse = false) {
  return ~previous(full(shape, true), axis, reverse);
}

/// An exclusive scan is the inclusive one of the predecessors, with the seed wherever a run starts.
State shifted(Trace& trace, const State& xs, const State& initial, const Tensor& starts, int axis, bool reverse) {
  State state = conform(trace, initial, xs, "the initial state");
  for (auto [seed, x] : llvm::zip(state, xs))
    seed = where(starts, seed, previous(x, axis, reverse));
  return state;
}

State broadcastState(Trace& trace, const State& xs) {
  if (xs.empty())
    trace.refuse("needs at least one tensor");
  return broadcast_arrays(xs);
}

State scanAlong(const State& xs, const Combiner& combine, std::optional<int> axis, bool reverse) {
  State state = xs;
  for (Tensor& x : state)
    x = axis ? x : reshape(x, {-1});
  return scan(state, combine, axis.value_or(0), reverse);
}

} // namespace

State scan(const State& xs, const Combiner& combine, int axis, bool reverse, const std::optional<State>& initial) {
  Scope trace("scan");
  State state = broadcastState(*trace, xs);
  axis = normaliseAxis(*trace, axis, state[0].rank());
  if (initial)
    state = shifted(*trace, state, *initial, isFirst(state[0].shape(), axis, reverse), axis, reverse);
  return addFold(*trace, state, combine, {.axes = {axis}, .reverse = reverse});
}

State scan_by_heads(const State& values, const Operand& heads, const Combiner& combine,
                    const std::optional<State>& initial) {
  Scope trace("scan_by_heads", heads);
  State state = values;
  state.push_back(astype(heads, DType::Bool));
  state = broadcastState(*trace, state);
  Tensor starts = state.back();
  int axis = normaliseAxis(*trace, -1, starts.rank());
  state.pop_back();
  if (initial)
    state = shifted(*trace, state, *initial, starts | isFirst(starts.shape(), axis), axis, false);
  state.push_back(starts);
  // The flag says that a run starts somewhere in what the state covers, which then takes nothing from before.
  auto segmented = [&](State a, State b) {
    Tensor either = a.back() | b.back(), restarts = b.back();
    a.pop_back();
    b.pop_back();
    State result = conform(*trace, combine(a, b), values, "the combiner's result");
    for (auto [both, later] : llvm::zip(result, b))
      both = where(restarts, later, both);
    result.push_back(either);
    return result;
  };
  State results = scan(state, segmented, axis);
  results.pop_back();
  return results;
}

State scan_by_key(const Operand& keys, const State& values, const Combiner& combine,
                  const std::function<Tensor(const Tensor&, const Tensor&)>& equal,
                  const std::optional<State>& initial) {
  Scope trace("scan_by_key", keys);
  return scan_by_heads(values, logical_not(equal(previous(keys, normaliseAxis(*trace, -1, keys.rank())), keys)),
                       combine, initial);
}

Tensor cumsum(const Operand& x, std::optional<int> axis, bool reverse) {
  Scope trace("cumsum", x);
  return scanAlong({widened(x)}, memberwise(ScalarOp::Add), axis, reverse)[0];
}

Tensor cumprod(const Operand& x, std::optional<int> axis, bool reverse) {
  Scope trace("cumprod", x);
  return scanAlong({widened(x)}, memberwise(ScalarOp::Multiply), axis, reverse)[0];
}

Tensor cummax(const Operand& x, std::optional<int> axis, bool reverse) {
  Scope trace("cummax", x);
  return scanAlong({x}, memberwise(ScalarOp::Maximum), axis, reverse)[0];
}

Tensor cummin(const Operand& x, std::optional<int> axis, bool reverse) {
  Scope trace("cummin", x);
  return scanAlong({x}, memberwise(ScalarOp::Minimum), axis, reverse)[0];
}

Tensor logcumsumexp(const Operand& x, std::optional<int> axis, bool reverse) {
  Scope trace("logcumsumexp", x);
  // The state (m, s) stands for m + log(s), so combining takes one exponential and no logarithm. The smaller side's
  // share is at most 1, and shrinks faster than the rounding of its exponent grows.
  auto combine = [](const State& a, const State& b) {
    Tensor share = exp2(where(equal(a[0], b[0]), 0, abs(a[0] - b[0]) * -std::numbers::log2e)), left = a[0] > b[0];
    return State{maximum(a[0], b[0]), where(left, a[1], b[1]) + where(left, b[1], a[1]) * share};
  };
  Tensor real = inexact(x);
  State state = scanAlong({real, ones_like(real)}, combine, axis, reverse);
  return state[0] + log(state[1]);
}

} // namespace weft

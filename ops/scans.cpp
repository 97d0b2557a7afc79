#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/scans.h>
#include <weft/segments.h>
#include <weft/views.h>

#include "ops/folds.h"

#include <numbers>

namespace weft {
namespace {

using namespace ops;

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

State scanAlong(const State& xs, const Combiner& combine, std::optional<int> axis, bool reverse,
                const std::optional<Tensor>& offsets) {
  State state = xs;
  for (Tensor& x : state)
    x = axis ? x : reshape(x, {-1});
  return scan(state, combine, axis.value_or(0), reverse, {}, offsets);
}

/// The heads are where runs start in the scan's own direction.
State scanRuns(Trace& trace, const State& values, const Tensor& heads, const Combiner& combine,
               const std::optional<State>& initial, int axis, bool reverse) {
  State state = values;
  state.push_back(heads);
  state = broadcastState(trace, state);
  Tensor starts = state.back();
  axis = normaliseAxis(trace, axis, starts.rank());
  state.pop_back();
  if (initial)
    state = shifted(trace, state, *initial, starts | isFirst(starts.shape(), axis, reverse), axis, reverse);
  state.push_back(starts);
  State results = scan(state, segmented(trace, combine, values), axis, reverse);
  results.pop_back();
  return results;
}

} // namespace

State scan(const State& xs, const Combiner& combine, int axis, bool reverse, const std::optional<State>& initial,
           const std::optional<Tensor>& offsets) {
  Scope trace("scan");
  State state = broadcastState(*trace, xs);
  axis = normaliseAxis(*trace, axis, state[0].rank());
  if (offsets) {
    Size count = state[0].shape()[axis];
    Expanded entries = expand(*offsets, count);
    Tensor heads = reverse ? equal(astype(gather(*offsets, entries.segment + 1, 0, {Boundary::Edge}), DType::I64),
                                   arange(1, count + 1))
                           : equal(entries.position, 0);
    return scanRuns(*trace, state, alongAxis(*trace, heads, axis, state[0].rank()), combine, initial, axis, reverse);
  }
  if (initial)
    state = shifted(*trace, state, *initial, isFirst(state[0].shape(), axis, reverse), axis, reverse);
  return addFold(*trace, state, combine, {.axes = {axis}, .reverse = reverse});
}

State scan_by_heads(const State& values, const Operand& heads, const Combiner& combine,
                    const std::optional<State>& initial) {
  Scope trace("scan_by_heads", heads);
  return scanRuns(*trace, values, astype(heads, DType::Bool), combine, initial, -1, false);
}

State scan_by_key(const Operand& keys, const State& values, const Combiner& combine, const Binary& equal,
                  const std::optional<State>& initial) {
  Scope trace("scan_by_key", keys);
  return scan_by_heads(values, logical_not(equal(previous(keys, normaliseAxis(*trace, -1, keys.rank())), keys)),
                       combine, initial);
}

Tensor cumsum(const Operand& x, std::optional<int> axis, bool reverse, const std::optional<Tensor>& offsets) {
  Scope trace("cumsum", x);
  return scanAlong({widened(x)}, memberwise(ScalarOp::Add), axis, reverse, offsets)[0];
}

Tensor cumprod(const Operand& x, std::optional<int> axis, bool reverse, const std::optional<Tensor>& offsets) {
  Scope trace("cumprod", x);
  return scanAlong({widened(x)}, memberwise(ScalarOp::Multiply), axis, reverse, offsets)[0];
}

Tensor cummax(const Operand& x, std::optional<int> axis, bool reverse, const std::optional<Tensor>& offsets) {
  Scope trace("cummax", x);
  return scanAlong({x}, memberwise(ScalarOp::Maximum), axis, reverse, offsets)[0];
}

Tensor cummin(const Operand& x, std::optional<int> axis, bool reverse, const std::optional<Tensor>& offsets) {
  Scope trace("cummin", x);
  return scanAlong({x}, memberwise(ScalarOp::Minimum), axis, reverse, offsets)[0];
}

Tensor logcumsumexp(const Operand& x, std::optional<int> axis, bool reverse, const std::optional<Tensor>& offsets) {
  Scope trace("logcumsumexp", x);
  // The state (m, s) stands for m + log(s), so combining takes one exponential and no logarithm. The smaller side's
  // share is at most 1, and shrinks faster than the rounding of its exponent grows.
  auto combine = [](const State& a, const State& b) {
    Tensor share = exp2(where(equal(a[0], b[0]), 0, abs(a[0] - b[0]) * -std::numbers::log2e)), left = a[0] > b[0];
    return State{maximum(a[0], b[0]), where(left, a[1], b[1]) + where(left, b[1], a[1]) * share};
  };
  Tensor real = precise(x);
  State state = scanAlong({real, ones_like(real)}, combine, axis, reverse, offsets);
  return restored(state[0] + log(state[1]), x);
}

} // namespace weft

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/sorting.h>

#include "ops/folds.h"

namespace weft {

using namespace ops;

namespace {

/// NumPy's bins are in f64 unless the data are narrower floats.
Tensor comparable(Trace& trace, const Tensor& x) {
  if (isComplex(x.dtype()))
    trace.refuse("{} has no order", trace.describe(x));
  return astype(x, isFloat(x.dtype()) ? computeType(x.dtype()) : DType::F64);
}

Tensor fillBins(Trace& trace, const Tensor& x, const Tensor& bins, const Size& count,
                const std::optional<Tensor>& weights) {
  DType dtype = weights ? computeType(widened(*weights).dtype()) : counterFor(trace, product(x.shape()));
  Tensor totals = scatter(zeros({count}, dtype), bins, weights.value_or(1), add, 0, {Boundary::Constant, ~isnan(x)});
  return astype(totals, weights ? widened(*weights).dtype() : DType::I64);
}

} // namespace

Histogram histogram(const Operand& x, const Size& bins, const std::optional<std::pair<Tensor, Tensor>>& range,
                    const std::optional<Tensor>& weights) {
  Scope trace("histogram", x);
  if (!trace->decide(atLeast(bins, 1)))
    trace->refuse("needs at least one bin, not {}", describe(bins));
  Tensor data = comparable(*trace, x);
  bool none = !trace->usesCount(product(x.shape())) && !trace->decide(atLeast(product(x.shape()), 1));
  auto [low, high] = range ? *range : none ? std::pair<Tensor, Tensor>(0, 1) : std::pair(min(data), max(data));
  low = astype(low, DType::F64), high = astype(high, DType::F64);
  Tensor valid = isfinite(low) & isfinite(high) & (low <= high), margin = astype(equal(low, high), DType::F64) * 0.5;
  low = low - margin, high = high + margin;
  Tensor edges = check(linspace(low, high, bins + 1, true, data.dtype()), valid,
                       "histogram: the range must be finite, and must not fall");
  // Rounding may put the guess one bin out, which the edges settle.
  Tensor scaled = (data - astype(low, data.dtype())) * astype(bins / (high - low), data.dtype());
  Tensor guess = clamp(astype(scaled, counterFor(*trace, bins)), 0, bins - 1);
  Tensor left = gather(edges, guess, 0, {Boundary::Unchecked}),
         right = gather(edges, guess + 1, 0, {Boundary::Unchecked});
  Tensor bin = guess - (data < left) + where(equal(guess, bins - 1), data > right, data >= right);
  return {fillBins(*trace, data, bin, bins, weights), edges};
}

Histogram histogram(const Operand& x, const Located& edges, const std::optional<Tensor>& weights) {
  Scope trace("histogram", x);
  if (edges.rank() != 1 || !trace->decide(atLeast(edges.shape()[0], 2)))
    trace->refuse("needs two or more edges along one axis, not {}", trace->describe(edges));
  Tensor rising =
      check(edges, isFirst(edges.shape(), 0) | (previous(edges, 0) <= edges), "histogram: the edges must not fall");
  DType dtype = result_type({comparable(*trace, x), comparable(*trace, edges)});
  Tensor data = astype(x, dtype), ends = astype(rising, dtype);
  // The last bin takes its right edge too.
  Tensor bin = search(ends, data, true) - 1 - equal(data, index(ends, {Tensor(-1)}));
  return {fillBins(*trace, data, bin, edges.shape()[0] - 1, weights), rising};
}

} // namespace weft

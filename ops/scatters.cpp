#include "ops/scatters.h"

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/sorting.h>
#include <weft/views.h>

#include "ops/folds.h"

namespace weft {

using namespace ops;

Tensor ops::fitted(Trace& trace, const Tensor& value, DType dtype, const Shape& shape) {
  if (isComplex(value.dtype()) && !isComplex(dtype))
    trace.refuse("storing {} in {}{} would drop the imaginary part", trace.describe(value), dtype,
                 trace.describe(shape));
  Tensor converted = astype(value, dtype);
  while (converted.rank() > std::ssize(shape) && trace.decide(same(converted.shape()[0], 1)))
    converted = squeeze(converted, std::vector{0});
  return broadcast_to(converted, shape);
}

Tensor ops::addScatter(Trace& trace, const Tensor& base, const Tensor& values, const std::vector<Tensor>& indices,
                       IndexMap map, const Binary& combine, bool unique) {
  map.fill = map.fill.cast(base.dtype());
  mlir::Value target = read(trace, base), source = read(trace, values);
  auto operands = llvm::map_to_vector(indices, [&](const Tensor& index) { return read(trace, index); });
  // The function may catch a refusal and go on, so a half-built op must not stay.
  mlir::OwningOpRef op = dialect::ScatterOp::create(trace.builder(), trace.location(), target.getType(), target, source,
                                                    operands, dialect::IndexMapAttr::get(trace.context(), map), unique);
  if (combine)
    traceCombiner(trace, op->getCombiner().emplaceBlock(), {base},
                  [&](const State& a, const State& b) { return State{combine(a[0], b[0])}; });
  return trace.wrap(op.release());
}

Tensor ops::scatterAt(Trace& trace, const Tensor& base, const Tensor& values, const Shape& shape, int first,
                      const std::vector<Tensor>& indices, IndexMap map, const Binary& combine, bool unique) {
  checkShape(trace, shape);
  std::vector<int> order = allAxes(static_cast<int>(shape.size()));
  std::rotate(order.begin(), order.begin() + first, order.begin() + first + indices[0].rank());
  Shape position(shape.size());
  for (auto [axis, old] : llvm::enumerate(order))
    position[old] = IndexMap::axis(static_cast<int>(axis));
  map.coordinates = substitute(map.coordinates, IndexMap::at(position));
  return addScatter(trace, base, permute_dims(fitted(trace, values, base.dtype(), shape), order), indices, map, combine,
                    unique);
}

Tensor scatter(const Operand& x, const Tensor& indices, const Tensor& values, const Binary& combine, int axis,
               const ScatterOptions& options) {
  Scope trace("scatter", x);
  requireIntegers(*trace, indices);
  axis = normaliseAxis(*trace, axis, x.rank());
  std::vector<Tensor> operands{indices};
  Shape shape = x.shape();
  IndexMap map{.coordinates = {}, .boundary = options.boundary};
  Size place = IndexMap::operand(0);
  if (options.boundary == Boundary::Mirror)
    trace->refuse("takes no mirror boundary");
  if (options.boundary == Boundary::Edge || options.boundary == Boundary::Repeat) {
    place = options.boundary == Boundary::Edge ? min(max(place, 0), shape[axis] - 1) : mod(place, shape[axis]);
    map.boundary = Boundary::Checked;
  }
  if (options.mask) {
    operands.push_back(astype(astype(*options.mask, DType::Bool), DType::U8));
    map.provided = {IndexMap::operand(1) - 1};
  }
  operands = broadcast_arrays(operands);
  Shape entries = operands[0].shape();
  for (int k = 0; k < x.rank(); ++k)
    map.coordinates.push_back(k == axis ? place : IndexMap::axis(k < axis ? k : k + operands[0].rank() - 1));
  shape.insert(shape.erase(shape.begin() + axis), entries.begin(), entries.end());
  return scatterAt(*trace, x, values, shape, axis, operands, map, combine, options.unique);
}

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

#include "ops/scatters.h"

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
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

} // namespace weft

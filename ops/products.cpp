#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/products.h>
#include <weft/selection.h>
#include <weft/sorting.h>
#include <weft/views.h>

#include "ops/folds.h"

namespace weft {
namespace {

using namespace ops;

/// Broadcasts the axes before the last two.
std::array<Tensor, 2> sameBatch(Trace& trace, const Tensor& a, const Tensor& b) {
  int rank = std::max(a.rank(), b.rank());
  std::array shapes{a.shape(), b.shape()};
  for (Shape& shape : shapes)
    shape.insert(shape.begin(), rank - shape.size(), 1);
  for (int axis = 0; axis < rank - 2; ++axis) {
    Size &left = shapes[0][axis], &right = shapes[1][axis];
    if (left == 1 || (right != 1 && !trace.decide(same(left, right)) && trace.decide(same(left, 1))))
      left = right;
    else if (right == 1 || trace.decide(same(left, right)) || trace.decide(same(right, 1)))
      right = left;
    else
      trace.refuse("the leading axes of {} and {} do not broadcast", trace.describe(a), trace.describe(b));
  }
  return {broadcast_to(a, shapes[0]), broadcast_to(b, shapes[1])};
}

void requireSameDepth(Trace& trace, const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0)
    trace.refuse("needs operands with axes, not {} and {}", trace.describe(a), trace.describe(b));
  Size left = a.shape().back(), right = b.shape()[std::max(b.rank() - 2, 0)];
  if (!trace.decide(same(left, right)))
    trace.refuse("{} has rows of {}, but {} has columns of {}", trace.describe(a), describe(left), trace.describe(b),
                 describe(right));
}

} // namespace

Tensor contract(const Operand& a, const Tensor& b, const ProductOptions& options) {
  Scope trace("contract", a);
  requireSameDepth(*trace, a, b);
  bool fits = a.rank() >= 2 && a.rank() == b.rank() && a.dtype() == b.dtype();
  for (int axis = 0; fits && axis < a.rank() - 2; ++axis)
    fits = trace->decide(same(a.shape()[axis], b.shape()[axis]));
  if (!fits)
    trace->refuse("needs matrices with the same dtype and leading axes, not {} and {}", trace->describe(a),
                  trace->describe(b));
  DType dtype = options.dtype.value_or(a.dtype());
  if (!dialect::ContractOp::canGive(a.dtype(), dtype))
    trace->refuse("cannot give {} from {}; convert the operands with astype", dtype, trace->describe(a));
  Shape shape = a.shape();
  shape.back() = b.shape().back();
  // Sizes that are equal may be spelled apart, and the op needs one spelling.
  Shape ofRight = shape;
  ofRight.end()[-2] = a.shape().back();
  mlir::Value left = read(*trace, a), right = read(*trace, broadcast_to(b, ofRight));
  return trace->wrap(dialect::ContractOp::create(trace->builder(), trace->location(), trace->type(dtype, shape), left,
                                                 right, options.tf32));
}

Tensor matmul(const Operand& a, const Tensor& b, const ProductOptions& options) {
  Scope trace("matmul", a);
  requireSameDepth(*trace, a, b);
  DType dtype = result_type({a, b});
  auto [left, right] = sameBatch(*trace, converted(a.rank() == 1 ? expand_dims(a, 0) : Tensor(a), dtype),
                                 converted(b.rank() == 1 ? expand_dims(b, 1) : b, dtype));
  Tensor result = contract(left, right, options);
  std::vector<int> added;
  if (a.rank() == 1)
    added.push_back(-2);
  if (b.rank() == 1)
    added.push_back(-1);
  return added.empty() ? result : squeeze(result, added);
}

/// The rows lie in tiles on one grid. Each segment takes every tile that it has rows in, and keeps those rows.
Tensor segment_matmul(const Operand& rows, const Tensor& matrices, const Tensor& offsets,
                      const ProductOptions& options) {
  constexpr int tile = 128;
  Scope trace("segment_matmul", rows);
  readOffsets(*trace, offsets);
  if (rows.rank() != 2 || matrices.rank() != 3 || !trace->decide(same(matrices.shape()[0], offsets.shape()[0] - 1)))
    trace->refuse("needs rows, and a matrix for each of {} segments, not {} and {}", describe(offsets.shape()[0] - 1),
                  trace->describe(rows), trace->describe(matrices));
  requireSameDepth(*trace, rows, matrices);
  Size height = rows.shape()[0], segments = matrices.shape()[0];
  Shape shape{height, matrices.shape()[2]};
  if (!trace->decide(atLeast(height, 1)))
    return zeros(shape, options.dtype.value_or(result_type({rows, matrices})));
  if (!trace->decide(atLeast(segments, 1)))
    trace->refuse("has {} rows but no segment", describe(height));

  Tensor ends = astype(validOffsets(offsets, height, "segment_matmul: offsets"), DType::I64);
  auto at = [](const Tensor& x, const Tensor& places) { return gather(x, places, 0, {Boundary::Edge}); };
  Tensor pairs = iota({floorDiv(height, tile) + segments});
  Tensor owners = search(floor_divide(ends, tile) + iota(ends.shape()), pairs, true) - 1,
         starts = (pairs - owners) * tile;
  Tensor first = maximum(starts, at(ends, owners)), end = minimum(starts + tile, at(ends, owners + 1));
  Tensor used = first < end;
  auto kept = [&](const Tensor& x) { return expand_dims(select(x, used), 1); };
  Tensor places = kept(starts) + iota({tile});
  Tensor products = matmul(at(rows, places), at(matrices, select(owners, used)), options);
  return scatter(empty(shape, products.dtype()), places, products, {}, 0,
                 {Boundary::Constant, (places >= kept(first)) & (places < kept(end)), true});
}

} // namespace weft

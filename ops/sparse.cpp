// The sparse ops that keep a pattern as it is.

#include "ops/sparse.h"

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/segments.h>
#include <weft/views.h>

#include "ops/scatters.h"

namespace weft::sparse {
namespace {

using namespace ops;

Shape denseShape(const Csr& a) {
  Shape shape = a.values.shape();
  shape[0] = a.pattern.width;
  shape.insert(shape.begin(), a.pattern.height());
  return shape;
}

void requireMatrix(Trace& trace, const Pattern& pattern, const Tensor& dense) {
  Shape shape = dense.shape();
  if (shape.size() < 2 || !trace.decide(same(shape[0], pattern.height())) ||
      !trace.decide(same(shape[1], pattern.width)))
    trace.refuse("{} does not fit a matrix of {}", trace.describe(dense),
                 trace.describe(Shape{pattern.height(), pattern.width}));
}

Tensor place(Trace& trace, const Csr& a, const Tensor& dense, const Binary& combine) {
  IndexMap map{IndexMap::axes(a.values.rank())};
  map.coordinates[0] = IndexMap::operand(1);
  map.coordinates.insert(map.coordinates.begin(), IndexMap::operand(0));
  Shape shape = dense.shape();
  shape.erase(shape.begin());
  shape[0] = a.pattern.nnz();
  return addScatter(trace, dense, fitted(trace, a.values, dense.dtype(), shape), {a.pattern.rows(), a.pattern.columns},
                    map, combine, a.pattern.tidy);
}

} // namespace

Tensor trailing(Tensor x, int rank) {
  while (x.rank() < rank)
    x = expand_dims(x, -1);
  return x;
}

Tensor segmentSums(const Tensor& terms, const Tensor& offsets) {
  dialect::Fold fold{{0}, {Scalar(0).cast(computeType(terms.dtype()))}, true};
  return addFold(Trace::current(), {terms}, memberwise(ScalarOp::Add), fold, offsets)[0];
}

void requireEqual(Trace& trace, const Size& a, const Size& b, std::string_view what) {
  if (!trace.decide(same(a, b)))
    trace.refuse("{} differ: {} and {}", what, describe(a), describe(b));
}

Tensor Pattern::rows() const {
  Scope trace("rows");
  return astype(expand(offsets, nnz()).segment, indexType(*trace, offsets.dtype(), height()));
}

Pattern validated(const Pattern& pattern) {
  Scope trace("csr");
  for (const Tensor& indices : {pattern.offsets, pattern.columns})
    if (indices.rank() != 1 || (indices.dtype() != DType::I32 && indices.dtype() != DType::I64))
      trace->refuse("offsets and columns are i32 or i64 along one axis, not {}", trace->describe(indices));
  readOffsets(*trace, pattern.offsets);
  checkShape(*trace, {pattern.width});
  return {validOffsets(pattern.offsets, pattern.nnz(), "csr: offsets"),
          check(pattern.columns, (pattern.columns >= 0) & (pattern.columns < pattern.width),
                "csr: a column is out of range"),
          pattern.width, pattern.tidy};
}

Tensor is_tidy(const Pattern& pattern) {
  Scope trace("csr");
  return all(equal(expand(pattern.offsets, pattern.nnz()).position, 0) |
             (previous(pattern.columns, 0) < pattern.columns));
}

Csr with_values(const Pattern& pattern, const Operand& values) {
  Scope trace("with_values", values);
  if (values.rank() == 0 || !trace->decide(same(values.shape()[0], pattern.nnz())))
    trace->refuse("needs a value for each of {} entries, not {}", describe(pattern.nnz()), trace->describe(values));
  return {pattern, values};
}

Tensor matmul(const Csr& a, const Operand& x) {
  Scope trace("matmul", x);
  if (x.rank() < a.values.rank() || !trace->decide(same(x.shape()[0], a.pattern.width)))
    trace->refuse("cannot multiply a matrix of {} by {}", trace->describe(denseShape(a)), trace->describe(x));
  return segmentSums(trailing(a.values, x.rank()) * weft::gather(x, a.pattern.columns), a.pattern.offsets);
}

Csr sampled_matmul(const Pattern& pattern, const Operand& left, const Tensor& right) {
  Scope trace("sampled_matmul", left);
  if (left.rank() < 2 || left.rank() != right.rank())
    trace->refuse("needs two matrices, with the same heads if any, not {} and {}", trace->describe(left),
                  trace->describe(right));
  requireEqual(*trace, left.shape()[0], pattern.height(), "the rows of left and of the pattern");
  requireEqual(*trace, right.shape().back(), pattern.width, "the columns of right and of the pattern");
  requireEqual(*trace, left.shape().back(), right.shape()[0], "the depths of left and right");
  Tensor terms = weft::gather(left, pattern.rows()) * weft::gather(swapaxes(right, 0, -1), pattern.columns);
  Tensor total = sum(terms, -1);
  return {pattern, converted(total, terms.dtype())};
}

Csr row_softmax(const Csr& a) {
  Scope trace("row_softmax");
  return {a.pattern, softmax(a.values, Axes(0, a.pattern.offsets))};
}

Tensor gather(const Pattern& pattern, const Operand& dense) {
  Scope trace("gather", dense);
  requireMatrix(*trace, pattern, dense);
  return index(dense, {pattern.rows(), pattern.columns});
}

Tensor scatter_add(const Csr& a, const Operand& dense) {
  Scope trace("scatter_add", dense);
  requireMatrix(*trace, a.pattern, dense);
  return place(*trace, a, dense, weft::add);
}

Tensor to_dense(const Csr& a, Duplicates duplicates) {
  Scope trace("to_dense");
  return place(*trace, a, zeros(denseShape(a), a.values.dtype()),
               duplicates == Duplicates::Add ? Binary(weft::add) : Binary());
}

Tensor to_dense_backward(const Pattern& pattern, const Operand& gradient, Duplicates duplicates) {
  Scope trace("to_dense_backward", gradient);
  Tensor each = gather(pattern, gradient);
  if (duplicates == Duplicates::Add || pattern.tidy)
    return each;
  Merged merged =
      merge(*trace, pattern.rows(), pattern.columns, pattern.height(), pattern.width, pattern.columns.dtype());
  Tensor last = weft::gather(merged.order, weft::gather(merged.starts, merged.places + 1) - 1);
  return where(trailing(equal(last, iota({pattern.nnz()})), each.rank()), each, false);
}

} // namespace weft::sparse

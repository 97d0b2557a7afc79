// The sparse ops that make a new pattern. Most list entries, and sort them.

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/scans.h>
#include <weft/segments.h>
#include <weft/selection.h>
#include <weft/sorting.h>
#include <weft/views.h>

#include "ops/sparse.h"

namespace weft::sparse {
namespace {

using namespace ops;

Tensor take(const Tensor& x, const Tensor& indices) { return weft::gather(x, indices); }

Tensor rowLengths(const Pattern& pattern, const Tensor& rows) {
  return take(pattern.offsets, rows + 1) - take(pattern.offsets, rows);
}

/// Each entry of `b` in the rows that these indices name: which index it is for, and its own number.
std::pair<Tensor, Tensor> entriesOfRows(const Pattern& b, const Tensor& rows, const Size& limit) {
  Expanded terms = expand_counts(rowLengths(b, rows), limit);
  return {terms.segment, take(b.offsets, take(rows, terms.segment)) + astype(terms.position, b.offsets.dtype())};
}

/// The terms of a product: the offsets of each row's, and the entries of `a` and of `b` that each multiplies.
struct Terms {
  Tensor offsets, left, right;
};
Terms termsOf(Trace& trace, const Pattern& a, const Pattern& b, const Size& limit) {
  requireEqual(trace, a.width, b.height(), "the columns of the left matrix and the rows of the right");
  auto [left, right] = entriesOfRows(b, a.columns, limit);
  return {minimum(take(offsets_of(rowLengths(b, a.columns)), a.offsets), left.shape()[0]), left, right};
}

Pattern patternOf(Trace& trace, const Grouped& grouped, const Pattern& a, const Pattern& b) {
  DType indices = indexType(trace, result_type({a.columns, b.columns}), max(grouped.keys.shape()[0], b.width));
  return {astype(grouped.offsets, indices), astype(grouped.keys, indices), b.width, true};
}

Tensor place(const Tensor& base, const Tensor& places, const Tensor& values) {
  return scatter(base, places, values, {}, 0, {.unique = true});
}

/// Keys in order, where each came from, and the first axis of some values in that order.
struct Sorted {
  Tensor keys, order;
  State values;
};
/// A few small values move with the keys faster than they can be gathered afterwards.
Sorted sortEntries(Trace& trace, const Tensor& keys, const Size& below, const State& values) {
  auto moves = [few = values.size() <= 2](const Tensor& x) { return few && x.rank() == 1; };
  State payloads{iota(keys.shape(), 0, counterFor(trace, keys.shape()[0]))};
  llvm::copy_if(values, std::back_inserter(payloads), moves);
  State all = sort_by_key(keys, payloads, 0, false, below);
  Sorted sorted{all[0], all[1], {}};
  for (auto next = all.begin() + 2; const Tensor& x : values)
    sorted.values.push_back(moves(x) ? *next++ : take(x, sorted.order));
  return sorted;
}

std::pair<Pattern, Sorted> transposeWith(Trace& trace, const Pattern& pattern, State values) {
  DType indices = indexType(trace, pattern.columns.dtype(), max(pattern.nnz(), max(pattern.height(), pattern.width)));
  values.push_back(astype(pattern.rows(), indices));
  Sorted sorted = sortEntries(trace, astype(pattern.columns, indices), pattern.width, values);
  return {
      Pattern{offsetsOfRows(sorted.keys, pattern.width, indices), sorted.values.back(), pattern.height(), pattern.tidy},
      sorted};
}

/// Where each column would go in its row of a tidy pattern, and whether it is there.
std::pair<Tensor, Tensor> find(const Pattern& in, const Tensor& rows, const Tensor& columns) {
  Tensor end = take(in.offsets, rows + 1), at = search(in.columns, columns, false, take(in.offsets, rows), end);
  return {at, (at < end) & equal(weft::gather(in.columns, at, 0, {Boundary::Constant}), columns)};
}

/// An entry's place is the number of entries before it on both sides, less the pairs among those that share one.
AddPlan mergeTidy(Trace& trace, const Pattern& left, const Pattern& right) {
  Size most = left.nnz() + right.nnz();
  DType indices = indexType(trace, result_type({left.columns, right.columns}), max(most, left.width));
  auto [inRight, shared] = find(right, left.rows(), left.columns);
  // One stored tensor says both.
  Tensor found = astype(where(shared, inRight, ~inRight), indices),
         inLeft = find(left, right.rows(), right.columns).first;
  Tensor pairs = scan({pad(astype(found >= 0, indices), {{1, 0}})}, memberwise(ScalarOp::Add))[0];
  Tensor lefts = astype(iota({left.nnz()}) + maximum(found, ~found) - index(pairs, {Slice{0, -1}}), indices),
         rights = astype(iota({right.nnz()}) + inLeft - take(pairs, inLeft), indices);
  Size count = trace.addCount(read(trace, astype(subtract(most, index(pairs, {Tensor(-1)})), DType::I64)), most);
  Tensor offsets = astype(left.offsets, indices) + astype(right.offsets, indices) - take(pairs, left.offsets);
  return {Pattern{offsets, place(place(empty({count}, indices), rights, right.columns), lefts, left.columns),
                  left.width, true},
          lefts,
          rights,
          {found}};
}

} // namespace

DType indexType(Trace& trace, DType like, const Size& largest) {
  return bytesOf(like) == 8 ? DType::I64 : counterFor(trace, largest);
}

Tensor offsetsOfRows(const Tensor& rows, const Size& height, DType dtype) {
  return astype(search(rows, arange(0, height + 1, 1, rows.dtype())), dtype);
}

Tensor Merged::sums() const { return segmentSums(values.at(0), starts); }

Merged merge(Trace& trace, const Tensor& rows, const Tensor& columns, const Size& height, const Size& width,
             DType indices, const State& values) {
  Size count = rows.shape()[0];
  indices = indexType(trace, indices, max(count, width));
  DType wide = counterFor(trace, (height + 1) * max(width, 1)), counter = counterFor(trace, count);
  Sorted sorted = sortEntries(trace, astype(rows, wide) * width + astype(columns, wide), height * width, values);
  Tensor heads = isFirst({count}, 0) | not_equal(previous(sorted.keys, 0), sorted.keys),
         keys = select(sorted.keys, heads);
  Tensor offsets = search(keys, arange(0, height + 1, 1, wide) * width);
  Tensor places = place(empty({count}, indices), sorted.order, cumsum(heads, 0) - 1);
  return {Pattern{astype(offsets, indices), astype(keys % width, indices), width, true}, sorted.order,
          pad(select(iota({count}, 0, counter), heads), {{0, 1}}, Boundary::Constant, count), places, sorted.values};
}

Csr from_coo(const Operand& rows, const Tensor& columns, const Tensor& values, const Size& height, const Size& width,
             bool sumDuplicates) {
  Scope trace("from_coo", rows);
  checkShape(*trace, {height, width});
  if (rows.rank() != 1 || columns.rank() != 1 || values.rank() == 0)
    trace->refuse("needs rows, columns and values along one axis, not {}, {} and {}", trace->describe(rows),
                  trace->describe(columns), trace->describe(values));
  Size count = rows.shape()[0];
  requireEqual(*trace, count, columns.shape()[0], "the numbers of rows and of columns");
  requireEqual(*trace, count, values.shape()[0], "the numbers of rows and of values");
  auto inRange = [&](const Tensor& indices, const Size& size, std::string_view message) {
    requireIntegers(*trace, indices);
    return check(indices, (indices >= 0) & (indices < size), message);
  };
  Tensor row = inRange(rows, height, "from_coo: a row is out of range"),
         column = inRange(columns, width, "from_coo: a column is out of range");
  if (sumDuplicates) {
    Merged merged = merge(*trace, row, column, height, width, columns.dtype(), {values});
    return {merged.pattern, merged.sums()};
  }
  DType indices = indexType(*trace, columns.dtype(), max(count, max(width, height)));
  Sorted sorted = sortEntries(*trace, astype(row, indices), height, {astype(column, indices), values});
  return {Pattern{offsetsOfRows(sorted.keys, height, indices), sorted.values[0], width}, sorted.values[1]};
}

Csr from_dense(const Operand& dense) {
  Scope trace("from_dense", dense);
  if (dense.rank() != 2)
    trace->refuse("needs a matrix, not {}", trace->describe(dense));
  Shape shape = dense.shape();
  DType indices = counterFor(*trace, (shape[0] + 1) * (shape[1] + 1));
  Tensor kept = astype(dense, DType::Bool), rows = select(iota(shape, 0, indices), kept),
         columns = select(iota(shape, 1, indices), kept), values = select(dense, kept);
  return {Pattern{offsetsOfRows(rows, shape[0], indices), columns, shape[1], true}, values};
}

Transposition transpose_with_permutation(const Pattern& pattern) {
  Scope trace("transpose");
  auto [turned, sorted] = transposeWith(*trace, pattern, {});
  return {turned, astype(sorted.order, turned.columns.dtype())};
}

Csr transpose(const Csr& a) {
  Scope trace("transpose");
  auto [turned, sorted] = transposeWith(*trace, a.pattern, {a.values});
  return {turned, sorted.values[0]};
}

AddPlan add_prepare(const Pattern& left, const Pattern& right) {
  Scope trace("add");
  requireEqual(*trace, left.height(), right.height(), "the numbers of rows");
  requireEqual(*trace, left.width, right.width, "the numbers of columns");
  if (left.tidy && right.tidy)
    return mergeTidy(*trace, left, right);
  Tensor columns = concat({left.columns, right.columns});
  Merged merged =
      merge(*trace, concat({left.rows(), right.rows()}), columns, left.height(), left.width, columns.dtype());
  auto part = [&](const Size& first, const Size& count) {
    return detach(*trace, alias(*trace, merged.places, {count}, {IndexMap::axis(0) + first}));
  };
  return {merged.pattern, part(0, left.nnz()), part(left.nnz(), right.nnz()), {merged.order, merged.starts}};
}

Csr add(const AddPlan& plan, const Operand& left, const Tensor& right, const Tensor& alpha, const Tensor& beta) {
  Scope trace("add", left);
  if (left.rank() == 0 || right.rank() == 0)
    trace->refuse("needs values along an axis, not {} and {}", trace->describe(left), trace->describe(right));
  requireEqual(*trace, plan.left.shape().at(0), left.shape()[0], "the plan's and the left matrix's numbers of entries");
  requireEqual(*trace, plan.right.shape().at(0), right.shape()[0],
               "the plan's and the right matrix's numbers of entries");
  Tensor a = left * alpha, b = right * beta, both = concat({a, b});
  if (plan.sharing.size() != 1)
    return {plan.pattern, segmentSums(take(both, plan.sharing.at(0)), plan.sharing.at(1))};
  const Tensor& partners = plan.sharing[0];
  Tensor sums = where(trailing(partners >= 0, a.rank()), a + weft::gather(b, partners, 0, {Boundary::Constant}), a);
  Shape shape = both.shape();
  shape[0] = plan.pattern.nnz();
  return {plan.pattern, place(place(empty(shape, both.dtype()), plan.right, b), plan.left, sums)};
}

Tensor product_terms(const Pattern& a, const Pattern& b) {
  Scope trace("matmul");
  requireEqual(*trace, a.width, b.height(), "the columns of the left matrix and the rows of the right");
  return sum(rowLengths(b, a.columns), Axes(0, a.offsets));
}

Tensor product_offsets(const Pattern& a, const Pattern& b, const ProductBounds& bounds) {
  Scope trace("matmul");
  Terms terms = termsOf(*trace, a, b, bounds.terms);
  return group_offsets(take(b.columns, terms.right), terms.offsets, {b.width, bounds.rowTerms});
}

Pattern product_pattern(const Pattern& a, const Pattern& b, const ProductBounds& bounds) {
  Scope trace("product_pattern");
  Terms terms = termsOf(*trace, a, b, bounds.terms);
  return patternOf(*trace,
                   group(take(b.columns, terms.right), {}, {}, terms.offsets, {b.width, bounds.rowTerms}, bounds.sizes),
                   a, b);
}

Csr product(const Csr& a, const Csr& b, const ProductBounds& bounds) {
  Scope trace("matmul");
  auto [offsets, left, right] = termsOf(*trace, a.pattern, b.pattern, bounds.terms);
  int rank = std::max(a.values.rank(), b.values.rank());
  Tensor products = trailing(take(a.values, left), rank) * trailing(take(b.values, right), rank);
  Grouped grouped = group(take(b.pattern.columns, right), {products}, memberwise(ScalarOp::Add), offsets,
                          {b.pattern.width, bounds.rowTerms}, bounds.sizes);
  return {patternOf(*trace, grouped, a.pattern, b.pattern), grouped.values[0]};
}

Tensor sampled_terms(const Pattern& pattern, const Pattern& a) {
  Scope trace("sampled_sparse_matmul");
  requireEqual(*trace, pattern.height(), a.height(), "the rows of the pattern and of the left matrix");
  return sum(rowLengths(a, pattern.rows()));
}

/// For an entry (i, j), each entry (i, k) of `a` looks for (k, j) in `b`.
Csr sampled_sparse_matmul(const Pattern& pattern, const Csr& a, const Csr& b, const Size& limit) {
  Scope trace("sampled_sparse_matmul");
  requireEqual(*trace, pattern.height(), a.pattern.height(), "the rows of the pattern and of the left matrix");
  requireEqual(*trace, a.pattern.width, b.pattern.height(), "the columns of the left matrix and the rows of the right");
  requireEqual(*trace, pattern.width, b.pattern.width, "the columns of the pattern and of the right matrix");
  Csr right = b;
  if (!b.pattern.tidy) {
    Merged sorted = merge(*trace, b.pattern.rows(), b.pattern.columns, b.pattern.height(), b.pattern.width,
                          b.pattern.columns.dtype(), {b.values});
    right = {sorted.pattern, sorted.sums()};
  }
  auto [entry, left] = entriesOfRows(a.pattern, pattern.rows(), limit);
  auto [at, found] = find(right.pattern, take(a.pattern.columns, left), take(pattern.columns, entry));
  int rank = std::max(a.values.rank(), b.values.rank());
  Tensor terms =
      trailing(take(a.values, left), rank) * trailing(weft::gather(right.values, at, 0, {Boundary::Constant}), rank);
  Tensor offsets = minimum(offsets_of(rowLengths(a.pattern, pattern.rows())), entry.shape()[0]);
  return {pattern, segmentSums(where(trailing(found, rank), terms, false), offsets)};
}

} // namespace weft::sparse

// Keeping some elements is a running count of them, and a scatter to that count less one.

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/scans.h>
#include <weft/selection.h>
#include <weft/sorting.h>
#include <weft/views.h>

#include "ops/folds.h"
#include "ops/scatters.h"

namespace weft {
namespace {

using namespace ops;

/// Whether two values are computed alike from the same arguments. After a "no", `known` is of no more use.
bool sameValue(mlir::Value a, mlir::Value b, llvm::DenseSet<std::pair<mlir::Value, mlir::Value>>& known) {
  using Equivalence = mlir::OperationEquivalence;
  if (a == b || known.contains({a, b}))
    return true;
  return a.getDefiningOp() && b.getDefiningOp() &&
         Equivalence::isEquivalentTo(
             a.getDefiningOp(), b.getDefiningOp(),
             [&](mlir::Value x, mlir::Value y) { return mlir::success(sameValue(x, y, known)); },
             [&](mlir::Value x, mlir::Value y) { known.insert({x, y}); }, Equivalence::IgnoreLocations) &&
         known.contains({a, b});
}

/// The last of a line of running counts, as a size.
Size countOf(Trace& trace, const Tensor& upTo) {
  Size length = upTo.shape()[0];
  Tensor none = trace.isCertain(atLeast(length, 1)) ? empty({}, DType::I64) : zeros({}, DType::I64);
  IndexMap last{.coordinates = {}, .boundary = Boundary::Unchecked, .provided = {IndexMap::axis(0) + 1 - length}};
  return trace.addCount(read(trace, addScatter(trace, none, astype(upTo, DType::I64), {}, last, {}, true)), length);
}

Selection selectionOf(Trace& trace, const Tensor& mask) {
  mlir::Value value = read(trace, mask);
  if (!trace.selections().empty())
    trace.settle();
  for (const Selection& earlier : trace.selections())
    if (llvm::DenseSet<std::pair<mlir::Value, mlir::Value>> known; sameValue(earlier.mask, value, known))
      return earlier;
  Tensor upTo = scan({astype(trace.wrap(value), counterFor(trace, mask.shape()[0]))}, memberwise(ScalarOp::Add))[0];
  return trace.selections().emplace_back(value, upTo, countOf(trace, upTo));
}

Tensor keep(Trace& trace, const Tensor& line, const Selection& selection) {
  IndexMap map{.coordinates = {IndexMap::operand(0) - 1},
               .boundary = Boundary::Unchecked,
               .provided = {IndexMap::operand(1) - 1}};
  Tensor padded = addScatter(trace, empty(line.shape(), line.dtype()), line,
                             {selection.upTo, astype(trace.wrap(selection.mask), DType::U8)}, map, {}, true);
  return detach(trace, alias(trace, padded, {selection.count}, IndexMap::axes(1)));
}

Tensor headsOf(const Tensor& line, const Binary& same) {
  return logical_not(same(previous(line, 0), line)) | isFirst(line.shape(), 0);
}

Tensor lengthsOf(Trace& trace, const Selection& heads) {
  Size length = heads.upTo.shape()[0];
  Tensor starts = keep(trace, iota({length}, 0, heads.upTo.dtype()), heads);
  return astype(window(starts, {{1}, starts.shape(), Boundary::Constant, length}) - starts, DType::I64);
}

} // namespace

Tensor select(const Operand& x, const Tensor& mask) {
  Scope trace("select", x);
  Shape shape = x.shape(), leading = mask.shape();
  if (mask.dtype() != DType::Bool || leading.size() > shape.size() ||
      !std::ranges::equal(leading, std::span(shape).first(leading.size()),
                          [&](const Size& a, const Size& b) { return trace->decide(same(a, b)); }))
    trace->refuse("needs a bool mask with the leading axes of {}, not {}", trace->describe(x), trace->describe(mask));
  shape.erase(shape.begin(), shape.begin() + mask.rank());
  shape.insert(shape.begin(), product(leading));
  Selection selection = selectionOf(*trace, reshape(mask, {shape[0]}));
  if (shape.size() == 1)
    return keep(*trace, reshape(x, shape), selection);
  // Rows that are not kept are then never read.
  return gather(reshape(x, shape), keep(*trace, iota({shape[0]}, 0, selection.upTo.dtype()), selection), 0,
                {Boundary::Unchecked});
}

std::vector<Tensor> nonzero(const Operand& x) {
  Scope trace("nonzero", x);
  if (x.rank() == 0)
    trace->refuse("needs at least one axis");
  std::vector<Tensor> coordinates;
  for (int axis : allAxes(x.rank()))
    coordinates.push_back(select(iota(x.shape(), axis), x.dtype() == DType::Bool ? Tensor(x) : astype(x, DType::Bool)));
  return coordinates;
}

std::vector<Tensor> reduce_by_key(const Operand& keys, const State& values, const Combiner& combine,
                                  const Binary& equal) {
  Scope trace("reduce_by_key", keys);
  if (keys.rank() != 1 || values.empty())
    trace->refuse("needs keys with one axis, and values, not {} and {} tensors", trace->describe(keys), values.size());
  Tensor heads = headsOf(keys, equal), tails = previous(heads, 0, true) | isFirst(keys.shape(), 0, true);
  State state;
  for (const Tensor& value : values)
    state.push_back(broadcast_to(value, keys.shape()));
  // One scan both combines within the runs and counts them.
  llvm::append_values(state, heads, astype(heads, counterFor(*trace, keys.shape()[0])));
  state = scan(state, [&](State a, State b) {
    Tensor runs = a.back() + b.back();
    a.pop_back();
    b.pop_back();
    State both = segmented(*trace, combine, values)(a, b);
    both.push_back(runs);
    return both;
  });
  Size count = countOf(*trace, state.back());
  std::vector<Tensor> results{keep(*trace, keys, {read(*trace, heads), state.back(), count})};
  for (const Tensor& scanned : std::span(state).first(values.size()))
    results.push_back(keep(*trace, scanned, {read(*trace, tails), state.back(), count}));
  return results;
}

Runs run_length_encode(const Operand& x) {
  Scope trace("run_length_encode", x);
  Tensor line = reshape(x, {-1});
  Selection heads = selectionOf(*trace, headsOf(line, equal));
  return {keep(*trace, line, heads), lengthsOf(*trace, heads)};
}

Unique unique(const Operand& x) {
  Scope trace("unique", x);
  Tensor line = reshape(x, {-1});
  std::vector<Tensor> sorted = sort_by_key(line, {iota(line.shape(), 0, counterFor(*trace, line.shape()[0]))});
  Selection heads = selectionOf(
      *trace, headsOf(sorted[0], [](const Tensor& a, const Tensor& b) { return equal(a, b) | (isnan(a) & isnan(b)); }));
  IndexMap back{.coordinates = delinearise(IndexMap::operand(0), x.shape()), .boundary = Boundary::Unchecked};
  Tensor inverse =
      addScatter(*trace, empty(x.shape(), DType::I64), astype(heads.upTo, DType::I64) - 1, {sorted[1]}, back, {}, true);
  return {keep(*trace, sorted[0], heads), keep(*trace, astype(sorted[1], DType::I64), heads), inverse,
          lengthsOf(*trace, heads)};
}

} // namespace weft

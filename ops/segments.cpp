#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/scans.h>
#include <weft/segments.h>
#include <weft/views.h>

#include "ops/folds.h"

namespace weft {

using namespace ops;

Expanded expand(const Operand& offsets, const Size& size) {
  Scope trace("expand", offsets);
  checkShape(*trace, {size});
  dialect::TensorType type = trace->type(DType::I64, {size});
  auto op = dialect::ExpandOp::create(trace->builder(), trace->location(), type, type, readOffsets(*trace, offsets),
                                      mlir::Value());
  return {trace->wrap(op.getSegment()), trace->wrap(op.getPosition())};
}

Tensor offsets_of(const Operand& counts) {
  Scope trace("offsets_of", counts);
  if (counts.rank() != 1 || isFloat(counts.dtype()) || isComplex(counts.dtype()))
    trace->refuse("counts are integers along one axis, not {}", trace->describe(counts));
  Tensor wide = astype(counts, DType::I64);
  return cumsum(pad(check(wide, wide >= 0, "a count is negative"), {{1, 0}}), 0);
}

Expanded expand_counts(const Operand& counts, const Size& limit) {
  Scope trace("expand_counts", counts);
  checkShape(*trace, {limit});
  Tensor offsets = offsets_of(counts), total = index(offsets, {Tensor(-1)});
  total = check(total, total <= limit, "the counts add up to more than the limit");
  // After that error, the offsets still fit the entries, and raise no second one.
  return expand(astype(minimum(offsets, total), counterFor(*trace, limit)),
                trace->addCount(read(*trace, total), limit));
}

} // namespace weft

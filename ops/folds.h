#pragma once

// What the ops with a combiner share.

#include <weft/reductions.h>

#include "ops/aliases.h"

namespace weft::ops {

/// Adds a reduce if the fold has an identity, and otherwise a scan. The inputs are broadcast to one shape.
State addFold(Trace& trace, const State& xs, const Combiner& combine, dialect::Fold fold,
              const std::optional<Tensor>& offsets = {});
/// Fills an empty block with the combiner, traced on scalars.
void traceCombiner(Trace& trace, mlir::Block& body, const State& xs, const Combiner& combine);
/// Checks that a tensor can be offsets.
mlir::Value readOffsets(Trace& trace, const Tensor& offsets);
/// The same offsets. Where they are used, it is an error, which starts with `name`, unless they cut up so many entries.
Tensor validOffsets(const Tensor& offsets, const Size& entries, std::string_view name);

/// Each element's predecessor in a scan. The first has none, and reads zero.
Tensor previous(const Tensor& x, int axis, bool reverse = false);
Tensor isFirst(const Shape& shape, int axis, bool reverse = false);
/// A combiner of states like `values` with a flag after them, which says that a run starts in what the state covers.
Combiner segmented(Trace& trace, const Combiner& combine, const State& values);

/// Whether swapping a combiner's operands gives the same expression, up to the order of ops that commute.
bool commutes(Trace& trace, const State& xs, const Combiner& combine);

/// A combiner's result or a seed, converted to the dtypes of the state. Refuses one of the wrong length.
State conform(Trace& trace, const State& given, const State& like, std::string_view what);

/// Applies an op of the table to each member.
Combiner memberwise(ScalarOp op);
/// What sums and products of this tensor are taken in.
Tensor widened(const Tensor& x);
/// The narrowest dtype that counts to a size.
inline DType counterFor(Trace& trace, const Size& size) {
  return trace.isCertain(below(size, INT32_MAX)) ? DType::I32 : DType::I64;
}
/// Bools and integers become f32.
Tensor inexact(const Tensor& x);
/// So do f16 and bf16, so that a state that has to be stored between kernels is not rounded.
Tensor precise(const Tensor& x);
/// Gives what was made of `precise(x)` the dtype of `inexact(x)`.
Tensor restored(const Tensor& result, const Tensor& x);

} // namespace weft::ops

#pragma once

// What reductions and scans share: tracing a combiner into an op.

#include <weft/reductions.h>

#include "ops/aliases.h"

namespace weft::ops {

/// Adds a reduce if the fold has an identity, and otherwise a scan. The inputs are broadcast to one shape.
State addFold(Trace& trace, const State& xs, const Combiner& combine, const dialect::Fold& fold);

/// Whether swapping a combiner's operands gives the same expression, up to the order of ops that commute.
bool commutes(Trace& trace, const State& xs, const Combiner& combine);

/// A combiner's result or a seed, converted to the dtypes of the state. Refuses one of the wrong length.
State conform(Trace& trace, const State& given, const State& like, std::string_view what);

/// Applies an op of the table to each member.
Combiner memberwise(ScalarOp op);
/// What sums and products of this tensor are taken in.
Tensor widened(const Tensor& x);
/// Bools and integers become f32.
Tensor inexact(const Tensor& x);

} // namespace weft::ops

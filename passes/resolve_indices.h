#pragma once

#include "dialects/dialect.h"
#include "ir/guards.h"

namespace weft::passes {

/// Turns a gather into a view if its indices are sums of positions and sizes that stay inside, as in `x[arange(n) +
/// 1]`.
void resolveIndices(dialect::ProgramOp program, Guards& guards);

} // namespace weft::passes

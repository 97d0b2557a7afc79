#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// A kernel stores tensors of one shape. So where a program gives both a statistic of each row and whole rows that use
/// it, as a layer norm does for training, this makes the statistic a write from the first position of each row. The two
/// can then share a kernel, and one read of the rows.
void widenStatistics(dialect::ProgramOp program, Guards& guards);

} // namespace weft::passes

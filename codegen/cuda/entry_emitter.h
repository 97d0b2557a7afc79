#pragma once

#include "codegen/row_walker.h"

namespace weft::codegen::cuda {

/// Emits a reduce over segments whose schedule has `tableEntries`.
void emitEntries(RowWalker& walker);

} // namespace weft::codegen::cuda

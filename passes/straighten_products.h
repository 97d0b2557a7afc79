#pragma once

#include "dialects/dialect.h"
#include "ir/layout.h"

namespace weft::passes {

/// Takes reshapes out of the way of products. Frameworks flatten a batch into rows for each one, and join attention's
/// heads for the next; the first cuts a product off from its epilogue, and the second keeps TMA from its operand.
/// Returns whether it changed anything, which leaves dead ops.
bool straightenProducts(dialect::ProgramOp program, const Guards& guards);

/// Where two large products read one 16-bit tensor whose lines would not be aligned, stores it in lines that are. On a
/// GPU each would else make a copy of its own. Streams must have been marked, so that each has its own operand.
void alignOperands(dialect::ProgramOp program, Guards& guards, llvm::ArrayRef<Layout> layouts);

} // namespace weft::passes

#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// Takes reshapes out of the way of products. Frameworks flatten a batch into rows for each one, and join attention's
/// heads for the next; the first cuts a product off from its epilogue, and the second keeps TMA from its operand.
/// Returns whether it changed anything, which leaves dead ops.
bool straightenProducts(dialect::ProgramOp program, const Guards& guards);

} // namespace weft::passes

#pragma once

#include "dialects/dialect.h"
#include "ir/guards.h"

namespace weft::passes {

/// Settles what the sizes of the example call decide, leaving the sizes themselves symbolic.
///
/// Afterwards every dimension symbol is at least 1 (empty ones have become 0), and an index map that the host can
/// show to stay inside is unchecked. Throws if the sizes make the program invalid.
void specialise(dialect::ProgramOp program, Guards& guards);

} // namespace weft::passes

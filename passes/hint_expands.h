#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// Gives each `expand` a search among the offsets of a few entries, which narrows the search of all the others to a
/// step or two, and checks the offsets on the way. Returns whether there was any.
bool hintExpands(dialect::ProgramOp program);

} // namespace weft::passes

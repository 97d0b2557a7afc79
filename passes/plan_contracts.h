#pragma once

#include <weft/target.h>

#include "dialects/dialect.h"

namespace weft::passes {

/// Decides what each contract is to be: part of a stream, or a product of its own. One that would leave tiles nearly
/// empty, such as a matrix times a vector, becomes a map and a reduce.
void planContracts(dialect::ProgramOp program, Guards& guards, const Target& target);

} // namespace weft::passes

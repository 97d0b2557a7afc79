#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// Copies a tensor wherever one buffer could not otherwise serve all of its uses.
///
/// Afterwards every update may overwrite its base, and every result and assigned value can have a buffer of its own.
/// A copy is an ordinary map, so it fuses with whatever computes the tensor.
void insertCopies(dialect::ProgramOp program);

} // namespace weft::passes

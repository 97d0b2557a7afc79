#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// Puts a program in the form that the other passes expect, changing no bit of any result: no kernels, no dead or
/// repeated ops, constants folded, scalar arithmetic that is the same at every position moved out of the maps, and
/// the assignments last.
void simplify(dialect::ProgramOp program);

} // namespace weft::passes

#pragma once

#include "dialects/dialect.h"

namespace weft::passes {

/// Gives every result of every kernel a place: an argument, a result, or a scratch buffer that is reused once its
/// last reader has run. Returns the size in bytes of each scratch buffer.
std::vector<Size> planBuffers(dialect::ProgramOp program, const Guards& guards);

} // namespace weft::passes

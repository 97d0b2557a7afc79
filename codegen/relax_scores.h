#pragma once

#include "codegen/space.h"

namespace weft::codegen {

/// Makes the arithmetic between a product and the folds of it cheaper, since tensor cores leave time for only a few
/// instructions an element. The accuracy that it gives up is far below that of the ops as they were written.
void relaxScores(Space& space);

} // namespace weft::codegen

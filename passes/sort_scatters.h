#pragma once

#include <weft/target.h>

#include "dialects/dialect.h"

namespace weft::passes {

/// Where the order in which a scatter's elements arrive would show in the result, sorts them by their places, reduces
/// each place's, and scatters those without collisions. Returns whether it did so anywhere.
///
/// What remains is `unique`, or has a plain combiner that the target applies in place.
bool sortScatters(dialect::ProgramOp program, Guards& guards, const Target& target);

} // namespace weft::passes

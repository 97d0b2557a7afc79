#pragma once

#include <weft/target.h>

#include "passes/composer.h"

namespace weft::passes {

/// Rewrites `expand` as searches, and a reduce over segments as reduces over rows of bounded length, so that no
/// thread's work depends on how skewed the segments are. Returns whether there was any.
bool lowerRagged(dialect::ProgramOp program, Guards& guards, const Target& target);

struct Segments {
  /// The offsets as they are stored, and a version of them that lies between 0 and the number of entries.
  mlir::Value stored, safe;
};
/// Adds the ops of one such reduce. The results are in the inputs' dtypes.
Values reduceSegments(Composer& composer, mlir::ValueRange inputs, const Segments& segments, const dialect::Fold& fold,
                      const Composer::Combine& combine, Guards& guards, const Target& target);

} // namespace weft::passes

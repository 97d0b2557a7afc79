#pragma once

#include "ir/plan.h"

namespace weft::codegen {

/// What a schedule's emitter leaves beside the function that it adds to the module.
struct Emitted {
  Launch launch;
  /// For `weft explain`.
  std::string schedule;
  bool wideIndices = false;
};

} // namespace weft::codegen

#pragma once

#include "codegen/storage.h"

namespace weft::codegen {

/// Follows a kernel's results back through its views to the loads, and returns what happens at one position.
Space flatten(dialect::KernelOp kernel, const Storage& storage, Guards& guards);

} // namespace weft::codegen

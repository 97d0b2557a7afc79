#pragma once

#include "codegen/cuda/product_items.h"

namespace weft::codegen::cuda {

/// What the first warps of a product kernel do: fill the rings, in the order in which the others empty them.
void emitLoader(Pipeline& pipeline);

} // namespace weft::codegen::cuda

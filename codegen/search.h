#pragma once

#include "codegen/tile.h"

namespace weft::codegen {

struct Search {
  /// In terms of `Node::probe()`.
  Size address;
  Val active, key, low, high;
};

/// Runs binary searches in step, so that their loads overlap. `before` is the test that puts an element before a key.
Vals emitSearches(const Indices& indices, TileMemory& memory, int buffer, ScalarOp before,
                  llvm::ArrayRef<Search> searches);

} // namespace weft::codegen

#pragma once

// What the loaders and the multipliers of a product kernel both walk through, so that they agree on its order.

#include "codegen/cuda/gpu_memory.h"
#include "codegen/cuda/ring.h"

namespace weft::codegen::cuda {

class Pipeline {
public:
  /// Sets up the rings, and waits for the whole cluster.
  Pipeline(GpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices);

  GpuKernel& k;
  const ProductSchedule& schedule;
  const ProductGraph products;
  Indices indices;
  GpuMemory memory;
  const mlir::Value shared;
  Ring held, steps, seconds, terms, lists;
  /// This thread's warp in the block, in a form that the assembler knows to be the whole warp's.
  const Val warp, lane;

  struct Item {
    Indices indices;
    /// Its first position.
    Shape corner;
  };
  void forEachItem(llvm::function_ref<void(Item&)> body);

  /// The range of an item's stretches of the depth, or of its tiles along the columns.
  std::pair<Val, Val> stretchesOf(Item& item, const Size& axis, int length);
  /// The item's corner, moved to one of those. `scope` learns its number.
  Shape movedTo(Indices& scope, const Shape& corner, const Size& axis, int length, Val number) const;

  /// The tiles along the columns that an item takes. The last comes first, since it is the likeliest not to be open.
  struct Tiles {
    Val count;
    /// For each of them, its number and whether it is open.
    std::function<std::pair<Val, Val>(Val)> at;
  };
  /// Each warp that calls this must later call `endTiles`.
  Tiles tilesOf(Item& item);
  void endTiles();
  /// For one warp to call for each item, if the schedule has lists.
  void listTiles(Item& item);

private:
  Val lastRowsSeeFewest();
  std::pair<Val, Val> inOrderOfLength(Indices& scope, Val number, const Size& each);
  /// `lastSeeFewest` is set only if tiles may be hidden.
  Shape cornerOf(Indices& scope, Val number, Val lastSeeFewest);
};

} // namespace weft::codegen::cuda

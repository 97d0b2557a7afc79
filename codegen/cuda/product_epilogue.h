#pragma once

#include "codegen/cuda/warp_sums.h"
#include "codegen/tile_folds.h"

namespace weft::codegen::cuda {

/// Runs what follows an item's products, a piece of the columns at a time. The tensor cores idle meanwhile, so each
/// piece's loads are made while the one before it is worked on.
class ProductEpilogue {
public:
  /// `scratch` is the warp's own memory.
  ProductEpilogue(Pipeline& pipeline, const WarpSums& sums, const TileFolds& folds, mlir::Value scratch);

  /// Gives a vector for each early load and each row that it tells apart. `finish` takes those of the first piece.
  Vals loadEarly(Pipeline::Item& item, Val piece);
  void finish(Pipeline::Item& item, const Vals& sums, const Vals& states, const Vals& loaded);

private:
  void chooseEarlyLoads();
  Tile tileOf(Indices& scope, const Shape& corner, Val piece) const;
  void supplyEarly(TileValues& values, llvm::ArrayRef<Val> loaded) const;
  mlir::Value inPiece(std::size_t plane, Val row, Val column);
  std::vector<Vals> exchange(const Vals& sums, std::size_t matrices, Val piece);

  Pipeline& p_;
  GpuKernel& k_;
  const ProductSchedule& s_;
  const ProductGraph& products_;
  const WarpSums& sums_;
  const TileFolds& folds_;
  mlir::Value scratch_;
  /// The result's last axis, and how far an item reaches along it.
  Size axis_;
  int width_;
  /// In a piece, a thread has this many neighbours in each of so many rows.
  int neighbours_, rows_;
  struct EarlyLoad {
    int node, rows;
  };
  std::vector<EarlyLoad> early_;
};

} // namespace weft::codegen::cuda

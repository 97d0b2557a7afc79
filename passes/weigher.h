#pragma once

#include "ir/guards.h"
#include "passes/cone.h"
#include "passes/fusion_group.h"

namespace weft::passes {

/// Whether the reader's kernel can compute `op` as the epilogue of a product. A view that leaves the elements in their
/// order can pass the question on to what it reads.
bool takesEpilogue(mlir::Operation* op, const Demand& demand);

/// Weighs computing an op inside the kernels that read it against storing it. An empty reason means the former.
class Weigher {
public:
  Weigher(const llvm::DenseMap<mlir::Operation*, Cone>& cones, Guards& guards) : cones_(cones), guards_(guards) {}

  std::string whyNotRecompute(mlir::Operation* op, const std::vector<Demand>& demands);
  /// For an op that `combines`.
  std::string whyNotFold(mlir::Operation* op, const Demand& demand);

private:
  std::string whyNotFold(mlir::Operation* op, const std::vector<Demand>& demands);
  std::string whyNotCheap(mlir::Operation* op, const std::vector<Demand>& demands);
  bool hasGrown(mlir::Operation* op, const std::vector<Demand>& demands);
  bool movesOrMasks(mlir::Operation* op);
  bool hasLanesToShare(const Demand& demand);

  const llvm::DenseMap<mlir::Operation*, Cone>& cones_;
  Guards& guards_;
};

} // namespace weft::passes

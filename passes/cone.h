#pragma once

#include "dialects/dialect.h"

#include <llvm/ADT/MapVector.h>

namespace weft::passes {

/// What computing one element of an op's result involves, if everything before it that can be fused is.
struct Cone {
  /// Arithmetic, in rough instructions. A value that is reached along two paths counts twice.
  std::int64_t cost = 0;
  /// How much of that is finding segments, which a kernel that runs along them knows already.
  std::int64_t expandCost = 0;
  /// It takes in a reduce, a scan or a sort, whose own work and inputs `cost` leaves out.
  bool folds = false;
  /// It takes in a reduce of a stream instead. Stored, it would take one more pass through that stream.
  bool streams = false;
  /// It is the epilogue of a contract: made from one by maps and permutations, with no reduce of that in between.
  bool multiplies = false;
  /// If so, the fewest bytes that an element has anywhere on the way from the contract.
  int narrowest = 0;
  /// The first few stored tensors, or contracts' results, that it loads.
  llvm::SmallVector<mlir::Value, 4> leaves;
  /// The later updates that overwrite one of those tensors. The flag is set if the element read is always the very
  /// one that the update writes at the same position, which makes it safe to share a kernel with that update.
  llvm::SmallMapVector<mlir::Operation*, bool, 2> overwrites;
};

/// Whether an operand is searched or is offsets, and so is read at places that depend on data.
bool isLookedUp(mlir::OpOperand& use);

/// The op that writes into a tensor, or null.
mlir::Operation* overwriterOf(mlir::Value value);

/// Whether an op combines many elements into each of its results.
inline bool combines(mlir::Operation* op) { return dialect::foldOf(op) || llvm::isa<dialect::ContractOp>(op); }

/// Whether an op's result is stored whatever fusion decides: it leaves the program, is a count, is written to or looked
/// up, or comes from a write or a group.
bool mustStore(mlir::Operation* op);

llvm::DenseMap<mlir::Operation*, Cone> computeCones(mlir::Block& body);

/// The instructions for one element of an op alone.
std::int64_t ownCost(mlir::Operation* op);

} // namespace weft::passes

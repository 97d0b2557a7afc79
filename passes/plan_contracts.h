#pragma once

#include <weft/target.h>

#include "dialects/dialect.h"

namespace weft::passes {

/// Decides what each contract is to be. Where one multiplies what maps and row reductions make of another, as in
/// attention, all of those ops are marked to be streamed: computed tile by tile in the second one's kernel. A contract
/// that would leave tiles nearly empty, such as a matrix times a vector, becomes a map and a reduce.
void planContracts(dialect::ProgramOp program, Guards& guards, const Target& target);

/// The number of columns of the contract into which an op is streamed, or which it is.
std::optional<Size> streamWidth(mlir::Operation* op);
/// Whether a contract is the second of such a pair.
bool endsStream(mlir::Operation* op);

/// The first contracts of the streams that some ops are part of, or follow by a few maps and views.
llvm::SmallPtrSet<mlir::Operation*, 2> streamsBehind(llvm::ArrayRef<mlir::Operation*> ops);

} // namespace weft::passes

#pragma once

// Where a contract multiplies what maps and row reductions make of one or two others, as in attention and its
// gradients, those ops are a *stream*: they are computed tile by tile in its kernel.

#include "dialects/dialect.h"

namespace weft::passes {

/// Streams that share ops get a copy each.
void markStreams(dialect::ProgramOp program, Guards& guards);

/// The number of columns of the contract into which an op is streamed, or which it is.
std::optional<Size> streamWidth(mlir::Operation* op);
/// Whether a contract is the last of a stream.
bool endsStream(mlir::Operation* op);
/// Whether two contracts start the same stream.
bool startTogether(mlir::Operation* a, mlir::Operation* b);

/// The first contracts of the streams that some ops are part of, or follow by a few maps and views.
llvm::SmallPtrSet<mlir::Operation*, 2> streamsBehind(llvm::ArrayRef<mlir::Operation*> ops);

} // namespace weft::passes

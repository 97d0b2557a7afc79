#pragma once

#include <weft/report.h>

#include "dialects/dialect.h"
#include "ir/guards.h"

namespace weft::passes {

/// Marks an op that several kernels compute. They must all round its result alike, so it may not be fused into a sum.
inline constexpr llvm::StringLiteral repeatedAttribute = "weft.repeated";

/// Gathers all tensor ops into kernels, so that as few tensors as pays are stored. Expects `insertCopies` to have run.
void fuse(dialect::ProgramOp program, Guards& guards);

/// Why an op in a kernel is stored and loaded again rather than computed in its readers. Empty if it is not.
std::string whyNotFused(mlir::Operation* op);
std::vector<Report::Refusal> refusalsIn(dialect::ProgramOp program);

} // namespace weft::passes

#pragma once

#include <weft/report.h>

#include "dialects/dialect.h"
#include "ir/guards.h"

namespace weft::passes {

/// Marks an op that several kernels compute. They must all round its result alike, so it may not be fused into a sum.
inline constexpr llvm::StringLiteral repeatedAttribute = "weft.repeated";

/// Gathers all tensor ops into kernels, so that as few tensors as pays are stored. Expects `insertCopies` to have run.
std::vector<Report::Refusal> fuse(dialect::ProgramOp program, Guards& guards);

} // namespace weft::passes

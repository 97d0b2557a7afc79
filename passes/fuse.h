#pragma once

#include <weft/report.h>

#include "dialects/dialect.h"
#include "ir/guards.h"

namespace weft::passes {

/// Gathers all tensor ops into kernels, so that as few tensors as pays are stored. Expects `insertCopies` to have run.
std::vector<Report::Refusal> fuse(dialect::ProgramOp program, Guards& guards);

} // namespace weft::passes

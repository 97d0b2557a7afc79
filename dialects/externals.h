#pragma once

// Calls of users' CUDA functions.

#include "dialects/dialect.h"
#include "ir/external.h"

namespace weft::dialect {

External externalOf(CudaOp op);
/// The distinct ones that a program calls.
std::vector<External> externalsOf(ProgramOp program);
/// Throws if there are any. `where` ends the message.
void refuseExternals(ProgramOp program, std::string_view where);

} // namespace weft::dialect

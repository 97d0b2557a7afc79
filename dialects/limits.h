#pragma once

// The limits on a whole program, and on its text.

#include "dialects/dialect.h"

namespace weft::dialect {

inline constexpr std::size_t maxProgramOps = 200'000;
/// Fusion never splits a scalar body, and past this LLVM takes longer for each op in it.
inline constexpr std::size_t maxBodyOps = 4096;

void refuseTooManyOps(ProgramOp program);
/// Throws if text nests so deeply that MLIR's parser, which recurses without a limit, could run out of stack.
void refuseDeepNesting(std::string_view text, std::string_view fileName);

} // namespace weft::dialect

#pragma once

#include <weft/buffer.h>

#include "dialects/dialect.h"
#include "ir/formulas.h"

namespace weft::dialect {

/// Runs a program one element at a time, with nothing fused. This is the definition of what each op means.
///
/// All buffers are in host memory and already agree with the signature. As the semantics allow, f16 and bf16
/// intermediates are kept in f32 until a cast, an update or a result rounds them.
void interpret(ProgramOp program, const SymbolValues& sizes, std::span<const Argument> arguments,
               std::span<const Buffer> results);

} // namespace weft::dialect

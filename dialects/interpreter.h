#pragma once

#include <weft/buffer.h>

#include "dialects/dialect.h"
#include "ir/formulas.h"

namespace weft::dialect {

/// Is shown each kernel's results in their own dtypes, and may replace them with others of the same shapes.
using KernelWatcher = std::function<void(std::span<Array> results)>;

/// Runs a program one element at a time, with nothing fused. This is the definition of what each op means.
///
/// All buffers are in host memory and already agree with the signature. As the semantics allow, f16 and bf16
/// intermediates are kept in f32 until a cast, an update or a result rounds them.
void interpret(ProgramOp program, const SymbolValues& sizes, std::span<const Argument> arguments,
               std::span<const Buffer> results, const KernelWatcher& watcher = {});

} // namespace weft::dialect

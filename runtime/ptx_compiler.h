#pragma once

#include "ir/plan.h"

#include <optional>

namespace weft::runtime {

/// Machine code, from the PTX compiler that comes with the driver. If that cannot be called, nothing: the driver
/// then compiles the PTX each time that it loads it.
///
/// The driver's linker would give machine code too, but as if it could be called from other modules. In such code
/// `wgmma` runs one at a time, and warps cannot hand registers to each other.
/// If `kernels` names some, the code has only those.
std::optional<std::string> assemble(const std::string& ptx, const Target& target,
                                    const std::vector<std::string>& kernels = {});
/// The same for a variant's kernels, on several threads that make a cubin each.
std::optional<Image> assembleApart(const Variant& variant, const Target& target);

} // namespace weft::runtime

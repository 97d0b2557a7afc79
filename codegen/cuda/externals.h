#pragma once

#include <weft/target.h>

#include "ir/external.h"

namespace weft::codegen {

/// Compiles the users' functions that a PTX module declares, and puts them in its declarations' place. `ptxas` then
/// inlines them into the kernels.
std::string linkExternals(std::string ptx, const std::vector<External>& externals, const Target& target);

} // namespace weft::codegen

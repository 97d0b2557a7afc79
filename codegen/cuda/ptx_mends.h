#pragma once

#include <string>

namespace weft::codegen::cuda {

/// Respells the instructions of LLVM's PTX that `ptxas` would get wrong.
std::string mendForAssembler(std::string_view ptx);

} // namespace weft::codegen::cuda

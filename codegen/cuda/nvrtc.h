#pragma once

#include <weft/target.h>

namespace weft::codegen::cuda {

/// PTX for CUDA C++, from NVIDIA's run-time compiler, which is opened on first use. Throws with its
/// messages, which call the source `fileName`.
std::string compileCuda(const std::string& source, const std::string& fileName, const Target& target);

} // namespace weft::codegen::cuda

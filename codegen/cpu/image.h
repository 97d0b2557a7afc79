#pragma once

#include "ir/plan.h"

namespace weft::codegen::cpu {

/// Links one x86-64 ELF object into an image that runs at any address, so that loading it needs no LLVM.
Image linkImage(std::string_view object);

} // namespace weft::codegen::cpu

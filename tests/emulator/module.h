#pragma once

#include "tests/emulator/grid.h"

#include <map>
#include <memory>

namespace weft::emulator {

/// An LLVM module that was made for a GPU, compiled for the host instead.
struct Module {
  /// Throws `std::runtime_error` if the text does not parse or uses something that is not modelled.
  explicit Module(std::string_view llvmText);

  std::map<std::string, Kernel, std::less<>> kernels;
  std::shared_ptr<void> code;
};

} // namespace weft::emulator

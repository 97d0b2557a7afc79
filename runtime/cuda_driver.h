#pragma once

#include "runtime/cuda_api.h"

#include <memory>
#include <string>

namespace weft::runtime::cu {

/// The driver library, opened on first use: `WEFT_CUDA_DRIVER`, or else `libcuda.so.1`.
struct Driver {
#define WEFT_MEMBER(member, name, ...) Status (*member)(__VA_ARGS__) = nullptr; // NOLINT(bugprone-macro-parentheses)
  WEFT_CUDA_FUNCTIONS(WEFT_MEMBER)
#undef WEFT_MEMBER

  int cudaVersion = 0;
  int devices = 0;
  /// The process that opened it.
  int process = 0;
  /// Why there are no devices.
  std::string problem;
};

const Driver& driver();

/// A handle, with the driver's function that destroys it.
using Owned = std::unique_ptr<void, Status (*)(Handle)>;

[[noreturn]] void raise(Status status, const char* doing);
inline void check(Status status, const char* doing) {
  if (status != success)
    raise(status, doing);
}

} // namespace weft::runtime::cu

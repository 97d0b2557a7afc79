#pragma once

// Barriers in shared memory, and the copies that report to them. A copy is made only when a thread waits for it.

#include "tests/emulator/intrinsics.h"

#include <array>
#include <map>
#include <string>

namespace weft::emulator {

/// What the emulator keeps in a tensor map.
struct TensorMap {
  const char* base;
  std::array<std::uint64_t, 3> sizes;
  std::array<std::uint64_t, 2> strides;
  unsigned lines;
};

/// The running block's shared memory at an address of which only the low bits are known.
char* sharedAt(std::uint64_t address, std::uint64_t mask = ~0U);
/// Where the hardware puts what belongs at an address of a tile.
char* swizzled(char* address);

void addAsyncIntrinsics(std::map<std::string, Intrinsic, std::less<>>& table);

} // namespace weft::emulator

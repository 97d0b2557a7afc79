#pragma once

#include <cstddef>
#include <string>

namespace weft::emulator {

/// Device memory: poisoned, 16-byte aligned, and ending at a page that cannot be touched. Null if there is no room.
void* allocate(std::size_t bytes);
bool release(void* address);

/// Whether the bytes lie inside one live allocation.
bool isAllocated(const void* address, std::size_t bytes);

} // namespace weft::emulator

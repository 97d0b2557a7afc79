#include "tests/emulator/memory.h"

#include <cstring>
#include <map>
#include <sys/mman.h>

namespace weft::emulator {
namespace {

constexpr std::size_t page = 4096, capacity = std::size_t{4} << 30;
constexpr int poison = 0xcb;

std::size_t roundUp(std::size_t bytes, std::size_t unit) { return (bytes + unit - 1) / unit * unit; }

struct Allocation {
  std::size_t bytes;
  char* mapping;
};

std::map<const char*, Allocation, std::greater<>>& allocations() {
  static auto* live = new std::map<const char*, Allocation, std::greater<>>;
  return *live;
}

} // namespace

void* allocate(std::size_t bytes) {
  std::size_t usable = roundUp(bytes, page);
  void* mapping =
      bytes > capacity ? MAP_FAILED : mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED)
    return nullptr;
  char* first = static_cast<char*>(mapping) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  std::memset(first, poison, usable);
  char* data = first + usable - roundUp(bytes, 16);
  allocations()[data] = {bytes, static_cast<char*>(mapping)};
  return data;
}

bool release(void* address) {
  auto entry = allocations().extract(static_cast<const char*>(address));
  return entry && munmap(entry.mapped().mapping, roundUp(entry.mapped().bytes, page) + 2 * page) == 0;
}

bool isAllocated(const void* address, std::size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  auto below = allocations().lower_bound(first);
  return below != allocations().end() && first + bytes <= below->first + below->second.bytes;
}

} // namespace weft::emulator

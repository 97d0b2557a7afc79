#include "tests/emulator/async.h"

#include "tests/emulator/grid.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

namespace weft::emulator {
namespace {

using Word = std::uint32_t;
using Work = std::vector<std::function<void()>>;
constexpr int lineBytes = 128, poison = 0xff;

struct Barrier {
  Word arrivals, missing, phase = 0;
  std::int64_t bytes = 0;
  /// Copies that have been started, each followed by its report.
  Work underWay = {};
};

std::map<const void*, Barrier> barriers;
/// The copies that each thread has started and not yet tied to a barrier.
std::map<std::pair<unsigned, unsigned>, Work> copies;

Barrier& barrierAt(void* address) {
  static Barrier missing{1, 1};
  auto found = barriers.find(address);
  if (found != barriers.end() && check(address, 8, 8) == address)
    return found->second;
  thread::fault("a barrier is used before it is set up, or after its block has ended");
  return missing;
}

void update(Barrier& barrier, Word arrivals, std::int64_t bytes) {
  if (arrivals > barrier.missing)
    thread::fault("a barrier has more arrivals than it was set up for");
  barrier.missing -= arrivals;
  barrier.bytes += bytes;
  if (barrier.missing == 0 && barrier.bytes == 0)
    std::tie(barrier.missing, barrier.phase) = std::pair(barrier.arrivals, barrier.phase ^ 1);
  thread::progress();
}

void wait(Word address, Word parity) {
  for (Barrier& barrier = barrierAt(sharedAt(address)); barrier.phase == parity;) {
    if (barrier.underWay.empty())
      thread::idle();
    for (const auto& work : std::exchange(barrier.underWay, {}))
      work();
  }
}

/// The destination is spoilt at once, since the hardware may start to write it.
void copyChunk(void* to, void* from, Word bytes) {
  to = std::memset(check(to, 16, 16), poison, 16);
  from = bytes ? check(from, bytes, 16) : to;
  copies[{thread::block(), thread::index()}].emplace_back([=] { std::memmove(std::memset(to, 0, 16), from, bytes); });
}

void arriveAfterCopies(void* address) {
  Barrier& barrier = barrierAt(address);
  std::ranges::move(std::exchange(copies[{thread::block(), thread::index()}], {}),
                    std::back_inserter(barrier.underWay));
  barrier.underWay.emplace_back([&barrier] { update(barrier, 1, 0); });
  thread::progress();
}

void fetchTile(char* to, const TensorMap& map, const std::array<int, 3>& at) {
  for (unsigned line = 0; line < map.lines; ++line) {
    std::array<char, lineBytes> data{};
    std::int64_t count = std::clamp<std::int64_t>(static_cast<std::int64_t>(map.sizes[0]) - at[0], 0, lineBytes / 2);
    if (count > 0 && at[1] + line < map.sizes[1]) {
      const char* from = map.base + at[2] * map.strides[1] + (at[1] + line) * map.strides[0] + 2L * at[0];
      std::memcpy(data.data(), check(const_cast<char*>(from), 2 * count, 16), 2 * count);
    }
    for (int chunk = 0; chunk < lineBytes; chunk += 16)
      std::memcpy(swizzled(to + 1L * line * lineBytes + chunk), &data[chunk], 16);
  }
}

void fetch(char* to, char* address, const TensorMap* given, int x, int y, int z, std::uint16_t blocks,
           std::uint64_t /*policy*/, bool toMany) {
  std::int64_t bytes = 1L * given->lines * lineBytes;
  if (x < 0 || y < 0 || z < 0 || check(to, bytes, lineBytes) != to)
    return thread::fault("a tile is fetched from a negative coordinate, or to a bad place");
  for (unsigned rank = 0; rank < (toMany ? std::bit_width(blocks) : 1U); ++rank) {
    char* target = toMany ? thread::inBlock(to, rank) : to;
    if (!target)
      return thread::fault("a tile is sent to a block that has ended");
    Barrier& barrier = barrierAt(target + (address - to));
    std::memset(target, poison, bytes);
    barrier.underWay.emplace_back([=, map = *given, &barrier] {
      fetchTile(target, map, {x, y, z});
      update(barrier, 0, -bytes);
    });
  }
  thread::progress();
}

} // namespace

char* sharedAt(std::uint64_t address, std::uint64_t mask) {
  char* start = thread::sharedMemory();
  return start + ((address - reinterpret_cast<std::uintptr_t>(start)) & mask);
}

char* swizzled(char* address) {
  auto bits = reinterpret_cast<std::uintptr_t>(address);
  return address + ((bits ^ (bits >> 3 & 0x70)) - bits);
}

void addAsyncIntrinsics(std::map<std::string, Intrinsic, std::less<>>& table) {
  table["// choose a lane"] = plain([] { return Word{thread::index() % 32 == 7}; });
  table["// wait for a phase"] = waiting(wait);
  auto add = [&](const std::string& name, Intrinsic intrinsic) { table["llvm.nvvm." + name] = intrinsic; };
  add("mbarrier.init.shared",
      plain([](void* address, Word arrivals) { barriers[check(address, 8, 8)] = {arrivals, arrivals}; }));
  for (const char* name : {"mbarrier.arrive.shared", "mbarrier.arrive.scope.cta.space.cluster"})
    add(name, plain([](void* address) { update(barrierAt(address), 1, 0); }));
  add("mbarrier.arrive.expect.tx.scope.cta.space.cta",
      plain([](void* address, Word bytes) { update(barrierAt(address), 1, bytes); }));
  add("cp.async.cg.shared.global.16.s", plain(copyChunk));
  add("cp.async.mbarrier.arrive.noinc.shared", plain(arriveAfterCopies));
  add("cp.async.bulk.tensor.g2s.tile.3d", plain(fetch));
  for (const char* name :
       {"fence.proxy.async.shared_cta", "setmaxnreg.inc.sync.aligned.u32", "setmaxnreg.dec.sync.aligned.u32"})
    add(name, plain([] {}));
}

} // namespace weft::emulator

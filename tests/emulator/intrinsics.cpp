#include "tests/emulator/intrinsics.h"

#include "tests/emulator/async.h"
#include "tests/emulator/grid.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/tensor_cores.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <dlfcn.h>
#include <map>

namespace weft::emulator {
namespace {

using Word = std::uint32_t;

Word lane() { return thread::index() % 32; }

enum class Shuffle : std::uint8_t { Index, Up, Down, Butterfly };

/// `packed` holds the clamp in its low bits and the mask of the segment's lanes from bit 8, as in PTX.
template <Shuffle Mode, class T> T shuffle(Word mask, T value, int offset, int packed) {
  int self = static_cast<int>(lane()), segment = packed >> 8 & 31, step = offset & 31;
  int limit = (self & segment) | (packed & 31 & ~segment);
  std::array sources{(self & segment) | (step & ~segment), self - step, self + step, self ^ step};
  int source = sources[static_cast<int>(Mode)];
  bool inside = Mode == Shuffle::Up ? source >= limit : source <= limit;
  return std::bit_cast<T>(thread::meet(mask, std::bit_cast<Word>(value))[inside ? source : self]);
}

Word ballot(Word mask, bool vote) {
  Word bits = 0;
  for (int position = 0; Word value : thread::meet(mask, vote ? 1 : 0))
    bits |= value << position++;
  return bits;
}

Word lanesWithSameByte(Word own) {
  Word bits = 0;
  for (int position = 0; Word value : thread::meet(~0U, own))
    bits |= static_cast<Word>(((value ^ own) & 255) == 0) << position++;
  return bits;
}

void loadOnce(const char* /*details*/, const std::uint64_t* inputs, Word* outputs) {
  std::memcpy(outputs, check(std::bit_cast<void*>(inputs[0]), 16, 16), 16);
}

float flush(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

/// The compiler's helper for f32 to bf16, which returns the bits in a float register.
float narrowToBfloat(float x) {
  auto bits = std::bit_cast<Word>(x);
  return std::bit_cast<float>(std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

std::map<std::string, Intrinsic, std::less<>> makeTable() {
  std::map<std::string, Intrinsic, std::less<>> table{
      {std::string(checkHook), plain(check)},           {std::string(sharedHook), plain(thread::sharedMemory)},
      {std::string(pauseHook), waiting(thread::pause)}, {"__truncsfbf2", plain(narrowToBfloat)},
      {"// same byte", waiting(lanesWithSameByte)},     {"// load once", plain(loadOnce)},
  };
  auto add = [&](const std::string& name, Intrinsic intrinsic) { table["llvm.nvvm." + name] = intrinsic; };
  add("read.ptx.sreg.tid.x", plain(thread::index));
  add("read.ptx.sreg.ctaid.x", plain(thread::block));
  add("read.ptx.sreg.ntid.x", plain([] { return thread::launch().threads; }));
  add("read.ptx.sreg.nctaid.x", plain([] { return thread::launch().blocks; }));
  add("read.ptx.sreg.laneid", plain(lane));
  for (const char* name : {"griddepcontrol.wait", "griddepcontrol.launch.dependents", "prefetch.global.L2",
                           "pm.event.mask", "membar.cta", "membar.gl", "membar.sys"})
    add(name, plain([] {}));
  add("nanosleep", waiting([](Word) { thread::pause(); }));

  add("barrier.cta.sync.aligned.all", waiting([](Word id) { thread::barrier(id, 0); }));
  add("barrier.cta.sync.aligned.count", waiting(thread::barrier));
  add("barrier.cta.arrive.aligned.count", plain(thread::arrive));
  add("barrier.cluster.arrive.aligned", plain([] {}));
  add("barrier.cluster.wait.aligned", waiting(thread::clusterBarrier));
  add("mapa.shared.cluster", plain(thread::inBlock));
  add("bar.warp.sync", waiting([](Word mask) { thread::meet(mask, 0); }));
  add("vote.ballot.sync", waiting(ballot));
  add("vote.any.sync", waiting([](Word mask, bool vote) { return ballot(mask, vote) != 0; }));
  add("vote.all.sync", waiting([](Word mask, bool vote) { return ballot(mask, !vote) == 0; }));
  auto addShuffle = [&]<Shuffle Mode>(const std::string& name) {
    add("shfl.sync." + name + ".i32", waiting(shuffle<Mode, Word>));
    add("shfl.sync." + name + ".f32", waiting(shuffle<Mode, float>));
  };
  addShuffle.operator()<Shuffle::Index>("idx");
  addShuffle.operator()<Shuffle::Up>("up");
  addShuffle.operator()<Shuffle::Down>("down");
  addShuffle.operator()<Shuffle::Butterfly>("bfly");

  add("ex2.approx.f32", plain([](float x) { return std::exp2(x); }));
  add("ex2.approx.ftz.f32", plain([](float x) { return flush(std::exp2(flush(x))); }));
  add("rcp.approx.ftz.f", plain([](float x) { return flush(1 / flush(x)); }));
  add("rsqrt.approx.f", plain([](float x) { return 1 / std::sqrt(x); }));
  table["// tanh"] = plain([](float x) { return std::bit_cast<float>(std::bit_cast<Word>(std::tanh(x)) & ~0xfffU); });
  table["// widen e4m3"] = plain([](std::uint16_t bits) {
    int exponent = bits >> 3 & 15, mantissa = bits & 7;
    float magnitude = (bits & 127) == 127
                          ? NAN
                          : std::ldexp(static_cast<float>(exponent ? mantissa + 8 : mantissa * 2), exponent - 10);
    return bits & 128 ? -magnitude : magnitude;
  });
  addAsyncIntrinsics(table);
  addTensorCoreIntrinsics(table);
  return table;
}

} // namespace

void* check(void* address, std::size_t bytes, std::size_t alignment) {
  alignas(64) static std::array<char, 256> harmless;
  bool aligned = reinterpret_cast<std::uintptr_t>(address) % alignment == 0;
  if (aligned && isAllocated(address, bytes))
    return address;
  thread::fault(
      fmt::format("{} access of {} bytes at {}", aligned ? "an out-of-bounds" : "a misaligned", bytes, address));
  return harmless.data();
}

Intrinsic findIntrinsic(std::string_view name) {
  static const auto table = makeTable();
  static void* const math = dlopen("libm.so.6", RTLD_NOW);
  if (name.starts_with("__nv_"))
    return {dlsym(math, std::string(name.substr(5)).c_str())};
  auto found = table.find(name);
  return found == table.end() ? Intrinsic() : found->second;
}

} // namespace weft::emulator

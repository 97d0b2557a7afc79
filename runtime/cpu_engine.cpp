#include "ir/fail.h"
#include "runtime/engine.h"
#include "runtime/thread_pool.h"

#include <chrono>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>

namespace weft::runtime {
namespace {

void* findImport(const std::string& name) {
  static const std::array libraries{dlopen("libm.so.6", RTLD_NOW), dlopen("libmvec.so.1", RTLD_NOW),
                                    dlopen("libgcc_s.so.1", RTLD_NOW)};
  for (void* library : libraries)
    if (void* address = library ? dlsym(library, name.c_str()) : nullptr)
      return address;
  failDevice("a CPU kernel calls {}, which this system's C library lacks; Weft needs glibc 2.36 or newer", name);
}

class CpuCode final : public Code {
public:
  explicit CpuCode(const Variant& variant) {
    const Image& image = variant.image;
    std::size_t size = image.bytes.size();
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
      failDevice("cannot map memory for a CPU kernel: {}", std::strerror(errno));
    memory_ = {pages, [size](void* address) { munmap(address, size); }};
    char* start = static_cast<char*>(pages);
    image.bytes.copy(start, size);
    auto* slot = reinterpret_cast<void**>(start + size) - image.imports.size();
    for (const std::string& name : image.imports)
      *slot++ = findImport(name);
    if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0)
      failDevice("cannot make a CPU kernel executable: {}", std::strerror(errno));
    for (const Launch& launch : variant.launches)
      entries_.push_back(reinterpret_cast<Entry>(start + image.entries.at(launch.kernel)));
  }

  void launch(std::size_t index, const Extents& extents, std::span<std::uint64_t> words,
              Queue /*queue*/) const override {
    // About what a core does in the time that waking another takes.
    constexpr std::int64_t workPerThread = 200'000;
    std::int64_t blocks = extents.blocks;
    auto threads = std::min<std::int64_t>({extents.work / workPerThread, blocks, threadCount()});
    auto run = [&](std::int64_t first, std::int64_t end) { entries_[index](words.data(), first, end); };
    if (threads <= 1)
      run(0, blocks);
    else
      parallelFor(blocks, static_cast<int>(threads), run);
  }

private:
  using Entry = void (*)(const std::uint64_t*, std::int64_t, std::int64_t);
  std::shared_ptr<void> memory_;
  std::vector<Entry> entries_;
};

class CpuEngine final : public Engine {
public:
  std::string describe() const override { return fmt::format("{} threads", threadCount()); }

  void requireTarget(const Target& target, std::string_view what) const override {
    if (target.isCuda() || levelOf(target) > cpuLevel())
      fail("{} is for {}, but the call is on the CPU, which is x86-64-v{}", what, target, cpuLevel());
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Queue /*queue*/) override {
    // Touching a fresh array for the first time costs more than most kernels, and far less with huge pages.
    constexpr std::size_t hugePage = 2 << 20, cacheLine = 64;
    bool large = bytes >= 2 * hugePage;
    void* data = nullptr;
    if (posix_memalign(&data, large ? hugePage : cacheLine, bytes) != 0)
      failDevice("cpu: out of memory for {} bytes", bytes);
    if (large)
      madvise(data, bytes, MADV_HUGEPAGE);
    return {data, std::free};
  }

  void copy(void* to, const void* from, std::size_t bytes, Queue /*queue*/) override { std::memcpy(to, from, bytes); }
  void waitForStream(Queue /*queue*/) override {}
  void waitForContext(Context /*context*/) override {}
  bool isCapturing(Queue /*queue*/) override { return false; }

  std::vector<double> time(std::size_t count, const std::function<void(std::size_t)>& step, Queue /*queue*/) override {
    std::vector<double> seconds(count);
    for (std::size_t i = 0; i < count; ++i) {
      auto start = std::chrono::steady_clock::now();
      step(i);
      seconds[i] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    return seconds;
  }

  std::unique_ptr<Code> load(const Variant& variant, Queue /*queue*/) override {
    return std::make_unique<CpuCode>(variant);
  }

  std::uint32_t* faultFlag() override {
    static thread_local std::uint32_t flag = 0;
    return &flag;
  }
  // A call raises its own faults before it returns.
  std::span<std::uint32_t> faultFlags() override { return {}; }
};

} // namespace

int cpuLevel() {
  if (__builtin_cpu_supports("x86-64-v3"))
    return __builtin_cpu_supports("x86-64-v4") ? 4 : 3;
  return __builtin_cpu_supports("x86-64-v2") ? 2 : 1;
}

Engine& cpuEngine() {
  static auto* engine = new CpuEngine;
  return *engine;
}

} // namespace weft::runtime

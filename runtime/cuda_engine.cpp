#include "ir/fail.h"
#include "runtime/cuda_driver.h"
#include "runtime/engine.h"

#include <boost/container/small_vector.hpp>

#include <atomic>
#include <bit>
#include <mutex>

namespace weft {
namespace runtime {
namespace {

using cu::check;
using cu::driver;
using cu::Handle;

/// Makes a context current for a while, and puts back another that the caller had.
class Current {
public:
  explicit Current(Handle context) {
    driver().currentContext(&previous_);
    if (previous_ == context)
      previous_ = nullptr;
    else
      driver().setContext(context);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    if (previous_)
      driver().setContext(previous_);
  }

private:
  Handle previous_ = nullptr;
};

class CudaCode final : public Code {
public:
  CudaCode(Handle context, const Variant& variant, bool overlaps, int multiprocessors)
      : context_(context), overlaps_(overlaps) {
    Current current(context);
    Handle module = nullptr;
    check(driver().loadModule(&module, variant.image.bytes.c_str()), "loading a kernel");
    module_ = {module, [context](Handle loaded) {
                 Current inner(context);
                 driver().waitForContext();
                 driver().unloadModule(loaded);
               }};
    for (const Launch& launch : variant.launches) {
      Entry& entry = entries_.emplace_back(nullptr, static_cast<int>(launch.sharedBytes));
      if (int group = launch.persistentGroup)
        entry.mostBlocks = std::max(multiprocessors / group, 1) * group;
      for (std::size_t k = 0; k < launch.arguments.size(); ++k)
        if (launch.arguments[k].kind == KernelArgument::Kind::TensorMap)
          entry.tensorMaps.push_back(k);
      check(driver().findFunction(&entry.function, module, launch.kernel.c_str()), "finding a kernel");
      if (entry.sharedBytes)
        check(driver().setFunctionAttribute(entry.function, cu::functionSharedLimit, entry.sharedBytes),
              "asking for shared memory");
    }
  }

  void launch(std::size_t index, const Extents& extents, std::span<std::uint64_t> words, Stream stream) const override {
    const Entry& entry = entries_[index];
    std::int64_t blocks = std::min(extents.blocks, entry.mostBlocks);
    if (blocks > INT32_MAX)
      fail("a kernel would need {} blocks; a GPU takes {}", blocks, INT32_MAX);
    Current current(context_);
    boost::container::small_vector<void*, 64> addresses;
    for (std::uint64_t& word : words)
      addresses.push_back(&word);
    std::array<cu::TensorMap, mostTensorMaps> maps;
    for (std::size_t k = 0; std::size_t argument : entry.tensorMaps)
      addresses[argument] = &(maps.at(k++) = encode(*std::bit_cast<const Tiling*>(words[argument])));
    cu::LaunchAttribute overlap{cu::LaunchAttribute::overlapWithPrevious, {1}};
    cu::LaunchConfig config{{static_cast<unsigned>(blocks), 1, 1},
                            {static_cast<unsigned>(extents.threads), 1, 1},
                            static_cast<unsigned>(entry.sharedBytes),
                            stream,
                            &overlap,
                            overlaps_ ? 1U : 0U};
    check(driver().launch(&config, entry.function, addresses.data(), nullptr), "launching a kernel");
  }

private:
  struct Entry {
    Handle function;
    int sharedBytes;
    std::int64_t mostBlocks = INT64_MAX;
    /// Their positions among the arguments.
    std::vector<std::size_t> tensorMaps = {};
  };
  static constexpr int mostTensorMaps = 4;

  static cu::TensorMap encode(const Tiling& tiling) {
    std::array<std::uint64_t, 3> sizes{static_cast<std::uint64_t>(tiling.length),
                                       static_cast<std::uint64_t>(tiling.count), 1U << 31};
    std::array<std::uint64_t, 2> strides{2 * static_cast<std::uint64_t>(tiling.stride), 16};
    std::array<unsigned, 3> box{64, static_cast<unsigned>(tiling.lines), 1}, steps{1, 1, 1};
    cu::TensorMap map;
    check(driver().encodeTensorMap(&map, cu::elementsOfTwoBytes, sizes.size(), std::bit_cast<void*>(tiling.address),
                                   sizes.data(), strides.data(), box.data(), steps.data(), 0, cu::swizzleOf128Bytes,
                                   cu::promoteTo256Bytes, 0),
          "describing a tensor to the copy engine");
    return map;
  }

  Handle context_;
  bool overlaps_;
  std::shared_ptr<void> module_;
  std::vector<Entry> entries_;
};

class Gpu final : public CudaEngine {
public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {
    target_ = {10 * attribute(cu::capabilityMajor) + attribute(cu::capabilityMinor), driver().cudaVersion};
    check(driver().deviceMemory(&memoryBytes_, ordinal), "reading the memory size");
    check(driver().retainContext(&context_, ordinal), "opening the device");
    Current current(context_);
    check(driver().allocateHost(&faultFlag_, sizeof(std::uint32_t), cu::hostPortableAndMapped), "mapping host memory");
    *faultFlag() = 0;
  }

  Target target() const override { return target_; }

  std::string describe() const override {
    std::array<char, 256> name{};
    check(driver().deviceName(name.data(), name.size() - 1, ordinal_), "reading the device's name");
    return fmt::format("{}, {}, {} multiprocessors, {} MiB, CUDA {}.{}", name.data(), target_,
                       attribute(cu::multiprocessorCount), memoryBytes_ >> 20, target_.cudaVersion / 1000,
                       target_.cudaVersion % 1000 / 10);
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) override {
    Current current(context_);
    std::call_once(poolMade_, [&] {
      cu::PoolProperties properties{.ordinal = ordinal_};
      check(driver().createPool(&pool_, &properties), "making a memory pool");
      // Freed memory up to this much stays with Weft for reuse; the rest returns to the driver at each synchronisation.
      std::uint64_t kept = memoryBytes_ / 16;
      check(driver().setPoolAttribute(pool_, cu::poolReleaseThreshold, &kept), "sizing the memory pool");
    });
    void* data = nullptr;
    cu::Status status = driver().allocate(&data, bytes, pool_, stream);
    if (status == cu::outOfMemory)
      failDevice("cuda:{}: out of memory for {} bytes", ordinal_, bytes);
    check(status, "allocating memory");
    return {data, [context = context_, stream](void* address) {
              Current inner(context);
              driver().release(address, stream);
            }};
  }

  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override {
    Current current(context_);
    check(driver().copy(to, from, bytes, stream), "copying memory");
    check(driver().waitForStream(stream), "waiting for a copy");
    raiseFault();
  }

  void wait() override {
    Current current(context_);
    check(driver().waitForContext(), "waiting for the device");
  }

  std::unique_ptr<Code> load(const Variant& variant) override {
    return std::make_unique<CudaCode>(context_, variant, overlapsLaunches(target_), attribute(cu::multiprocessorCount));
  }

  std::uint32_t* faultFlag() override { return static_cast<std::uint32_t*>(faultFlag_); }

private:
  int attribute(cu::Attribute which) const {
    int value = 0;
    check(driver().deviceAttribute(&value, which, ordinal_), "reading a device property");
    return value;
  }

  int ordinal_;
  Target target_;
  std::size_t memoryBytes_ = 0;
  Handle context_ = nullptr, pool_ = nullptr;
  std::once_flag poolMade_;
  void* faultFlag_ = nullptr;
};

std::array<std::atomic<Gpu*>, 64> gpus;

} // namespace

CudaEngine& cudaEngine(int ordinal) {
  if (ordinal < 0 || ordinal >= cudaDeviceCount())
    failDevice("cuda:{} is not available: {}", ordinal,
               driver().problem.empty() ? fmt::format("this machine has {} GPU(s)", cudaDeviceCount())
                                        : driver().problem);
  if (!gpus[ordinal]) {
    static std::mutex opening;
    std::scoped_lock lock(opening);
    if (!gpus[ordinal])
      gpus[ordinal] = new Gpu(ordinal);
  }
  return *gpus[ordinal];
}

} // namespace runtime

int cudaDeviceCount() { return std::min<int>(runtime::driver().devices, runtime::gpus.size()); }

void synchronize() {
  for (int ordinal = 0; ordinal < std::ssize(runtime::gpus); ++ordinal)
    if (runtime::gpus[ordinal])
      synchronize(Device::cuda(ordinal));
}

} // namespace weft

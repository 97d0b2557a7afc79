#include "ir/fail.h"
#include "runtime/cuda_code.h"
#include "runtime/cuda_context.h"
#include "runtime/cuda_graph.h"

#include <algorithm>
#include <mutex>

namespace weft {
namespace runtime {
namespace {

using cu::check;
using cu::Current;
using cu::driver;

/// Each thread has its own, so that it is not told of another's bad data. A number comes round again after this many
/// more threads have started.
constexpr std::size_t faultFlagCount = 4096;

bool reportsFaults(const Launch& launch) {
  return std::ranges::contains(launch.arguments, KernelArgument::Kind::FaultFlag, &KernelArgument::kind);
}

class Gpu final : public CudaEngine {
public:
  explicit Gpu(int ordinal) : facts_{ordinal, Target(), 0} {
    facts_.target = {10 * attribute(cu::capabilityMajor) + attribute(cu::capabilityMinor), driver().cudaVersion};
    facts_.multiprocessors = attribute(cu::multiprocessorCount);
    check(driver().deviceMemory(&memoryBytes_, ordinal), "reading the memory size");
  }

  Target target() const override { return facts_.target; }

  std::string describe() const override {
    std::array<char, 256> name{};
    check(driver().deviceName(name.data(), name.size() - 1, facts_.ordinal), "reading the device's name");
    return fmt::format("{}, {}, {} multiprocessors, {} MiB, CUDA {}.{}", name.data(), facts_.target,
                       facts_.multiprocessors, memoryBytes_ >> 20, driver().cudaVersion / 1000,
                       driver().cudaVersion % 1000 / 10);
  }

  void requireTarget(const Target& target, std::string_view what) const override {
    if (target.sm != facts_.target.sm)
      fail("{} is for {}, but the call is on cuda:{}, which is {}", what, target, facts_.ordinal, facts_.target);
  }

  std::shared_ptr<void> allocate(std::size_t bytes, Queue queue) override {
    Current current(facts_.ordinal, queue.context);
    cu::OutsideCapture outside;
    void* data = nullptr;
    cu::Status status = driver().allocate(&data, bytes, pool(), queue.stream);
    if (status == cu::outOfMemory)
      failDevice("cuda:{}: out of memory for {} bytes", facts_.ordinal, bytes);
    check(status, "allocating memory");
    return {data, [ordinal = facts_.ordinal, queue](void* address) {
              try {
                Current inner(ordinal, queue.context);
                cu::OutsideCapture innerOutside;
                driver().release(address, queue.stream);
              } catch (const Error&) { // NOLINT(bugprone-empty-catch): the context is gone, and nobody can be told.
              }
            }};
  }

  void copy(void* to, const void* from, std::size_t bytes, Queue queue) override {
    Current current(facts_.ordinal, queue.context);
    refuseInCapture(queue.stream);
    check(driver().copy(to, from, bytes, queue.stream), "copying memory");
    waitForStream(queue);
    raiseFault(queue);
  }

  void waitForStream(Queue queue) override {
    Current current(facts_.ordinal, queue.context);
    refuseInCapture(queue.stream);
    cu::OutsideCapture outside;
    check(driver().waitForStream(queue.stream), "waiting for a stream");
  }

  void waitForContext(Context context) override {
    Current current(facts_.ordinal, context);
    check(driver().waitForContext(), "waiting for the device");
  }

  bool isCapturing(Queue queue) override {
    Current current(facts_.ordinal, queue.context);
    return cu::isCapturing(queue.stream);
  }

  std::vector<double> time(std::size_t count, const std::function<void(std::size_t)>& step, Queue queue) override {
    Current current(facts_.ordinal, queue.context);
    refuseInCapture(queue.stream);
    std::vector<cu::Owned> marks;
    for (std::size_t i = 0; i <= count; ++i) {
      cu::Handle event = nullptr;
      check(driver().createEvent(&event, 0), "making an event");
      marks.emplace_back(event, driver().destroyEvent);
    }
    for (std::size_t i = 0; i <= count; ++i) {
      check(driver().recordEvent(marks[i].get(), queue.stream), "recording an event");
      if (i < count)
        step(i);
    }
    waitForStream(queue);
    std::vector<double> seconds(count);
    for (std::size_t i = 0; i < count; ++i) {
      float milliseconds = 0;
      check(driver().millisecondsBetween(&milliseconds, marks[i].get(), marks[i + 1].get()), "reading an event");
      seconds[i] = milliseconds / 1e3;
    }
    return seconds;
  }

  std::unique_ptr<Code> load(const Variant& variant, Queue queue) override {
    if (std::ranges::any_of(variant.launches, reportsFaults))
      mapFaultFlags();
    return loadCudaCode(facts_, variant, queue.context);
  }

  std::unique_ptr<Recording> record(const std::function<void(Queue)>& work) override {
    return recordGraph(facts_.ordinal, work);
  }

  std::uint32_t* faultFlag() override {
    static std::atomic<std::size_t> threads;
    static thread_local const std::size_t own = threads++ % faultFlagCount;
    std::uint32_t* flags = faultFlags_;
    return flags ? flags + own : nullptr;
  }

  std::span<std::uint32_t> faultFlags() override {
    std::uint32_t* flags = faultFlags_;
    return {flags, flags ? faultFlagCount : 0};
  }

private:
  static void refuseInCapture(Stream stream) {
    if (cu::isCapturing(stream))
      fail("cannot wait for a stream while it is captured in a CUDA graph; a result whose size depends on data must "
           "stay untrimmed there");
  }

  int attribute(cu::Attribute which) const {
    int value = 0;
    check(driver().deviceAttribute(&value, which, facts_.ordinal), "reading a device property");
    return value;
  }

  cu::Handle pool() {
    std::scoped_lock lock(settingUp_);
    if (!pool_) {
      cu::PoolProperties properties{.ordinal = facts_.ordinal};
      check(driver().createPool(&pool_, &properties), "making a memory pool");
      // Freed memory up to this much stays with Weft for reuse; the rest returns to the driver at each synchronisation.
      std::uint64_t kept = memoryBytes_ / 16;
      check(driver().setPoolAttribute(pool_, cu::poolReleaseThreshold, &kept), "sizing the memory pool");
    }
    return pool_;
  }

  /// They belong to the primary context, which outlives any of the caller's.
  void mapFaultFlags() {
    std::scoped_lock lock(settingUp_);
    if (faultFlags_)
      return;
    Current current(facts_.ordinal, nullptr);
    cu::OutsideCapture outside;
    void* flags = nullptr;
    check(driver().allocateHost(&flags, faultFlagCount * sizeof(std::uint32_t), cu::hostPortableAndMapped),
          "mapping host memory");
    std::fill_n(static_cast<std::uint32_t*>(flags), faultFlagCount, 0);
    faultFlags_ = static_cast<std::uint32_t*>(flags);
  }

  GpuFacts facts_;
  std::size_t memoryBytes_ = 0;
  std::mutex settingUp_;
  cu::Handle pool_ = nullptr;
  std::atomic<std::uint32_t*> faultFlags_ = nullptr;
};

std::array<std::atomic<Gpu*>, cu::mostDevices> gpus;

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

#pragma once

#include <weft/runtime.h>

#include "ir/plan.h"

#include <atomic>

namespace weft::runtime {

/// A variant's kernels, loaded and ready to run.
class Code {
public:
  virtual ~Code() = default;
  /// The values of a `Launch`'s sizes.
  struct Extents {
    std::int64_t blocks, threads, work;
  };
  /// The values of a `TensorMap`.
  struct Tiling {
    std::uint64_t address;
    std::int64_t length, count, stride, lines;
  };
  /// Runs launch number `index` of the variant, with one 8-byte word for each kernel argument. A tensor map's is the
  /// address of its tiling.
  virtual void launch(std::size_t index, const Extents& extents, std::span<std::uint64_t> words, Queue queue) const = 0;
};

/// Launches that were recorded, with all their arguments, and that one call to the driver now queues.
class Recording {
public:
  virtual ~Recording() = default;
  virtual void replay(Stream stream) const = 0;
};

/// One device. It lives until the process ends, and any thread may use it.
class Engine {
public:
  virtual ~Engine() = default;

  virtual std::string describe() const = 0;
  /// Throws unless code for this target runs here. The message starts with `what`.
  virtual void requireTarget(const Target& target, std::string_view what) const = 0;
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Queue queue) = 0;
  /// Copies between this device and the host, or within the device, and waits.
  virtual void copy(void* to, const void* from, std::size_t bytes, Queue queue) = 0;
  virtual void waitForStream(Queue queue) = 0;
  virtual void waitForContext(Context context) = 0;
  /// Whether the stream's work goes into a CUDA graph, and so cannot be waited for.
  virtual bool isCapturing(Queue queue) = 0;
  /// Calls `step` with each number below `count`, and returns the seconds that the device spent on what each queued.
  virtual std::vector<double> time(std::size_t count, const std::function<void(std::size_t)>& step, Queue queue) = 0;
  virtual std::unique_ptr<Code> load(const Variant& variant, Queue queue) = 0;
  /// The word in which this thread's kernels leave a fault code, and those of all threads. There may be none until code
  /// that needs one has been loaded.
  virtual std::uint32_t* faultFlag() = 0;
  virtual std::span<std::uint32_t> faultFlags() = 0;

  /// Throws if this thread's kernels have left a fault code, and clears it.
  void raiseFault(Queue queue);
};

/// Throws if the device is missing.
Engine& engineFor(Device device);

Engine& cpuEngine();
/// The highest x86-64 level that this processor has.
int cpuLevel();

class CudaEngine : public Engine {
public:
  virtual Target target() const = 0;
  /// Records what `work` queues in the primary context, without running it. Null if the driver cannot.
  virtual std::unique_ptr<Recording> record(const std::function<void(Queue)>& work) = 0;
};
CudaEngine& cudaEngine(int ordinal);

/// The non-zero code by which a kernel refers to this message.
std::uint32_t faultCodeFor(const std::string& message);

struct Counters {
  std::atomic<std::int64_t> compiles, diskHits, launches, replays;
};
Counters& counters();

} // namespace weft::runtime

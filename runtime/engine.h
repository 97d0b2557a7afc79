#pragma once

#include <weft/runtime.h>

#include "ir/plan.h"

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
  virtual void launch(std::size_t index, const Extents& extents, std::span<std::uint64_t> words,
                      Stream stream) const = 0;
};

/// One device. It lives until the process ends, and any thread may use it.
class Engine {
public:
  virtual ~Engine() = default;

  virtual std::string describe() const = 0;
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) = 0;
  /// Copies between this device and the host, or within the device, and waits.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void wait() = 0;
  virtual std::unique_ptr<Code> load(const Variant& variant) = 0;
  /// The word in which this thread's kernels leave a fault code.
  virtual std::uint32_t* faultFlag() = 0;

  /// Throws if a fault code has been left, and clears it.
  void raiseFault();
};

/// Throws if the device is missing.
Engine& engineFor(Device device);

Engine& cpuEngine();

class CudaEngine : public Engine {
public:
  virtual Target target() const = 0;
};
CudaEngine& cudaEngine(int ordinal);

/// The non-zero code by which a kernel refers to this message.
std::uint32_t faultCodeFor(const std::string& message);

} // namespace weft::runtime

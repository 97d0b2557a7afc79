#pragma once

// Devices and their memory. Everything here may be called from any thread.

#include <weft/buffer.h>
#include <weft/target.h>

#pragma GCC visibility push(default)
namespace weft {

/// A `CUstream` or `cudaStream_t`. Null is CUDA's legacy default stream. The CPU ignores it.
using Stream = void*;

/// A `CUcontext`. Null is the device's primary context, which the CUDA runtime and the frameworks use.
using Context = void*;

/// Where a GPU's work goes. The stream belongs to the context, and the context to the device in question.
struct Queue {
  Queue(Stream stream = nullptr, Context context = nullptr) : stream(stream), context(context) {}
  Stream stream;
  Context context;
};

std::string_view version();

/// The number of GPUs that can be used; 0 if there is no driver.
int cudaDeviceCount();
/// The first GPU if there is one, and otherwise the CPU.
inline Device defaultDevice() { return cudaDeviceCount() > 0 ? Device::cuda() : Device::cpu(); }
/// The product name, or for the CPU the number of threads. Throws, with the cause, if the device cannot be used.
std::string describe(Device device);

/// A dense array of undefined contents. GPU memory is allocated in the order of the stream and freed in that order too,
/// so the stream must outlive the array, and work on other streams must end before the last copy of the array does.
Array allocate(DType dtype, std::span<const std::int64_t> shape, Device device = {}, Queue queue = {});

/// A copy on `device`, with the same strides. It is complete on return.
Array copyTo(const Buffer& source, Device device, Queue queue = {});

/// Waits for one stream, then throws if a kernel that this thread launched found an index out of range.
void synchronize(Device device, Queue queue);
/// Waits for all work in the device's primary context, then throws if any thread's kernel did.
void synchronize(Device device);
/// The same for every GPU that Weft has used.
void synchronize();

/// Counts since the process started.
struct Stats {
  std::int64_t compiles = 0;
  std::int64_t diskHits = 0;
  std::int64_t launches = 0;
  /// The calls whose launches were replayed as a CUDA graph.
  std::int64_t replays = 0;
};
Stats stats();

} // namespace weft
#pragma GCC visibility pop

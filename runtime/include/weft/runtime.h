#pragma once

// Devices and their memory. Everything here may be called from any thread.

#include <weft/buffer.h>
#include <weft/target.h>

#pragma GCC visibility push(default)
namespace weft {

/// A `CUstream` or `cudaStream_t`. Null is CUDA's legacy default stream. The CPU ignores it.
using Stream = void*;

/// The number of GPUs that can be used; 0 if there is no driver.
int cudaDeviceCount();
/// The product name, or for the CPU the number of threads. Throws, with the cause, if the device cannot be used.
std::string describe(Device device);

/// A dense array of undefined contents. GPU memory is allocated in the order of `stream` and freed in that order too,
/// so the stream must outlive the array, and work on other streams must end before the last copy of the array does.
Array allocate(DType dtype, std::span<const std::int64_t> shape, Device device = {}, Stream stream = nullptr);

/// A copy on `device`, with the same strides. It is complete on return.
Array copyTo(const Buffer& source, Device device, Stream stream = nullptr);

/// Waits for all work on the device, then throws if a kernel found an index out of range.
void synchronize(Device device);
/// The same for every GPU that Weft has used.
void synchronize();

} // namespace weft
#pragma GCC visibility pop

#pragma once

// The part of the CUDA driver's C interface that Weft uses. Declaring it here lets Weft build without the toolkit.

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::runtime::cu {

using Status = int;
using Handle = void*;

inline constexpr Status success = 0, outOfMemory = 2;

using Attribute = int;
inline constexpr Attribute multiprocessorCount = 16, capabilityMajor = 75, capabilityMinor = 76;
inline constexpr int poolReleaseThreshold = 4, functionSharedLimit = 8;
inline constexpr unsigned hostPortableAndMapped = 3, nonBlockingStream = 1;
inline constexpr int relaxedCapture = 2;

struct PoolProperties {
  int allocationType = 1; // Pinned
  int handleTypes = 0;
  int locationType = 1; // A device
  int ordinal = 0;
  std::array<std::uint64_t, 9> reserved{};
};

struct LaunchAttribute {
  static constexpr int overlapWithPrevious = 6;
  int id;
  alignas(8) std::array<int, 16> value;
};

struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> opaque;
};
inline constexpr int elementsOfTwoBytes = 1, swizzleOf128Bytes = 3, promoteTo256Bytes = 3;

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute* attributes;
  unsigned attributeCount;
};

// X(member, exported name, parameters...)
#define WEFT_CUDA_FUNCTIONS(X) \
  X(init, cuInit, unsigned) \
  X(version, cuDriverGetVersion, int*) \
  X(errorString, cuGetErrorString, Status, const char**) \
  X(deviceCount, cuDeviceGetCount, int*) \
  X(deviceName, cuDeviceGetName, char*, int, int) \
  X(deviceAttribute, cuDeviceGetAttribute, int*, Attribute, int) \
  X(deviceMemory, cuDeviceTotalMem_v2, std::size_t*, int) \
  X(retainContext, cuDevicePrimaryCtxRetain, Handle*, int) \
  X(currentContext, cuCtxGetCurrent, Handle*) \
  X(setContext, cuCtxSetCurrent, Handle) \
  X(contextDevice, cuCtxGetDevice, int*) \
  X(captureStatus, cuStreamIsCapturing, Handle, int*) \
  X(swapCaptureMode, cuThreadExchangeStreamCaptureMode, int*) \
  X(waitForContext, cuCtxSynchronize) \
  X(waitForStream, cuStreamSynchronize, Handle) \
  X(createPool, cuMemPoolCreate, Handle*, const PoolProperties*) \
  X(setPoolAttribute, cuMemPoolSetAttribute, Handle, int, void*) \
  X(allocate, cuMemAllocFromPoolAsync, void**, std::size_t, Handle, Handle) \
  X(release, cuMemFreeAsync, void*, Handle) \
  X(allocateHost, cuMemHostAlloc, void**, std::size_t, unsigned) \
  X(copy, cuMemcpyAsync, void*, const void*, std::size_t, Handle) \
  X(createStream, cuStreamCreate, Handle*, unsigned) \
  X(destroyStream, cuStreamDestroy_v2, Handle) \
  X(createEvent, cuEventCreate, Handle*, unsigned) \
  X(recordEvent, cuEventRecord, Handle, Handle) \
  X(millisecondsBetween, cuEventElapsedTime, float*, Handle, Handle) \
  X(destroyEvent, cuEventDestroy_v2, Handle) \
  X(beginCapture, cuStreamBeginCapture_v2, Handle, int) \
  X(endCapture, cuStreamEndCapture, Handle, Handle*) \
  X(instantiateGraph, cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long) \
  X(destroyGraph, cuGraphDestroy, Handle) \
  X(launchGraph, cuGraphLaunch, Handle, Handle) \
  X(destroyInstance, cuGraphExecDestroy, Handle) \
  X(loadLibrary, cuLibraryLoadData, Handle*, const void*, void*, void**, unsigned, void*, void**, unsigned) \
  X(unloadLibrary, cuLibraryUnload, Handle) \
  X(findKernel, cuLibraryGetKernel, Handle*, Handle, const char*) \
  X(loadKernel, cuKernelGetFunction, Handle*, Handle) \
  X(setKernelAttribute, cuKernelSetAttribute, int, int, Handle, int) \
  X(encodeTensorMap, cuTensorMapEncodeTiled, TensorMap*, int, unsigned, void*, const std::uint64_t*, \
    const std::uint64_t*, const unsigned*, const unsigned*, int, int, int, int) \
  X(launch, cuLaunchKernelEx, const LaunchConfig*, Handle, void**, void**)

} // namespace weft::runtime::cu

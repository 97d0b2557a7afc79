// A stand-in for the CUDA driver with emulated GPUs. Weft uses it when run with
//
//   WEFT_CUDA_DRIVER=build/lib/libweft-emulator.so WEFT_EMBED_LLVM=1
//
// It ignores the PTX and runs the LLVM module that follows it. WEFT_EMULATOR_SM sets the architecture (default 90),
// and WEFT_EMULATOR_DEVICES the number of GPUs (default 1).

#include "runtime/cuda_api.h"
#include "tests/emulator/async.h"
#include "tests/emulator/memory.h"
#include "tests/emulator/module.h"

#include <chrono>
#include <cstring>
#include <mutex>
#include <sstream>

namespace {

using namespace weft::runtime::cu;
namespace emulator = weft::emulator;
using Clock = std::chrono::steady_clock;

constexpr Status invalidValue = 1, invalidImage = 200, invalidContext = 201, notFound = 500, launchFailed = 719,
                 notSupported = 801;

std::mutex driverMutex;
thread_local std::string lastProblem;
thread_local Handle currentContext = nullptr;
/// A context is the address of its device's number.
std::array primaryContexts{0, 1, 2, 3};

int setting(const char* name, int otherwise) {
  const char* chosen = std::getenv(name);
  return chosen ? std::stoi(chosen) : otherwise;
}

Status refuse(Status status, const std::string& problem) {
  lastProblem = "emulator: " + problem;
  return status;
}

/// Runs a call that needs a context, alone.
template <class Action> Status inContext(Action action) {
  std::scoped_lock lock(driverMutex);
  try {
    return currentContext ? action() : refuse(invalidContext, "no context is current");
  } catch (const std::runtime_error& error) {
    return refuse(invalidImage, error.what());
  }
}

template <class T, class Value> Status give(T* out, Value value) {
  *out = value;
  return success;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

#define WEFT_DECLARE(member, name, ...) Status name(__VA_ARGS__);
WEFT_CUDA_FUNCTIONS(WEFT_DECLARE)

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter)
Status cuInit(unsigned) { return success; }
Status cuDriverGetVersion(int* version) { return give(version, 13000); }
Status cuGetErrorString(Status, const char** text) { return give(text, lastProblem.c_str()); }
Status cuDeviceGetCount(int* count) {
  return give(count, std::min<int>(setting("WEFT_EMULATOR_DEVICES", 1), primaryContexts.size()));
}
Status cuDeviceTotalMem_v2(std::size_t* bytes, int) { return give(bytes, std::size_t{4} << 30); }
Status cuDevicePrimaryCtxRetain(Handle* context, int device) { return give(context, &primaryContexts.at(device)); }
Status cuCtxGetDevice(int* device) {
  return inContext([&] { return give(device, *static_cast<int*>(currentContext)); });
}
// A launch runs at once, so nothing is ever captured.
Status cuStreamIsCapturing(Handle, int* status) { return give(status, 0); }
Status cuStreamCreate(Handle*, unsigned) { return refuse(notSupported, "streams are not modelled"); }
Status cuStreamDestroy_v2(Handle) { return notSupported; }
Status cuStreamBeginCapture_v2(Handle, int) { return notSupported; }
Status cuStreamEndCapture(Handle, Handle*) { return notSupported; }
Status cuGraphInstantiateWithFlags(Handle*, Handle, unsigned long long) { return notSupported; }
Status cuGraphDestroy(Handle) { return notSupported; }
Status cuGraphLaunch(Handle, Handle) { return notSupported; }
Status cuGraphExecDestroy(Handle) { return notSupported; }
Status cuThreadExchangeStreamCaptureMode(int*) { return success; }
Status cuCtxGetCurrent(Handle* context) { return give(context, currentContext); }
Status cuCtxSetCurrent(Handle context) { return give(&currentContext, context); }
Status cuCtxSynchronize() {
  return inContext([] { return success; });
}
Status cuStreamSynchronize(Handle) { return cuCtxSynchronize(); }
Status cuMemPoolCreate(Handle* pool, const PoolProperties*) { return give(pool, &primaryContexts); }
Status cuMemPoolSetAttribute(Handle, int, void*) { return success; }

// An event is the time at which it was recorded.
Status cuEventCreate(Handle* event, unsigned) {
  return inContext([&] { return give(event, new Clock::time_point); });
}
Status cuEventRecord(Handle event, Handle) { return give(static_cast<Clock::time_point*>(event), Clock::now()); }
Status cuEventElapsedTime(float* milliseconds, Handle start, Handle end) {
  auto span = *static_cast<Clock::time_point*>(end) - *static_cast<Clock::time_point*>(start);
  return give(milliseconds, std::chrono::duration<float, std::milli>(span).count());
}
Status cuEventDestroy_v2(Handle event) {
  delete static_cast<Clock::time_point*>(event);
  return success;
}

Status cuDeviceGetName(char* name, int bytes, int) {
  std::strncpy(name, "Weft emulator", bytes);
  return success;
}

Status cuDeviceGetAttribute(int* value, Attribute attribute, int) {
  int sm = setting("WEFT_EMULATOR_SM", 90);
  if (attribute == multiprocessorCount)
    return give(value, 4);
  return give(value, attribute == capabilityMajor ? sm / 10 : sm % 10);
}

Status cuMemAllocFromPoolAsync(void** address, std::size_t bytes, Handle, Handle) {
  return inContext(
      [&] { return (*address = emulator::allocate(bytes)) ? success : refuse(outOfMemory, "out of memory"); });
}
Status cuMemHostAlloc(void** address, std::size_t bytes, unsigned) {
  return cuMemAllocFromPoolAsync(address, bytes, nullptr, nullptr);
}
Status cuMemFreeAsync(void* address, Handle) {
  return inContext(
      [&] { return emulator::release(address) ? success : refuse(invalidValue, "freeing what is not allocated"); });
}

Status cuMemcpyAsync(void* to, const void* from, std::size_t bytes, Handle) {
  return inContext([&] {
    if (!emulator::isAllocated(to, bytes) && !emulator::isAllocated(from, bytes))
      return refuse(invalidValue, "neither side of a copy is device memory");
    std::memcpy(to, from, bytes);
    return success;
  });
}

Status cuLibraryLoadData(Handle* module, const void* ptx, void*, void**, unsigned, void*, void**, unsigned) {
  constexpr std::string_view prefix = "//llvm ";
  std::string text;
  std::istringstream lines(static_cast<const char*>(ptx));
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with(prefix))
      text += line.substr(prefix.size()) + "\n";
  if (text.empty())
    return refuse(invalidImage, "the PTX carries no LLVM module; set WEFT_EMBED_LLVM=1");
  return inContext([&] { return give(module, new emulator::Module(text)); });
}

Status cuLibraryUnload(Handle module) {
  std::scoped_lock lock(driverMutex);
  delete static_cast<emulator::Module*>(module);
  return success;
}

Status cuKernelGetFunction(Handle* function, Handle kernel) { return give(function, kernel); }

Status cuLibraryGetKernel(Handle* function, Handle module, const char* name) {
  auto& kernels = static_cast<emulator::Module*>(module)->kernels;
  return kernels.contains(name) ? give(function, &kernels[name])
                                : refuse(notFound, std::string("no kernel is named ") + name);
}

Status cuKernelSetAttribute(int, int, Handle, int) { return success; }

Status cuTensorMapEncodeTiled(TensorMap* map, int type, unsigned rank, void* address, const std::uint64_t* sizes,
                              const std::uint64_t* strides, const unsigned* box, const unsigned*, int, int swizzle, int,
                              int) {
  if (type != elementsOfTwoBytes || rank != 3 || swizzle != swizzleOf128Bytes || box[0] != 64 || box[2] != 1)
    return refuse(invalidValue, "this kind of tensor map is not modelled");
  if ((reinterpret_cast<std::uintptr_t>(address) | strides[0] | strides[1]) % 16 || (strides[0] | strides[1]) >> 40 ||
      ((sizes[0] - 1) | (sizes[1] - 1) | (sizes[2] - 1)) >> 32 || box[1] - 1 > 255)
    return refuse(invalidValue, "a tensor map is misaligned, empty or too large");
  emulator::TensorMap own{
      static_cast<char*>(address), {sizes[0], sizes[1], sizes[2]}, {strides[0], strides[1]}, box[1]};
  std::memcpy(map, &own, sizeof own);
  return success;
}

Status cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** parameters, void**) {
  return inContext([&] {
    if (config->grid[0] == 0 || config->block[0] == 0 || config->block[0] > 1024)
      return refuse(invalidValue, "a launch needs at least one block, of 1 to 1024 threads");
    std::string fault = emulator::run({*static_cast<emulator::Kernel*>(function), config->grid[0], config->block[0],
                                       config->sharedBytes, parameters});
    return fault.empty() ? success : refuse(launchFailed, fault);
  });
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter)
}
#pragma GCC visibility pop

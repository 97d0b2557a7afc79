#include "runtime/cuda_driver.h"

#include "ir/fail.h"

#include <dlfcn.h>
#include <unistd.h>

namespace weft::runtime::cu {
namespace {

constexpr int oldestVersion = 12010;

std::string explain(const Driver& api, Status status) {
  const char* text = nullptr;
  api.errorString(status, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "unknown error", status);
}

std::string open(Driver& api) {
  const char* chosen = std::getenv("WEFT_CUDA_DRIVER");
  void* library = dlopen(chosen && *chosen ? chosen : "libcuda.so.1", RTLD_NOW);
  if (!library)
    return fmt::format("no NVIDIA driver was found: {}", dlerror());
  bool complete = true;
#define WEFT_FIND(member, name, ...) \
  complete &= (api.member = reinterpret_cast<decltype(api.member)>(dlsym(library, #name))) != nullptr;
  WEFT_CUDA_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
  if (!complete || api.version(&api.cudaVersion) != success || api.cudaVersion < oldestVersion)
    return "the NVIDIA driver is too old; Weft needs one for CUDA 12.1 or newer";
  Status status = api.init(0);
  if (status == success)
    status = api.deviceCount(&api.devices);
  return status == success ? "" : "the NVIDIA driver did not start: " + explain(api, status);
}

} // namespace

const Driver& driver() {
  static const Driver* const instance = [] {
    auto* api = new Driver;
    api->process = ::getpid();
    api->problem = open(*api);
    return api;
  }();
  return *instance;
}

void raise(Status status, const char* doing) {
  failDevice("cuda: {} failed: {}{}", doing, explain(driver(), status),
             driver().process == ::getpid()
                 ? ""
                 : "; CUDA does not work in a process that was forked after its first use, so spawn a new one instead");
}

} // namespace weft::runtime::cu

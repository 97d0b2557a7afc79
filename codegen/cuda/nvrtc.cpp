#include "codegen/cuda/nvrtc.h"

#include "ir/fail.h"

#include <dlfcn.h>

#include <llvm/ADT/StringRef.h>

#include <array>
#include <vector>

namespace weft::codegen::cuda {
namespace {

void* openLibrary() {
  if (const char* chosen = std::getenv("WEFT_NVRTC"); chosen && *chosen)
    return dlopen(chosen, RTLD_NOW);
  const char* home = std::getenv("CUDA_HOME");
  for (const std::string& folder : {std::string(), fmt::format("{}/lib64/", home ? home : "/usr/local/cuda")})
    for (const char* name : {"libnvrtc.so.13", "libnvrtc.so.12"})
      if (void* library = dlopen((folder + name).c_str(), RTLD_NOW))
        return library;
  return nullptr;
}

/// Each function returns 0 for success.
class Nvrtc {
public:
  Nvrtc() : library_(openLibrary()) {
    if (!library_)
      failDevice("a CUDA function needs NVRTC, but libnvrtc was not found on the library path or under CUDA_HOME; "
                 "WEFT_NVRTC can name it ({})",
                 dlerror());
  }

  template <class... Arguments> int call(const std::string& name, Arguments... arguments) const {
    void* function = dlsym(library_, ("nvrtc" + name).c_str());
    if (!function)
      failDevice("the NVRTC library has no nvrtc{}", name);
    return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  }

  std::string text(const std::string& what, void* program) const {
    std::size_t bytes = 0;
    call("Get" + what + "Size", program, &bytes);
    std::vector<char> output(bytes + 1);
    call("Get" + what, program, output.data());
    return output.data();
  }

private:
  void* library_;
};

} // namespace

std::string compileCuda(const std::string& source, const std::string& fileName, const Target& target) {
  static const Nvrtc api;
  void* program = nullptr;
  const char* const* none = nullptr;
  if (api.call("CreateProgram", &program, source.c_str(), fileName.c_str(), 0, none, none) != 0)
    failDevice("starting NVRTC failed");
  std::shared_ptr<void> owner(program, [](void* held) { api.call("DestroyProgram", &held); });
  // A real architecture has inline assembly checked too. Without `--fmad=false`, ptxas could fuse a product into a sum
  // in one copy of the function and not in another.
  std::string architecture = "--gpu-architecture=" + architectureOf(target);
  std::array<const char*, 4> options{architecture.c_str(), "--fmad=false", "--std=c++20",
                                     "--device-as-default-execution-space"};
  if (api.call("CompileProgram", program, static_cast<int>(options.size()), options.data()) != 0)
    fail("{}", llvm::StringRef(api.text("ProgramLog", program)).trim().str());
  return api.text("PTX", program);
}

} // namespace weft::codegen::cuda

#include "runtime/ptx_compiler.h"

#include "ir/fail.h"

#include <dlfcn.h>
#include <memory>

namespace weft::runtime {
namespace {

/// NVIDIA's PTX compiler API. Each function returns 0 for success.
struct Compiler {
  void* library = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW);
  bool isComplete = library != nullptr;

  template <class... Parameters> auto find(const std::string& name) -> int (*)(Parameters...) {
    void* function = library ? dlsym(library, ("nvPTXCompiler" + name).c_str()) : nullptr;
    isComplete &= function != nullptr;
    return reinterpret_cast<int (*)(Parameters...)>(function);
  }
  int (*create)(void**, std::size_t, const char*) = find<void**, std::size_t, const char*>("Create");
  int (*compile)(void*, int, const char* const*) = find<void*, int, const char* const*>("Compile");
  int (*codeSize)(void*, std::size_t*) = find<void*, std::size_t*>("GetCompiledProgramSize");
  int (*code)(void*, char*) = find<void*, char*>("GetCompiledProgram");
  int (*logSize)(void*, std::size_t*) = find<void*, std::size_t*>("GetErrorLogSize");
  int (*log)(void*, char*) = find<void*, char*>("GetErrorLog");
  int (*destroy)(void**) = find<void**>("Destroy");
};

} // namespace

std::optional<std::string> assemble(const std::string& ptx, const Target& target) {
  static const Compiler api;
  // A stand-in for the driver takes the PTX itself.
  if (const char* standIn = std::getenv("WEFT_CUDA_DRIVER"); !api.isComplete || (standIn && *standIn))
    return std::nullopt;
  void* job = nullptr;
  if (api.create(&job, ptx.size(), ptx.c_str()) != 0)
    failDevice("cuda: starting the PTX compiler failed");
  std::unique_ptr<void*, int (*)(void**)> owner(&job, api.destroy);
  std::string architecture = "--gpu-name=" + architectureOf(target);
  const char* option = architecture.c_str();
  bool failed = api.compile(job, 1, &option) != 0;
  std::size_t bytes = 0;
  (failed ? api.logSize : api.codeSize)(job, &bytes);
  std::string output(bytes + 1, '\0');
  (failed ? api.log : api.code)(job, output.data());
  output.resize(bytes);
  if (failed)
    bug("the driver refused our PTX: {}", output);
  return output;
}

} // namespace weft::runtime

#include "runtime/ptx_compiler.h"

#include "ir/fail.h"
#include "runtime/thread_pool.h"

#include <dlfcn.h>
#include <future>
#include <memory>
#include <ranges>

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

std::optional<std::string> assemble(const std::string& ptx, const Target& target,
                                    const std::vector<std::string>& kernels) {
  static const Compiler api;
  // A stand-in for the driver takes the PTX itself.
  if (const char* standIn = std::getenv("WEFT_CUDA_DRIVER"); !api.isComplete || (standIn && *standIn))
    return std::nullopt;
  void* job = nullptr;
  if (api.create(&job, ptx.size(), ptx.c_str()) != 0)
    failDevice("cuda: starting the PTX compiler failed");
  std::unique_ptr<void*, int (*)(void**)> owner(&job, api.destroy);
  std::string architecture = "--gpu-name=" + architectureOf(target);
  std::string entries = fmt::format("--entry={}", fmt::join(kernels, ","));
  std::array options{architecture.c_str(), entries.c_str()};
  bool failed = api.compile(job, kernels.empty() ? 1 : 2, options.data()) != 0;
  std::size_t bytes = 0;
  (failed ? api.logSize : api.codeSize)(job, &bytes);
  std::string output(bytes + 1, '\0');
  (failed ? api.log : api.code)(job, output.data());
  output.resize(bytes);
  if (failed)
    bug("the driver refused our PTX: {}", output);
  return output;
}

std::optional<Image> assembleApart(const Variant& variant, const Target& target) {
  constexpr std::size_t alignment = 16;
  Image image;
  for (const Launch& launch : variant.launches)
    image.entries[launch.kernel] = 0;
  std::vector<std::vector<std::string>> shares(std::min<std::size_t>(image.entries.size(), threadCount()));
  for (std::size_t number = 0; const std::string& kernel : std::views::keys(image.entries))
    shares[number++ % shares.size()].push_back(kernel);
  std::vector<std::future<std::optional<std::string>>> jobs;
  jobs.reserve(shares.size());
  for (const std::vector<std::string>& share : shares)
    jobs.push_back(std::async(jobs.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred,
                              [&] { return assemble(variant.image.bytes, target, share); }));
  for (auto [share, job] : std::views::zip(shares, jobs)) {
    std::optional<std::string> cubin = job.get();
    if (!cubin)
      return std::nullopt;
    image.bytes.append(-image.bytes.size() % alignment, '\0');
    for (const std::string& kernel : share)
      image.entries[kernel] = image.bytes.size();
    image.bytes += *cubin;
  }
  return image;
}

} // namespace weft::runtime

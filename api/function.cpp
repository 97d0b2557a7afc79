#include <weft/files.h>

#include "api/compiler.h"
#include "api/recent.h"
#include "codegen/backend.h"
#include "ir/fail.h"
#include "runtime/cache.h"
#include "runtime/ptx_compiler.h"

#include <link.h>

namespace weft {
namespace {

struct JitState final : Callable::State {
  JitState(const Program& program, const std::shared_ptr<api::Shared>& shared)
      : State(program.signature(), {shared, &shared->loaded}), program(program), shared(*shared) {}

  codegen::Request requestFor(const runtime::Call& call, const Target& target) const {
    codegen::Request request = api::requestFor(program, target);
    request.example = call.example(binder);
    request.layouts.assign(call.layouts().begin(), call.layouts().end());
    return request;
  }

  /// A request for arguments that are taken to be on the target, wherever they really are.
  codegen::Request pretend(std::span<const Argument> given, const Target& target) const {
    Device device = target.isCuda() ? Device::cuda() : Device::cpu();
    std::vector<Argument> arguments(given.begin(), given.end());
    for (Argument& argument : arguments)
      if (auto* buffer = std::get_if<Buffer>(&argument))
        buffer->device = device;
    return requestFor(runtime::Call(binder, arguments, std::nullopt, device), target);
  }

  /// From memory, else from disk, else compiled now.
  Variant supply(const runtime::Call& call) const override {
    codegen::Request request = requestFor(call, targetOf(call.device()));
    std::string key = api::cacheKey(program, request);
    api::dumpIfAsked(request, program.signature().name, key);
    std::vector<Variant>& known = shared.compiled[key];
    if (const Variant* variant = runtime::choose(known, binder, call))
      return *variant;
    Plan stored = runtime::loadCached(key);
    if (const Variant* variant = runtime::choose(stored.variants, binder, call)) {
      ++runtime::counters().diskHits;
      return known.emplace_back(*variant);
    }
    Variant variant = codegen::compile(request).variant;
    if (request.target.isCuda() && !variant.launches.empty())
      variant.image.bytes = runtime::assemble(variant.image.bytes, request.target).value_or(variant.image.bytes);
    ++runtime::counters().compiles;
    runtime::addToCache(key, variant);
    return known.emplace_back(std::move(variant));
  }

  Program program;
  api::Shared& shared;
};

const JitState& jitOf(const Callable::State& state) { return static_cast<const JitState&>(state); }

} // namespace

Function::Function(const Program& program)
    : Callable(
          std::make_shared<JitState>(program, api::sharedBy(api::cacheKey(program, api::requestFor(program, {}))))) {}

const Program& Function::program() const { return jitOf(state()).program; }

Report Function::explain(std::span<const Argument> arguments, const Target& target) const {
  return api::inspect(jitOf(state()).pretend(arguments, target)).report;
}

std::map<Stage, std::string> Function::dump(std::span<const Argument> arguments, const Target& target,
                                            const std::vector<Stage>& stages) const {
  codegen::Request request = jitOf(state()).pretend(arguments, target);
  request.dumps = stages;
  if (!target.isCuda() && std::ranges::count(stages, Stage::Ptx))
    fail("a CPU has no ptx stage; choose a GPU target such as sm_90");
  return api::inspect(request).dumps;
}

Target targetOf(Device device) {
  if (device.isCuda())
    return runtime::cudaEngine(device.ordinal).target();
  static const Target host = codegen::hostCpuTarget();
  return host;
}

Target parseTarget(std::string_view name) {
  if (name == "cpu")
    return targetOf(Device::cpu());
  if (Target level = codegen::cpuLevelTarget(name.ends_with('4')   ? 4
                                             : name.ends_with('3') ? 3
                                                                   : 2);
      name == toString(level))
    return level;
  static constexpr std::array known{75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};
  for (int sm : known)
    if (Target target{sm}; name == toString(target) || name == architectureOf(target))
      return target;
  fail("unknown target '{}'; use cpu, x86-64-v2, x86-64-v3, x86-64-v4 or one of sm_{}", name,
       fmt::join(known, ", sm_"));
}

const std::string& buildId() {
  // The linker leaves a hash of the whole library in a note.
  static const std::string id = [] {
    std::string found;
    auto search = [](dl_phdr_info* library, std::size_t, void* result) {
      std::span segments(library->dlpi_phdr, library->dlpi_phnum);
      auto self = reinterpret_cast<std::uintptr_t>(&buildId) - library->dlpi_addr;
      if (std::ranges::none_of(segments, [&](const auto& segment) { return self - segment.p_vaddr < segment.p_memsz; }))
        return 0;
      for (const auto& segment : segments)
        if (segment.p_type == PT_NOTE) // NOLINTNEXTLINE(performance-no-int-to-ptr)
          static_cast<std::string*>(result)->append(reinterpret_cast<const char*>(library->dlpi_addr + segment.p_vaddr),
                                                    segment.p_memsz);
      return 1;
    };
    dl_iterate_phdr(search, &found);
    return fingerprint(found);
  }();
  return id;
}

} // namespace weft

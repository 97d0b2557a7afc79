#include <weft/files.h>

#include "api/jit_state.h"
#include "api/reproducer.h"
#include "codegen/backend.h"
#include "ir/fail.h"

#include <link.h>

namespace weft {

using api::jitOf;

Function::Function(const Program& program) : Callable(std::make_shared<api::JitState>(program)) {}

const Program& Function::program() const { return jitOf(state()).program; }

Report Function::explain(std::span<const Argument> arguments, const Target& target,
                         std::span<const Buffer> results) const {
  codegen::Request request = jitOf(state()).pretend(arguments, results, target);
  return api::reproducing(signature(), request, api::inspect).report;
}

std::map<Stage, std::string> Function::dump(std::span<const Argument> arguments, const Target& target,
                                            const std::vector<Stage>& stages) const {
  codegen::Request request = jitOf(state()).pretend(arguments, {}, target);
  request.dumps = stages;
  if (!target.isCuda() && std::ranges::contains(stages, Stage::Ptx))
    fail("a CPU has no ptx stage; choose a GPU target such as sm_90");
  return api::reproducing(signature(), request, api::inspect).dumps;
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

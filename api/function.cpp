#include <weft/files.h>
#include <weft/function.h>

#include "api/variants.h"
#include "codegen/backend.h"
#include "ir/fail.h"

#include <link.h>

namespace weft {

struct Function::State {
  Program program;
  Binder binder;
  std::shared_ptr<api::Variants> variants;
  std::vector<std::uint32_t> faultCodes;

  /// A request for arguments that are taken to be on the target, wherever they really are.
  codegen::Request pretend(std::span<const Argument> given, const Target& target) const {
    Device device = target.isCuda() ? Device::cuda() : Device::cpu();
    std::vector<Argument> arguments(given.begin(), given.end());
    for (Argument& argument : arguments)
      if (auto* buffer = std::get_if<Buffer>(&argument))
        buffer->device = device;
    return api::requestFor(program, binder, runtime::Call(binder, arguments, std::nullopt, device), target);
  }
};

Function::Function(const Program& program) {
  std::vector<std::uint32_t> codes;
  for (const std::string& message : program.signature().faults)
    codes.push_back(runtime::faultCodeFor(message));
  state_ = std::make_shared<State>(program, Binder(program.signature()), api::Variants::of(program), std::move(codes));
}

const Program& Function::program() const { return state_->program; }

bool Function::accepts(std::span<const Argument> arguments, std::vector<Buffer>& results, Device otherwise) const {
  Slots slots;
  if (!state_->binder.bind(arguments, slots))
    return false;
  auto first = std::ranges::find_if(arguments,
                                    [](const Argument& argument) { return std::holds_alternative<Buffer>(argument); });
  results.clear();
  for (std::size_t i = 0; i < state_->binder.signature().results.size(); ++i)
    results.push_back(
        state_->binder.result(i, slots, first == arguments.end() ? otherwise : std::get<Buffer>(*first).device));
  return true;
}

std::vector<Buffer> Function::describeResults(std::span<const Argument> arguments, Device otherwise) const {
  std::vector<Buffer> results;
  if (!accepts(arguments, results, otherwise))
    state_->binder.bindOrFail(arguments);
  return results;
}

std::vector<Array> Function::operator()(std::span<const Argument> arguments, const RunOptions& options) const {
  std::vector<Buffer> results = describeResults(arguments, options.device);
  std::vector<Array> arrays;
  arrays.reserve(results.size());
  for (Buffer& result : results)
    result.data = arrays.emplace_back(allocate(result.dtype, result.shape(), result.device, options.stream)).data;
  run(arguments, results, options);
  trim(arguments, results, options.stream);
  for (std::size_t i = 0; i < arrays.size(); ++i)
    arrays[i].sizes = results[i].sizes;
  return arrays;
}

void Function::trim(std::span<const Argument> arguments, std::span<Buffer> results, Stream stream) const {
  const Signature& signature = state_->binder.signature();
  if (signature.counts.empty())
    return;
  Slots slots = state_->binder.bindOrFail(arguments);
  state_->binder.checkResults(results, slots);
  SymbolValues values = state_->binder.values(slots);
  for (const auto& [name, position] : signature.counts)
    runtime::engineFor(results[position].device)
        .copy(&values[name], results[position].data, sizeof(std::int64_t), stream);
  for (std::size_t i = 0; i < results.size(); ++i)
    for (int axis = 0; signature.results[i].counted && axis < results[i].rank; ++axis)
      results[i].sizes[axis] =
          std::clamp<std::int64_t>(evaluate((*signature.results[i].counted)[axis], values), 0, results[i].sizes[axis]);
}

void Function::run(std::span<const Argument> arguments, std::span<const Buffer> results,
                   const RunOptions& options) const {
  runtime::Call call(state_->binder, arguments, results, options.device);
  Slots slots;
  const runtime::Executable& executable = state_->variants->find(state_->program, state_->binder, call, slots);
  std::int64_t needed = executable.workspaceBytes(slots);
  if (options.workspace && options.workspaceBytes < needed)
    fail("{}: the workspace has {} bytes but this call needs {}", program().signature().name, options.workspaceBytes,
         needed);
  std::shared_ptr<void> own;
  if (needed && !options.workspace)
    own = runtime::engineFor(call.device()).allocate(needed, options.stream);
  int launched = executable.run(call, slots, state_->faultCodes, own ? own.get() : options.workspace, options.stream);
  api::counters().launches.fetch_add(launched, std::memory_order_relaxed);
}

std::int64_t Function::workspaceBytes(std::span<const Argument> arguments, std::span<const Buffer> results) const {
  Slots slots;
  return state_->variants
      ->find(state_->program, state_->binder, runtime::Call(state_->binder, arguments, results, {}), slots)
      .workspaceBytes(slots);
}

Report Function::explain(std::span<const Argument> arguments, const Target& target) const {
  return api::inspect(state_->pretend(arguments, target)).report;
}

std::map<Stage, std::string> Function::dump(std::span<const Argument> arguments, const Target& target,
                                            const std::vector<Stage>& stages) const {
  codegen::Request request = state_->pretend(arguments, target);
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
  static constexpr std::array known{75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121};
  for (int sm : known)
    if (Target target{sm}; name == toString(target) || name == architectureOf(target))
      return target;
  fail("unknown target '{}'; use cpu or one of sm_{}", name, fmt::join(known, ", sm_"));
}

Stats stats() { return {api::counters().compiles, api::counters().diskHits, api::counters().launches}; }

std::string_view version() { return WEFT_VERSION; }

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

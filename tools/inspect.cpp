// The commands that run nothing.

#include "ir/fail.h"
#include "tools/inputs.h"

namespace weft::cli {
namespace {

template <class T> Json orNull(const std::optional<T>& value) { return value ? Json(*value) : Json(); }

} // namespace

Target chooseTarget(const Options& options) {
  if (!options.target.empty())
    return parseTarget(options.target);
  return options.stage == "ptx" && !defaultDevice().isCuda() ? parseTarget("sm_90") : targetOf(defaultDevice());
}

Outcome dump(const Options& options) {
  Function function = functionOf(options);
  Target target = chooseTarget(options);
  std::vector<Stage> stages = stagesOf(target);
  if (options.stage != "all")
    stages = {static_cast<Stage>(std::ranges::find(stageNames, options.stage) - stageNames.begin())};
  Outcome outcome;
  for (const auto& [stage, text] : function.dump(Inputs(function, options, false).arguments(), target, stages)) {
    outcome.text += stages.size() > 1 ? fmt::format("// ----- {} -----\n{}\n", stage, text) : text;
    outcome.json[std::string(toString(stage))] = text;
  }
  return outcome;
}

Outcome explain(const Options& options) {
  Function function = functionOf(options);
  Target target = chooseTarget(options);
  Report report = function.explain(Inputs(function, options, false).arguments(), target);
  const std::string& name = function.signature().name;
  Outcome outcome{options.dot ? toDot(report) : fmt::format("{} for {}\n{}", name, target, report),
                  {{"program", name},
                   {"target", toString(target)},
                   {"kernels", Json::array()},
                   {"tensors", Json::array()},
                   {"refusals", Json::array()},
                   {"guards", report.guards},
                   {"scratch_bytes", report.scratchBytes}}};
  for (const Report::Kernel& kernel : report.kernels)
    outcome.json["kernels"].push_back({{"name", kernel.name},
                                       {"schedule", kernel.schedule},
                                       {"ops", kernel.ops},
                                       {"locations", kernel.locations},
                                       {"blocks", kernel.blocks},
                                       {"bytes", kernel.bytes},
                                       {"operations", kernel.operations},
                                       {"index_bits", kernel.indexBits},
                                       {"registers", orNull(kernel.registers)},
                                       {"spilled_bytes", orNull(kernel.spilledBytes)}});
  for (const Report::Tensor& tensor : report.tensors)
    outcome.json["tensors"].push_back({{"name", tensor.name},
                                       {"type", tensor.type},
                                       {"writer", orNull(tensor.writer)},
                                       {"readers", tensor.readers},
                                       {"reason", tensor.reason}});
  for (const Report::Refusal& refusal : report.refusals)
    outcome.json["refusals"].push_back(
        {{"op", refusal.op}, {"location", refusal.location}, {"reason", refusal.reason}});
  return outcome;
}

Outcome cache(const Options& options) {
  if (options.action == "clear")
    clearCache();
  CacheInfo state = cacheInfo();
  return {fmt::format("{}: {} entries, {} of at most {} bytes{}\n", state.folder.string(), state.entries, state.bytes,
                      state.limit, state.problem.empty() ? "" : "; not used, because " + state.problem),
          {{"folder", state.folder.string()},
           {"entries", state.entries},
           {"bytes", state.bytes},
           {"limit", state.limit},
           {"problem", state.problem}}};
}

Outcome info(const Options& options) {
  Outcome stored = cache(options);
  std::string cpu = fmt::format("{}, {}", targetOf(Device::cpu()).processor, describe(Device::cpu()));
  Outcome outcome{
      fmt::format("weft {} (build {})\ncpu: {}\n", version(), buildId().substr(0, 12), cpu),
      {{"version", version()}, {"build", buildId()}, {"cpu", cpu}, {"gpus", Json::array()}, {"cache", stored.json}}};
  try {
    for (int ordinal = 0; ordinal < std::max(cudaDeviceCount(), 1); ++ordinal) {
      std::string gpu = describe(Device::cuda(ordinal));
      outcome.text += fmt::format("{}: {}\n", Device::cuda(ordinal), gpu);
      outcome.json["gpus"].push_back(gpu);
    }
  } catch (const Error& error) {
    outcome.text += fmt::format("{}\n", error.what());
    outcome.json["gpu_problem"] = error.what();
  }
  outcome.text += "cache: " + stored.text;
  return outcome;
}

} // namespace weft::cli

#include <weft/files.h>

#include "ir/fail.h"
#include "tools/settings.h"

namespace weft::cli {

Outcome compile(const Options& options) {
  Function function = functionOf(options);
  if (std::error_code missing; std::filesystem::equivalent(options.program, options.plan, missing))
    fail("-o {} would replace the program", options.plan);
  Prepared plan = function.prepare(rangesOf(function.signature(), options), chooseTarget(options));
  std::string bytes = plan.encode();
  writeFile(options.plan, {bytes});

  const std::string& name = function.signature().name;
  Outcome outcome{fmt::format("{} for {}: {} variant(s) in {}, {} bytes\n", name, plan.target(), plan.variantCount(),
                              options.plan, bytes.size()),
                  {{"program", name},
                   {"target", toString(plan.target())},
                   {"variants", plan.variantCount()},
                   {"plan_bytes", bytes.size()},
                   {"largest_workspace_bytes", plan.largestWorkspace()},
                   {"sizes", Json::object()}}};
  for (const auto& [size, range] : plan.ranges()) {
    outcome.text += fmt::format("{} = {}\n", size, range);
    outcome.json["sizes"][size] = {range.low, range.high};
  }
  outcome.text += fmt::format("largest workspace: {} bytes\n", plan.largestWorkspace());
  return outcome;
}

} // namespace weft::cli

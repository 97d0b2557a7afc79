#include <weft/report.h>

#include "ir/fail.h"

namespace weft {

std::string toString(const Report& report) {
  std::string text;
  for (const Report::Kernel& kernel : report.kernels) {
    text += fmt::format(
        "kernel {}\n  schedule  {}\n  launch    {} blocks, {}-bit indices\n  moves     {} bytes\n  ops       {}\n",
        kernel.name, kernel.schedule, kernel.blocks, kernel.indexBits, kernel.bytes, fmt::join(kernel.ops, ", "));
    if (!kernel.locations.empty())
      text += fmt::format("  from      {}\n", fmt::join(kernel.locations, ", "));
    if (kernel.registers)
      text += fmt::format("  registers {}, {} bytes spilled\n", *kernel.registers, kernel.spilledBytes.value_or(0));
  }
  for (const Report::Refusal& refusal : report.refusals)
    text += fmt::format("not fused: {}{}: {}\n", refusal.op, refusal.location.empty() ? "" : " at " + refusal.location,
                        refusal.reason);
  return text + fmt::format("{} kernel(s), {} bytes of scratch\n", report.kernels.size(), report.scratchBytes);
}

} // namespace weft

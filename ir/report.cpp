#include <weft/report.h>

#include "ir/fail.h"

#include <utility>

namespace weft {
namespace {

/// A label of left-aligned lines. Graphviz would read a name's backslashes as escapes, and its ampersands as entities.
std::string labelOf(const std::vector<std::string>& lines) {
  std::string label = "\"";
  for (const std::string& line : lines) {
    for (char c : line)
      if (c == '&')
        label += "&amp;";
      else if (c == '"' || c == '\\')
        label += {'\\', c};
      else
        label += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    label += line.empty() ? "" : "\\l";
  }
  return label + '"';
}

/// `model.py:4, 7, other.py:1`
std::string listOf(const std::vector<std::string>& locations) {
  std::vector<std::string_view> shortened;
  std::string_view previous;
  for (std::string_view location : locations) {
    std::string_view file = location.substr(0, location.rfind(':') + 1);
    shortened.push_back(location.substr(std::exchange(previous, file) == file ? file.size() : 0));
  }
  return fmt::format("{}", fmt::join(shortened, ", "));
}

} // namespace

std::string toDot(const Report& report) {
  std::string text = "digraph fusion {\n  node [fontname=monospace, fontsize=10]\n";
  for (std::size_t k = 0; k < report.kernels.size(); ++k) {
    const Report::Kernel& kernel = report.kernels[k];
    std::vector lines{kernel.name, kernel.schedule};
    if (kernel.continues)
      text += fmt::format("  k{} -> k{} [style=dashed]\n", k - 1, k);
    else
      lines.insert(lines.end(), {fmt::format("{}", fmt::join(kernel.ops, ", ")),
                                 kernel.locations.empty() ? "" : "from " + kernel.locations.front()});
    text += fmt::format("  k{} [shape=box, label={}]\n", k, labelOf(lines));
  }
  for (std::size_t t = 0; t < report.tensors.size(); ++t) {
    const Report::Tensor& tensor = report.tensors[t];
    text += fmt::format("  t{} [shape=plaintext, label={}]\n", t, labelOf({tensor.name, tensor.type, tensor.reason}));
    if (tensor.writer)
      text += fmt::format("  k{} -> t{}\n", *tensor.writer, t);
    for (std::size_t reader : tensor.readers)
      text += fmt::format("  t{} -> k{}\n", t, reader);
  }
  return text + "}\n";
}

std::string toString(const Report::Kernel& kernel) {
  std::string text = fmt::format(
      "kernel {}\n  schedule  {}\n  launch    {} blocks, {}-bit indices\n  moves     {} bytes\n  ops       {}\n",
      kernel.name, kernel.schedule, kernel.blocks, kernel.indexBits, kernel.bytes, fmt::join(kernel.ops, ", "));
  if (!kernel.locations.empty())
    text += fmt::format("  from      {}\n", listOf(kernel.locations));
  if (kernel.registers)
    text += fmt::format("  registers {}, {} bytes spilled\n", *kernel.registers, kernel.spilledBytes.value_or(0));
  return text;
}

std::string toString(const Report& report) {
  std::string text = fmt::format("{}", fmt::join(report.kernels, ""));
  for (const Report::Refusal& refusal : report.refusals)
    text += fmt::format("not fused: {}{}: {}\n", refusal.op, refusal.location.empty() ? "" : " at " + refusal.location,
                        refusal.reason);
  return text + fmt::format("{} kernel(s), {} bytes of scratch\n", report.kernels.size(), report.scratchBytes);
}

} // namespace weft

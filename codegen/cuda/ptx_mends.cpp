#include "codegen/cuda/ptx_mends.h"

#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

namespace weft::codegen::cuda {
namespace {

/// LLVM stores the low part of a register by naming the whole register. If that was last written as a float, ptxas
/// converts the number instead of taking its bits, so the low part is first masked out as an integer.
std::string maskNarrowStore(llvm::StringRef line) {
  static const llvm::Regex store(R"(^.(st\.[a-z0-9.:]+\.b(8|16|32)[[:space:]]+\[.*\]), (\{?%(rs|r|rd)[0-9].*);$)");
  llvm::SmallVector<llvm::StringRef> parts, sources;
  int stored = 0, held = 0;
  if (store.match(line, &parts) && !parts[2].getAsInteger(10, stored))
    held = parts[4] == "rd" ? 64 : parts[4] == "r" ? 32 : 16;
  if (held <= stored)
    return line.str();
  parts[3].trim("{}").split(sources, ", ");
  std::vector<std::string> masked;
  std::string result = fmt::format("\t{{ .reg .b{} %low<4>;", held);
  for (llvm::StringRef source : sources) {
    masked.push_back(fmt::format("%low{}", masked.size()));
    result += fmt::format(" and.b{} {}, {}, {};", held, masked.back(), source.str(), (std::uint64_t{1} << stored) - 1);
  }
  return result + fmt::format(" {}, {}; }}", parts[1].str(),
                              masked.size() == 1 ? masked[0] : fmt::format("{{{}}}", fmt::join(masked, ", ")));
}

/// ptxas takes a choice between 1 or -1 and -0.0 for a conversion of the condition, which gives 0.0. It leaves bits be.
std::string selectBits(llvm::StringRef line) {
  llvm::SmallVector<llvm::StringRef> parts;
  line.split(' ').second.split(parts, " 0f");
  return "\tselp.b32 " + llvm::join(parts, " 0x");
}

} // namespace

std::string mendForAssembler(std::string_view ptx) {
  std::string result;
  for (llvm::StringRef line : llvm::split(ptx, '\n')) {
    if (line.starts_with("\tst."))
      result += maskNarrowStore(line);
    else if (line.starts_with("\tselp.f32 ") && line.contains("0f80000000"))
      result += selectBits(line);
    else
      result += line;
    result += '\n';
  }
  return result;
}

} // namespace weft::codegen::cuda

// Programs from text, in either language.

#include <weft/files.h>

#include "dialects/limits.h"
#include "ops/linalg/importer.h"

namespace weft {

Program Program::parse(std::string_view text, std::string_view fileName) {
  if (text.size() > maxBytes)
    fail("{} is larger than the limit of {} bytes", fileName, maxBytes);
  dialect::refuseDeepNesting(text, fileName);
  dialect::Context context;
  ops::allowUpstreamDialects(*context.get());
  mlir::Block block;
  mlir::Block& top = dialect::parseOps(context.get(), text, fileName, block);
  if (top.getOps<dialect::ProgramOp>().empty())
    return ops::importLinalg(top, text, fileName);
  if (!llvm::hasSingleElement(top))
    fail("{}: expected exactly one weft.program", fileName);
  return dialect::freeze(llvm::cast<dialect::ProgramOp>(top.front()));
}

Program Program::load(const std::filesystem::path& path) { return parse(readFile(path, maxBytes), path.string()); }

} // namespace weft

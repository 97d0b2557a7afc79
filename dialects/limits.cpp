#include "dialects/limits.h"

#include "ir/fail.h"

#include <algorithm>

namespace weft::dialect {
namespace {

constexpr std::size_t maxDepth = 256;
/// Between angle brackets may stand an affine expression, for which the parser recurses at each operator.
constexpr std::size_t maxOperators = 4096;

/// The position of the last character of the string or the comment that starts here, if one does.
std::size_t skip(std::string_view text, std::size_t at) {
  if (text.substr(at).starts_with("//"))
    return std::min(text.find_first_of("\r\n", at), text.size());
  if (text[at] == '"')
    for (++at; at < text.size() && text[at] != '"';)
      at += text[at] == '\\' ? 2 : 1;
  return at;
}

} // namespace

void refuseTooManyOps(ProgramOp program) {
  program.walk([](mlir::Block* block) {
    mlir::Operation* owner = block->getParentOp();
    std::size_t count = block->getOperations().size() - 1,
                limit = llvm::isa<ProgramOp, KernelOp>(owner) ? maxProgramOps : maxBodyOps;
    if (count > limit)
      fail("a {} holds {} ops; the limit is {}{}", owner->getName().stripDialect().str(), count, limit,
           suffix(owner->getLoc()));
  });
}

void refuseDeepNesting(std::string_view text, std::string_view fileName) {
  std::string open;
  std::size_t operators = 0;
  // A `<` may be a comparison too. It was one if a value or another kind of bracket comes before its `>`.
  auto dropAngles = [&] { open.erase(open.find_last_not_of('<') + 1); };
  for (std::size_t at = 0; at < text.size(); at = skip(text, at) + 1) {
    std::string_view rest = text.substr(at);
    char c = rest[0];
    if (c == '(' || c == '[' || c == '{' || (c == '<' && !rest.starts_with("<="))) {
      open += c;
    } else if (c == ')' || c == ']' || c == '}' || c == '%') {
      dropAngles();
      open.resize(open.size() - (c == '%' || open.empty() ? 0 : 1));
    } else if (c == '>' && open.ends_with('<') && text[at - 1] != '-') {
      open.pop_back();
    }
    if (c == ',' || c == '%')
      operators = 0;
    operators += c == '+' || c == '-' || c == '*' || rest.starts_with("mod") || rest.starts_with("div") ? 1 : 0;
    if (open.size() > maxDepth || operators > maxOperators)
      fail("{}:{}: {}", fileName, std::count(text.begin(), rest.begin(), '\n') + 1,
           open.size() > maxDepth ? fmt::format("brackets nest over {} deep", maxDepth)
                                  : fmt::format("an expression has over {} terms", maxOperators));
  }
}

} // namespace weft::dialect

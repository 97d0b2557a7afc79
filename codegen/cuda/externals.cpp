#include "codegen/cuda/externals.h"

#include "codegen/cuda/nvrtc.h"
#include "ir/fail.h"

#include <llvm/Demangle/Demangle.h>
#include <llvm/Support/Regex.h>

namespace weft::codegen {
namespace {

std::string typeName(DType dtype) {
  static const std::map<int, std::string> integers{{1, "char"}, {2, "short"}, {4, "int"}, {8, "long long"}};
  if (isInteger(dtype))
    return (isSigned(dtype) ? "signed " : "unsigned ") + integers.at(bytesOf(dtype));
  return dtype == DType::Bool ? "bool" : dtype == DType::F32 ? "float" : "double";
}

/// The user's source, and then the function that `Kernel::callExternal` calls.
std::string withEntry(const External& external) {
  std::vector<std::string> parameters, arguments, words;
  std::string body;
  for (auto [k, dtype] : llvm::enumerate(external.operands)) {
    parameters.push_back(fmt::format("unsigned long long weft_word{}", k));
    arguments.push_back(fmt::format("weft_value<{}>(weft_word{})", typeName(dtype), k));
  }
  bool returns = external.results.size() == 1;
  for (auto [k, dtype] : llvm::enumerate(external.results)) {
    body += fmt::format("{} weft_result{}{{}};\n", typeName(dtype), k);
    words.push_back(fmt::format("weft_word(weft_result{})", k));
    if (!returns)
      arguments.push_back(fmt::format("weft_result{}", k));
  }
  return fmt::format(R"({}

#line 1 "the call that Weft makes"
template <class T> T weft_value(unsigned long long word) {{ T value; memcpy(&value, &word, sizeof value); return value; }}
template <class T> unsigned long long weft_word(T value) {{ unsigned long long word = 0; memcpy(&word, &value, sizeof value); return word; }}
struct weft_words {{ unsigned long long words[{}]; }};
extern "C" weft_words {}({}) {{
{}{}{}({});
return {{{{{}}}}};
}}
)",
                     external.source, words.size(), external.symbol, fmt::join(parameters, ", "), body,
                     returns ? "weft_result0 = " : "", external.name, fmt::join(arguments, ", "),
                     fmt::join(words, ", "));
}

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$'; }

/// A module's functions and variables, made private and renamed so that they cannot meet those of another source.
std::string definitionsIn(llvm::StringRef ptx, const External& external) {
  static const llvm::Regex declaration(R"(^(\.(visible|weak|extern) +)?\.(func|entry|global|const|shared) )");
  static const llvm::Regex function(R"(\.(func|entry) +(\([^)]*\) *)?([A-Za-z0-9_$]+))"),
      variable(R"( ([A-Za-z0-9_$]+)(\[[0-9]*\])* *[=;])");
  std::set<std::string, std::less<>> own;
  std::string text;
  for (llvm::StringRef line : llvm::split(ptx.drop_front(ptx.find(".address_size")).split('\n').second, '\n')) {
    llvm::SmallVector<llvm::StringRef> groups;
    if (declaration.match(line) && (function.match(line, &groups) || variable.match(line, &groups))) {
      std::string name = groups[groups.size() > 3 ? 3 : 1].str();
      if (line.starts_with(".extern") && name != "vprintf" && name != "__assertfail")
        fail("the source of {} uses {} but does not define it", external.name, llvm::demangle(name));
      if (!line.starts_with(".extern") && name != external.symbol)
        own.insert(name);
      if (!line.consume_front(".visible"))
        line.consume_front(".weak");
    }
    text += line.str() + "\n";
  }
  std::string renamed;
  for (llvm::StringRef rest = text; !rest.empty();) {
    llvm::StringRef name = rest.take_while(isNameCharacter),
                    gap = rest.drop_front(name.size()).take_until(isNameCharacter);
    bool isMember = renamed.ends_with('.') || renamed.ends_with('%');
    renamed += (!isMember && own.contains(name) ? external.symbol + "_" : "") + name.str() + gap.str();
    rest = rest.drop_front(name.size() + gap.size());
  }
  return renamed;
}

} // namespace

std::string linkExternals(std::string ptx, const std::vector<External>& externals, const Target& target) {
  for (const External& external : externals) {
    std::size_t name = ptx.find(external.symbol);
    if (name == std::string::npos)
      continue;
    std::size_t start = ptx.rfind(".extern", name), end = ptx.find(';', name) + 1;
    ptx.replace(start, end - start,
                definitionsIn(cuda::compileCuda(withEntry(external), external.name, target), external));
  }
  return ptx;
}

} // namespace weft::codegen

#include "codegen/cuda/externals.h"

#include "codegen/cuda/nvrtc.h"
#include "ir/fail.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Support/Regex.h>

#include <map>
#include <set>

namespace weft::codegen {
namespace {

std::string typeName(DType dtype) {
  static const std::map<int, std::string> integers{{1, "char"}, {2, "short"}, {4, "int"}, {8, "long long"}};
  if (isInteger(dtype))
    return (isSigned(dtype) ? "signed " : "unsigned ") + integers.at(bytesOf(dtype));
  return dtype == DType::Bool ? "bool" : dtype == DType::F32 ? "float" : "double";
}

/// Declares the registers through which values pass: `weft_in0`, ..., `weft_out0`, ...
std::string registersOf(const External& external) {
  return fmt::format(".reg .b64 weft_in<{}>, weft_out<{}>;", external.operands.size(), external.results.size());
}

/// The user's source, and then a kernel that calls it on those registers, whose body is what gets inlined.
std::string withKernel(const External& external) {
  std::vector<std::string> arguments;
  std::string before, after;
  for (auto [k, dtype] : llvm::enumerate(external.operands)) {
    before += fmt::format(R"({0} weft_x{1}; asm volatile("mov.b64 %0, weft_in{1};" : "=l"(weft_word)); )"
                          "memcpy(&weft_x{1}, &weft_word, sizeof weft_x{1});\n",
                          typeName(dtype), k);
    arguments.push_back(fmt::format("weft_x{}", k));
  }
  bool returns = external.results.size() == 1;
  for (auto [k, dtype] : llvm::enumerate(external.results)) {
    before += fmt::format("{} weft_y{}{{}};\n", typeName(dtype), k);
    after += fmt::format("weft_word = 0; memcpy(&weft_word, &weft_y{0}, sizeof weft_y{0}); "
                         R"(asm volatile("mov.b64 weft_out{0}, %0;" :: "l"(weft_word));)",
                         k);
    if (!returns)
      arguments.push_back(fmt::format("weft_y{}", k));
  }
  return fmt::format(R"({}

#line 1 "the call that Weft makes"
extern "C" __global__ void weft_kernel() {{ asm volatile("{}"); unsigned long long weft_word;
{}{}{}({});
{}}}
)",
                     external.source, registersOf(external), before, returns ? "weft_y0 = " : "", external.name,
                     fmt::join(arguments, ", "), after);
}

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_' || c == '$'; }

/// Starts the names of a module's functions and variables with a prefix, so that they cannot meet another source's.
std::string withOwnNames(llvm::StringRef ptx, const std::string& prefix) {
  static const llvm::Regex function(R"(^(\.(visible|weak) +)?\.(func|entry) +(\([^)]*\) *)?([A-Za-z0-9_$]+))"),
      variable(
          R"(^(\.(visible|weak) +)?\.(global|const|shared) ([^=]* )?([A-Za-z_$][A-Za-z0-9_$]*)(\[[0-9]*\])* *[=;])");
  std::set<llvm::StringRef> own;
  for (llvm::StringRef line : llvm::split(ptx, '\n'))
    if (llvm::SmallVector<llvm::StringRef> groups; function.match(line, &groups) || variable.match(line, &groups))
      own.insert(groups[5]);
  std::string renamed;
  for (llvm::StringRef rest = ptx; !rest.empty();) {
    llvm::StringRef name = rest.take_while(isNameCharacter),
                    gap = rest.drop_front(name.size()).take_until(isNameCharacter);
    bool isKeyword = renamed.ends_with('.') || renamed.ends_with('%');
    renamed += (!isKeyword && own.contains(name) ? prefix : "") + name.str() + gap.str();
    rest = rest.drop_front(name.size() + gap.size());
  }
  return renamed;
}

std::string replaced(llvm::StringRef text, llvm::StringRef from, llvm::StringRef to) {
  return llvm::join(llvm::to_vector(llvm::split(text, from)), to);
}

/// Leaves in the module what the kernel's body needs, and returns that body as inline assembly.
std::string takeApart(const std::string& ptx, const External& external, llvm::Module& module) {
  std::string text = withOwnNames(llvm::StringRef(ptx).split(".address_size 64").second, external.symbol + "_");
  auto [before, rest] = llvm::StringRef(text).split(".visible .entry " + external.symbol + "_weft_kernel");
  auto [body, after] = rest.split("\n{").second.split("\n}");
  if (body.empty())
    bug("NVRTC's output for {} has no kernel", external.name);
  module.appendModuleInlineAsm((before + after).str());

  // The body's own registers hide the kernel's, so values are moved in and out in a scope around it.
  std::string code = "{ " + registersOf(external);
  for (std::size_t k = 0; k < external.operands.size(); ++k)
    code += fmt::format(" mov.b64 weft_in{}, ${};", k, external.results.size() + k);
  code += " {" + replaced(replaced(replaced(body, registersOf(external), ""), "\tret;", "\tbra weft_end;"), "$", "$$") +
          "weft_end: }";
  for (std::size_t k = 0; k < external.results.size(); ++k)
    code += fmt::format(" mov.b64 ${0}, weft_out{0};", k);
  return code + " }";
}

} // namespace

void inlineExternals(llvm::Module& module, const std::vector<External>& externals, const Target& target) {
  for (const External& external : externals) {
    llvm::Function* function = module.getFunction(external.symbol);
    if (!function)
      continue;
    std::vector<std::string> constraints(external.results.size(), "=l");
    constraints.resize(constraints.size() + external.operands.size(), "l");
    std::string code = takeApart(cuda::compileCuda(withKernel(external), external.name, target), external, module);
    auto* assembly = llvm::InlineAsm::get(function->getFunctionType(), code, llvm::join(constraints, ","), false);
    for (llvm::User* user : llvm::make_early_inc_range(function->users()))
      llvm::cast<llvm::CallInst>(user)->setCalledOperand(assembly);
    function->eraseFromParent();
  }
}

} // namespace weft::codegen

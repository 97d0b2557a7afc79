// What takes NVIDIA's command-line tools: register counts, disassembly, and machine code where there is no GPU.

#include <weft/files.h>

#include "api/compiler.h"
#include "ir/fail.h"

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/FileUtilities.h>
#include <llvm/Support/Program.h>
#include <llvm/Support/Regex.h>

namespace weft {
namespace {

std::optional<std::string> findTool(const char* name) {
  const char* home = std::getenv("CUDA_HOME");
  auto found = llvm::sys::findProgramByName(name);
  if (!found)
    found = llvm::sys::findProgramByName(name, {std::string(home ? home : "/usr/local/cuda") + "/bin"});
  return found ? std::optional(*found) : std::nullopt;
}

class ScratchFile {
public:
  explicit ScratchFile(const char* extension) {
    if (std::error_code error = llvm::sys::fs::createTemporaryFile("weft", extension, path_))
      fail("cannot make a temporary file: {}", error.message());
    remover_.setFile(path_);
  }
  std::string path() const { return std::string(path_); }

private:
  llvm::SmallString<64> path_;
  llvm::FileRemover remover_;
};

/// Returns all that the tool printed.
std::string runTool(const std::string& tool, std::vector<std::string> arguments) {
  ScratchFile log("txt");
  std::string logPath = log.path();
  arguments.insert(arguments.begin(), tool);
  int status = llvm::sys::ExecuteAndWait(tool, llvm::to_vector_of<llvm::StringRef>(arguments), std::nullopt,
                                         {llvm::StringRef(), llvm::StringRef(logPath), llvm::StringRef(logPath)});
  std::string output = readFile(logPath);
  if (status != 0)
    failDevice("{} failed: {}", tool, output);
  return output;
}

std::optional<int> numberAfter(llvm::StringRef log, const std::string& kernel, const char* pattern) {
  llvm::SmallVector<llvm::StringRef> groups;
  int number = 0;
  if (!llvm::Regex(pattern).match(log.substr(log.find("'" + kernel + "'")), &groups) ||
      groups[1].getAsInteger(10, number))
    return std::nullopt;
  return number;
}

std::string runPtxas(const std::string& tool, const std::string& ptx, const Target& target, const ScratchFile& cubin) {
  ScratchFile source("ptx");
  writeFile(source.path(), {ptx});
  return runTool(tool, {"-v", "-arch", architectureOf(target), source.path(), "-o", cubin.path()});
}

} // namespace

std::optional<std::string> api::assembleWithToolkit(const std::string& ptx, const Target& target) {
  std::optional<std::string> ptxas = findTool("ptxas");
  if (!ptxas)
    return std::nullopt;
  ScratchFile cubin("cubin");
  runPtxas(*ptxas, ptx, target, cubin);
  return readFile(cubin.path());
}

std::vector<Stage> stagesOf(const Target& target) {
  std::vector stages{Stage::Input, Stage::Simplified, Stage::Fused, Stage::Kernel, Stage::Llvm};
  if (target.isCuda())
    stages.push_back(Stage::Ptx);
  if (!target.isCuda() || (findTool("ptxas") && findTool("nvdisasm")))
    stages.push_back(Stage::Asm);
  return stages;
}

codegen::Compiled api::inspect(const codegen::Request& request) {
  bool wantsAsm = llvm::is_contained(request.dumps, Stage::Asm);
  if (wantsAsm && !llvm::is_contained(stagesOf(request.target), Stage::Asm))
    failDevice("a GPU's asm stage needs ptxas and nvdisasm from the CUDA toolkit, on the PATH or under CUDA_HOME");
  codegen::Compiled compiled = codegen::compile(request);
  std::optional<std::string> ptxas = findTool("ptxas");
  if (!request.target.isCuda() || !ptxas || (!wantsAsm && !request.dumps.empty()))
    return compiled;

  ScratchFile cubin("cubin");
  std::string log = runPtxas(*ptxas, compiled.variant.image.bytes, request.target, cubin);
  for (auto [kernel, launch] : llvm::zip(compiled.report.kernels, compiled.variant.launches)) {
    kernel.registers = numberAfter(log, launch.kernel, "Used ([0-9]+) registers");
    kernel.spilledBytes = numberAfter(log, launch.kernel, "([0-9]+) bytes spill stores");
  }
  if (wantsAsm)
    compiled.dumps[Stage::Asm] = runTool(*findTool("nvdisasm"), {"-c", cubin.path()});
  return compiled;
}

} // namespace weft

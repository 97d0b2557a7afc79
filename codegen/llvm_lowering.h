#pragma once

// The steps from kernel MLIR to machine code that all targets share.

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/IR/BuiltinOps.h>

namespace weft::codegen {

/// The dialects in which kernels are written, with their translations to LLVM.
void registerKernelDialects(mlir::DialectRegistry& registry);
void loadKernelDialects(mlir::MLIRContext& context);

std::unique_ptr<llvm::TargetMachine> makeMachine(const std::string& triple, const std::string& processor,
                                                 const std::string& features);

/// Keeps the ops' locations through the steps below. Otherwise they are dropped.
void addLineTables(mlir::ModuleOp module);

/// Owns what LLVM makes. Where LLVM would end the process, an `Error` is thrown instead.
class LlvmContext {
public:
  LlvmContext();
  LlvmContext(const LlvmContext&) = delete;
  LlvmContext& operator=(const LlvmContext&) = delete;
  ~LlvmContext();

  /// Consumes the kernels' structure: the module is left in the LLVM dialect.
  llvm::Module* translate(mlir::ModuleOp module, llvm::TargetMachine& machine);

private:
  std::unique_ptr<llvm::LLVMContext> context_ = std::make_unique<llvm::LLVMContext>();
};

void optimise(llvm::Module& module, llvm::TargetMachine& machine);
std::string emitFile(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type);
std::string print(const llvm::Module& module);

} // namespace weft::codegen

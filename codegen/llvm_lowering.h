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

/// Consumes the kernels' structure: the module is left in the LLVM dialect.
std::unique_ptr<llvm::Module> translate(mlir::ModuleOp module, llvm::LLVMContext& context,
                                        llvm::TargetMachine& machine);
void optimise(llvm::Module& module, llvm::TargetMachine& machine);
std::string emitFile(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type);
std::string print(const llvm::Module& module);

} // namespace weft::codegen

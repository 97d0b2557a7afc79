#pragma once

#include <weft/target.h>

#include "codegen/emitted.h"
#include "codegen/space.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/IR/BuiltinOps.h>

namespace weft::codegen {

/// What differs between targets, in the order in which the pipeline needs it.
class Backend {
public:
  virtual ~Backend() = default;

  /// Chooses a schedule for a kernel made of maps and views, and adds its function to the module.
  virtual Emitted emitMap(Space& space, mlir::ModuleOp module, const std::string& name, mlir::Location location) = 0;
  virtual llvm::TargetMachine& machine() = 0;
  /// PTX for a GPU, which the driver finishes; loadable code for a CPU.
  virtual Image image(llvm::Module& module) = 0;
};

std::unique_ptr<Backend> makeCudaBackend(const Target& target);
std::unique_ptr<Backend> makeCpuBackend(const Target& target);

/// The processor that this process runs on.
Target hostCpuTarget();

} // namespace weft::codegen

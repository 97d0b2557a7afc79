#pragma once

#include <weft/target.h>

#include "codegen/fold_schedule.h"
#include "codegen/sort_passes.h"
#include "ir/external.h"
#include "ir/plan.h"

#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>
#include <mlir/IR/BuiltinOps.h>

namespace weft::codegen {

/// What an emitter leaves beside the function that it adds to the module. Its sizes are in the space's symbols.
struct Emitted {
  Launch launch;
  /// For `weft explain`.
  std::string schedule;
  bool wideIndices = false;
};

/// What differs between targets, in the order in which the pipeline needs it.
class Backend {
public:
  virtual ~Backend() = default;

  /// Chooses a schedule for a kernel made of maps and views, and adds its function to the module.
  virtual Emitted emitMap(Space& space, mlir::ModuleOp module, const std::string& name) = 0;

  virtual SortLimits sortLimits(Space& space) = 0;
  virtual FoldSchedule scheduleFold(Space& space) = 0;
  /// `zeroed` takes a number of 8-byte words and returns a buffer that holds zeros when the kernel starts.
  virtual Emitted emitFold(Space& space, const FoldSchedule& schedule, mlir::ModuleOp module, const std::string& name,
                           const std::function<int(const Size&)>& zeroed) = 0;

  /// Chooses a schedule for a kernel with products. Adds its function, or else returns the kernels to use instead.
  virtual std::variant<Emitted, std::vector<Pass>>
  emitProducts(Space& space, mlir::ModuleOp module, const std::string& name, const AddScratch& addScratch) = 0;

  virtual llvm::TargetMachine& machine() = 0;
  /// PTX for a GPU, which the driver finishes; loadable code for a CPU.
  virtual Image image(llvm::Module& module, const std::vector<External>& externals) = 0;
};

std::unique_ptr<Backend> makeCudaBackend(const Target& target);
std::unique_ptr<Backend> makeCpuBackend(const Target& target);

/// The processor that this process runs on.
Target hostCpuTarget();
/// Any processor of an x86-64 level from 2 to 4.
Target cpuLevelTarget(int level);

} // namespace weft::codegen

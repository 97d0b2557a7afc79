#pragma once

#include <weft/target.h>

#include "codegen/indices.h"

namespace weft::codegen::cpu {

/// The width of the target's widest vector registers.
int vectorBytesOf(const Target& target);

/// A function `void(const uint64_t* parameters, int64_t firstTask, int64_t endTask)`.
class CpuKernel final : public Kernel {
public:
  CpuKernel(mlir::ModuleOp module, const std::string& name, const Target& target);

  /// Loops over this call's share of the tasks.
  void forEachTask(Indices& indices, const Size& tasks, llvm::function_ref<void(Val)> body);

  int vectorBytes() const { return vectorBytes_; }

  /// Calls glibc's vector math library, one register at a time.
  Val library(std::string_view name, llvm::ArrayRef<Val> operands) override;
  bool converts(DType narrow) const override { return narrow == DType::F16 && hasF16c_; }

private:
  mlir::Value addParameter(std::size_t slot, mlir::Type type) override;
  mlir::Type pointerType() override { return mlir::LLVM::LLVMPointerType::get(builder().getContext()); }

  mlir::Value allocateLocal(int id, std::int64_t bytes) override;

  int vectorBytes_;
  bool hasF16c_;
};

/// `count` lanes of `source`, from `first` on in steps of `step`.
Val slice(Val source, int first, int count, int step = 1);

/// Binds a task's number, and returns its coordinates in a grid of these counts.
Shape coordinatesOfTask(Indices& indices, Val task, Shape counts);

} // namespace weft::codegen::cpu

#pragma once

// The one place where GPU instructions are emitted.

#include <weft/target.h>

#include "codegen/tile.h"

namespace weft::codegen::cuda {

class GpuKernel final : public Kernel {
public:
  GpuKernel(mlir::ModuleOp module, const std::string& name, mlir::Location location, const Target& target, int threads);

  Val threadIndex();
  Val blockIndex();

  Val library(std::string_view name, llvm::ArrayRef<Val> operands) override;
  Val fast(Fast function, Val x) override;
  bool converts(DType narrow) const override;

private:
  mlir::Value addParameter(std::size_t slot, mlir::Type type) override;
  mlir::Type pointerType() override;

  int sm_;
};

/// Moves runs to and from global memory in the widest accesses that their known alignment allows.
class GlobalMemory final : public TileMemory {
public:
  void load(Indices& indices, Run& run, std::int64_t offset) override;
  void store(Indices& indices, const Run& run) override;
  int bytesAhead() const override { return 384; }
};

} // namespace weft::codegen::cuda

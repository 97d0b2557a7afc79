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
  /// Waits for every thread of the block.
  void barrier();
  /// Makes the buffer with this negative number an array in shared memory.
  void addShared(int id, std::int64_t bytes);
  mlir::Value buffer(int id) override;

  Val library(std::string_view name, llvm::ArrayRef<Val> operands) override;
  Val fast(Fast function, Val x) override;
  bool converts(DType narrow) const override;

private:
  mlir::Value addParameter(std::size_t slot, mlir::Type type) override;
  mlir::Type pointerType() override;

  int sm_;
  std::map<int, mlir::LLVM::GlobalOp> shared_;
};

/// Moves runs to and from global or shared memory in the widest accesses that their known alignment allows.
class GpuMemory final : public TileMemory {
public:
  void load(Indices& indices, Run& run, std::int64_t offset) override;
  void store(Indices& indices, const Run& run) override;
  int bytesAhead() const override { return 384; }
};

} // namespace weft::codegen::cuda

#pragma once

// With gpu_memory.h and gpu_async.h, the one place where GPU instructions are emitted.

#include "codegen/cuda/limits.h"
#include "codegen/kernel.h"

namespace weft::codegen::cuda {

/// The period of the pattern in which tiles lie on the chip. A large array starts on a multiple of it.
inline constexpr int swizzledBytes = 1024;

/// Threads pass each other 32-bit words.
Vals toWords(const Vals& values);
std::size_t wordCount(const Vals& values);
Vals fromWords(llvm::ArrayRef<Val> words, const Vals& like);

class GpuKernel final : public Kernel {
public:
  GpuKernel(mlir::ModuleOp module, const std::string& name, const Target& target, int threads);

  Val threadIndex();
  Val blockIndex();
  Val blockCount();
  int sm() const { return sm_; }
  /// Calls `llvm.nvvm.NAME`, which has no result.
  void instruction(std::string_view name, mlir::ValueRange operands = {});
  /// Waits for every thread of the block.
  void barrier();
  /// Launches this many consecutive blocks together. They can then wait for each other and share memory.
  void setCluster(int blocks);
  void clusterBarrier();
  /// Limits the registers so that this many blocks fit on a multiprocessor.
  void setResidentBlocks(int blocks);
  /// The size of the one array on the chip that may be too large to declare, and that the launch must ask for.
  std::int64_t largeBytes() const { return largeBytes_; }
  /// A shared address as it lies in another block of the cluster.
  mlir::Value inBlock(mlir::Value address, Val block);
  /// A 32-bit word from the lane that is `operand` away by exclusive or, that far below, or of that number. Every lane
  /// of the warp must take part.
  enum class Shuffle : std::uint8_t { Partner, Below, Lane };
  Val shuffle(Shuffle mode, Val word, Val operand);
  /// The same for values of any dtypes.
  Vals shuffle(Shuffle mode, const Vals& values, Val operand);
  /// A bit for each lane of the warp whose flag is set.
  Val ballot(Val flag);
  /// A bit for each lane whose value, from 0 to 255, is this lane's.
  Val lanesWithSameByte(Val value);
  /// The bits of the lanes below this one.
  Val lanesBelow();
  /// Orders the warp's accesses to memory.
  /// Keeps the assembler from moving earlier loads past this point.
  void issueLoads();
  void warpBarrier();

  /// Loads 16 bytes that nothing writes, and leaves the nearest cache to what is read again.
  Val loadOnce(DType dtype, mlir::Value address);

  /// The address of one of the launch's tensor maps.
  mlir::Value tensorMap(int number);

  // Accesses that other blocks may race with. Each is whole, and orders nothing else.
  Val loadRelaxed(DType dtype, mlir::Value address);
  void storeRelaxed(Val value, mlir::Value address);

  Val library(std::string_view name, llvm::ArrayRef<Val> operands) override;
  Val fast(Fast function, Val x) override;
  bool converts(DType narrow) const override;

private:
  mlir::Value addParameter(std::size_t slot, mlir::Type type) override;
  mlir::Type pointerType() override;

  mlir::Value allocateLocal(int id, std::int64_t bytes) override;

  int sm_;
  std::int64_t largeBytes_ = 0;
};

} // namespace weft::codegen::cuda

#pragma once

// The instructions that run beside a thread, the barriers on the chip that they report to, and the tensor cores.

#include "codegen/cuda/gpu_kernel.h"

namespace weft::codegen::cuda {

/// A barrier in shared memory. A phase ends when it has had all its arrivals, and all the bytes that were expected.
class Barrier {
public:
  Barrier(GpuKernel& kernel, mlir::Value address) : k_(kernel), address_(address) {}

  void initialise(int arrivals);
  void arrive();
  /// At the same barrier in a block of the cluster.
  void arriveIn(Val block);
  void arriveExpecting(int bytes);
  /// Once the copies that this thread has started are done.
  void arriveAfterCopies();
  /// Until the phase of this parity has ended. The one before the first counts as odd, and ended.
  void wait(Val parity);

  /// Has the copy engine fetch a tile of a tensor map. With several `blocks`, to the same place in each of the
  /// cluster's.
  void fetch(mlir::Value to, int tensorMap, const std::array<Val, 3>& coordinates, int blocks);

private:
  GpuKernel& k_;
  mlir::Value address_;
};

/// Starts a copy of up to 16 bytes, and fills the rest with zeros.
void copyChunk(GpuKernel& kernel, mlir::Value to, mlir::Value from, Val bytes);
/// Lets the copy engine and `wgmma` see what threads have written to shared memory.
void fenceSharedMemory(GpuKernel& kernel);
/// Gives each thread of a group of four warps this many registers.
void setRegisters(GpuKernel& kernel, int count, bool more);
/// Waits at one of the block's numbered barriers for so many threads, or only counts as one of them.
void meetAt(GpuKernel& kernel, Val number, int threads, bool waits);

/// Whether this is the one lane of its warp that is chosen to act for all.
Val isChosen(GpuKernel& kernel);

/// A shared address in the 16 bytes by which `wgmma` counts.
Val chunkNumber(GpuKernel& kernel, mlir::Value address);
/// Says where an operand of `wgmma` lies. `leading` is the bytes from one panel to the next.
Val describeTile(Val chunk, int leading);

struct GroupProduct {
  DType dtype;
  int columns;
  bool leftIsTransposed, rightIsTransposed;
  /// For each 16 of the depth: a description of the left operand or its four registers, and one of the right.
  std::vector<std::pair<Vals, Val>> steps = {};
};
/// Starts adding a product of 64 rows to the sums, or to nothing. They are not to be touched until they are awaited.
Vals startGroupProduct(GpuKernel& kernel, const GroupProduct& product, const Vals& sums);
/// Waits for all but the last `pending` products, and returns sums that one of those gave.
Vals awaitGroupProducts(GpuKernel& kernel, int pending, const Vals& sums = {});

/// Four matrices of 8 x 8 2-byte elements. Lane `8 * m + r` gives the address of line `r` of matrix `m`.
Vals loadMatrices(GpuKernel& kernel, mlir::Value address, bool transposed);
/// Adds 16 x 16 times 16 x 8 to four sums.
Vals multiplyMatrices(GpuKernel& kernel, DType dtype, llvm::ArrayRef<Val> left, llvm::ArrayRef<Val> right,
                      llvm::ArrayRef<Val> sums);

/// The same for f64: 16 x 4 times 4 x 8. A lane has the depth `lane % 4` of its two rows, and of column `lane / 4`.
Vals multiplyDoubles(GpuKernel& kernel, llvm::ArrayRef<Val> left, Val right, llvm::ArrayRef<Val> sums);

} // namespace weft::codegen::cuda

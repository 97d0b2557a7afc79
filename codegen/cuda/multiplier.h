#pragma once

#include "codegen/arithmetic.h"
#include "codegen/cuda/ring.h"

namespace weft::codegen::cuda {

/// Two f32s as a word of two 16-bit floats, or as several such words that add up to them, the largest first.
Vals splitPair(Val first, Val second, DType dtype, int planes, bool isFinite);

/// Which of a thread's two rows one of its sums is in, and how far past the thread's first column.
inline int rowOfSum(std::size_t sum) { return static_cast<int>(sum / 2 % 2); }
inline int columnOfSum(std::size_t sum) { return static_cast<int>(sum / 4 * 8 + sum % 2); }

/// Multiplies a warp's 16 rows by a tile, whatever does the arithmetic.
///
/// Sums are real scalars, in the tensor cores' order: a thread's element `4 * c + 2 * h + e` is in row
/// `lane / 4 + 8 * h` and column `8 * c + 2 * (lane % 4) + e`.
class Multiplier {
public:
  /// `warp` counts the warps that multiply.
  Multiplier(GpuKernel& kernel, const ProductSchedule& schedule, DType sums, Val warp, mlir::Value memory,
             mlir::Value scratch);

  Vals zeros(int columns) const;
  /// Starts adding to the sums, or to nothing, the products of the left tile and each of the right ones side by side.
  Vals start(const Vals& sums, const TileOnChip& left, llvm::ArrayRef<TileOnChip> rights);

  /// Turns values, in the order of sums, into a left operand.
  Vals hold(const Vals& values, const Staged& right, bool areFinite);
  Vals start(const Vals& sums, const Vals& held, const TileOnChip& right);

  /// Waits for all but the last `pending` that were started. Returns these sums, which are not among those.
  Vals await(int pending, const Vals& sums = {});

  /// The four quarters of 16 x 16, with the own axis moving first from one to the next, as in sums, or else the depth.
  Vals matricesAt(const TileOnChip& tile, Val own, int depth, int plane, bool ownFirst);

private:
  /// The left operand for 16 of the depth, from one of its planes.
  using Left = llvm::function_ref<Vals(int depth, int plane)>;
  Vals byGroups(const Vals& sums, Left left, bool leftIsTransposed, const TileOnChip& right, int columns);
  Vals byWarps(Vals sums, Left left, const TileOnChip& right);
  Vals byThreads(const Vals& sums, const TileOnChip& left, Val firstRow, const TileOnChip& right);
  Vals byDoubles(const Vals& sums, const TileOnChip& left, Val firstRow, const TileOnChip& right);
  Val describe(const TileOnChip& tile, Val own, int depth, int plane);

  GpuKernel& k_;
  const ProductSchedule& schedule_;
  DType sums_;
  /// `base_` is the start of the block's memory, for `wgmma`.
  Val warp_, lane_, base_;
  mlir::Value scratch_;
  /// Where plain arithmetic keeps a left operand that was held.
  Staged spilled_;
};

} // namespace weft::codegen::cuda

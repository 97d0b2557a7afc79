#pragma once

#include "codegen/space.h"
#include "dialects/dialect.h"
#include "ir/plan.h"

namespace weft::codegen {

/// Where the values that kernels read and write live: tensors in numbered buffers, scalars on the host.
class Storage {
public:
  /// The program is fused and its buffers are planned. `layouts` has one entry for each argument and result. With
  /// `anyStrides`, their strides count as run-time scalars.
  Storage(dialect::ProgramOp program, const Guards& guards, std::span<const Layout> layouts, bool anyStrides,
          bool alignedScratch);

  int bufferOf(mlir::Value tensor) const;
  BufferInfo describe(mlir::Value tensor) const;
  /// Whether the host computes a scalar. It cannot if that depends on a count or on a user's CUDA function.
  bool hasLine(mlir::Value scalar) const { return lines_.contains(scalar); }
  int lineOf(mlir::Value scalar) const { return lines_.at(scalar); }
  const std::vector<HostScalar>& scalars() const { return scalars_; }
  const std::set<std::string>& scalarSymbols() const { return scalarSymbols_; }
  llvm::ArrayRef<dialect::CountOp> counts() const { return counts_; }

private:
  const Guards& guards_;
  std::span<const Layout> layouts_;
  int argumentCount_;
  bool alignedScratch_;
  llvm::SmallVector<dialect::CountOp> counts_;
  llvm::DenseMap<mlir::Value, int> lines_;
  std::vector<HostScalar> scalars_;
  std::set<std::string> scalarSymbols_;
};

} // namespace weft::codegen

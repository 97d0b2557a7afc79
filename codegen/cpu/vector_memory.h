#pragma once

#include "codegen/tile.h"

namespace weft::codegen::cpu {

/// Moves runs whose offsets are vectors: as plain, reversed, interleaved or transposed vectors where the lanes step
/// evenly, and by gather or scatter where they do not.
class VectorMemory final : public TileMemory {
public:
  /// With `contended`, other threads may combine into the same elements, except those on the chip.
  explicit VectorMemory(int lanes, bool contended = false) : lanes_(lanes), contended_(contended) {}

  void load(Indices& indices, Run& run, std::int64_t offset) override;
  void store(Indices& indices, const Run& run) override;
  /// The lanes take turns, lowest first.
  Val combine(Indices& indices, const Access& access, ScalarOp op, Val value) override;
  /// It is read only after the kernel, and a volatile store would keep LLVM from taking later loads out of a loop.
  void report(Val code, mlir::Value flag) override { code.kernel().store(code, flag); }
  int bytesAhead() const override { return 0; }

private:
  bool loadTransposed(Indices& indices, Run& run, std::int64_t offset) const;

  int lanes_;
  bool contended_;
  /// Where idle lanes combine to.
  std::optional<int> spare_;
};

} // namespace weft::codegen::cpu

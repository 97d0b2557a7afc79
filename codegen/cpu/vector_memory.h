#pragma once

#include "codegen/tile.h"

namespace weft::codegen::cpu {

/// Moves runs whose offsets are vectors: as plain, reversed, interleaved or transposed vectors where the lanes step
/// evenly, and by gather or scatter where they do not.
class VectorMemory final : public TileMemory {
public:
  explicit VectorMemory(int lanes) : lanes_(lanes) {}

  void load(Indices& indices, Run& run, std::int64_t offset) override;
  void store(Indices& indices, const Run& run) override;
  int bytesAhead() const override { return 0; }

private:
  bool loadTransposed(Indices& indices, Run& run, std::int64_t offset) const;

  int lanes_;
};

} // namespace weft::codegen::cpu

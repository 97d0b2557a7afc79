#pragma once

#include "codegen/cuda/gpu_kernel.h"
#include "codegen/tile.h"

namespace weft::codegen::cuda {

/// Moves runs to and from global or shared memory in the widest accesses that their known alignment allows.
class GpuMemory final : public TileMemory {
public:
  /// With a kernel, vectors whose addresses need no data are taken to be read only once.
  explicit GpuMemory(GpuKernel* streaming = nullptr) : streaming_(streaming) {}

  void load(Indices& indices, Run& run, std::int64_t offset) override;
  void store(Indices& indices, const Run& run) override;
  Val combine(Indices& indices, const Access& access, ScalarOp op, Val value) override;
  void prefetch(Indices& indices, const Run& run) override;
  bool masksElements() const override { return true; }
  int bytesAhead() const override { return 384; }

private:
  GpuKernel* streaming_;
};

} // namespace weft::codegen::cuda

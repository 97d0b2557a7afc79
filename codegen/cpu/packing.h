#pragma once

#include "codegen/cpu/product_schedule.h"
#include "codegen/cpu/vector_memory.h"

namespace weft::codegen::cpu {

/// A matrix on a task's stack. Its first coordinate is along a factor's own axis, and its second along the sum.
/// Complex numbers lie as two real matrices.
class Block {
public:
  static Block plain(Kernel& kernel, DType dtype, int height, int width, bool byRows);
  /// Stretches of `panel` along the first coordinate lie one after another, each with that coordinate innermost.
  static Block inPanels(Kernel& kernel, DType dtype, int height, int width, int panel);

  /// Neighbours along the innermost coordinate, or with no lanes a scalar.
  Element load(Val first, Val second, int lanes) const;
  void store(Val first, Val second, const Element& value) const;

  int height, width;
  bool byRows;

private:
  Block(Kernel& kernel, DType dtype, int height, int width, bool byRows, int panel);
  mlir::Value address(Val first, Val second, int part) const;

  Kernel* k_;
  DType dtype_;
  int panel_, id_;
};

class Packer {
public:
  Packer(const ProductGraph& products, const ProductSchedule& schedule, VectorMemory& memory)
      : products_(products), schedule_(schedule), memory_(memory) {}

  /// Computes a factor from a corner on. What lies past the end of its own axis, up to a whole panel, is zero.
  void pack(const Indices& indices, const Factor& factor, const Shape& corner, const Block& block) const;
  /// Adds `left` times `right` to `sums`, or if `isFirst`, sets those.
  void multiply(const Block& left, const Block& right, const Block& sums, Val rows, Val columns, Val depth,
                Val isFirst) const;

private:
  const ProductGraph& products_;
  const ProductSchedule& schedule_;
  VectorMemory& memory_;
};

} // namespace weft::codegen::cpu

#include "codegen/cpu/packing.h"

#include "codegen/arithmetic.h"
#include "codegen/cpu/map_schedule.h"

namespace weft::codegen::cpu {

Block::Block(Kernel& kernel, DType dtype, int height, int width, bool byRows, int panel)
    : height(height), width(width), byRows(byRows), k_(&kernel), dtype_(dtype), panel_(panel),
      id_(kernel.addLocal(std::int64_t{height} * width * bytesOf(dtype))) {}

Block Block::plain(Kernel& kernel, DType dtype, int height, int width, bool byRows) {
  return {kernel, dtype, height, width, byRows, 0};
}

Block Block::inPanels(Kernel& kernel, DType dtype, int height, int width, int panel) {
  return {kernel, dtype, height, width, false, panel};
}

mlir::Value Block::address(Val first, Val second, int part) const {
  first = first.to(DType::I64), second = second.to(DType::I64);
  Val offset = panel_   ? (first & -panel_) * width + second * panel_ + (first & (panel_ - 1))
               : byRows ? first * width + second
                        : second * height + first;
  return k_->advance(k_->buffer(id_), memoryType(realType(dtype_)), offset + part * height * width);
}

Element Block::load(Val first, Val second, int lanes) const {
  auto part = [&](int number) {
    return k_->load(memoryType(realType(dtype_)), address(first, second, number), lanes).to(realType(dtype_));
  };
  return {part(0), isComplex(dtype_) ? part(1) : Val()};
}

void Block::store(Val first, Val second, const Element& value) const {
  for (int part = 0; part < value.parts(); ++part)
    k_->store(value.part(part).to(memoryType(realType(dtype_))), address(first, second, part));
}

void Packer::pack(const Indices& given, const Factor& factor, const Shape& corner, const Block& block) const {
  Kernel& k = given.kernel();
  Indices outside = given;
  int lanes = schedule_.lanes;
  auto startOf = [&](const Size& axis) { return ProductGraph::along(corner, axis); };
  auto lengthOf = [&](const Size& axis) {
    return outside(min(products_.extentOf(axis) - startOf(axis), axis == factor.own ? block.height : block.width));
  };
  auto paddedLengthOf = [&](const Size& axis) {
    int unit = axis != factor.own ? 1 : axis == products_.row ? schedule_.heldRows : schedule_.panel();
    return (lengthOf(axis) + (unit - 1)) / unit * unit;
  };
  // Lanes lie along the inner axis. Where memory runs along the other, squares are transposed in registers.
  const Size &inner = block.byRows ? factor.summed : factor.own, &outer = block.byRows ? factor.own : factor.summed;
  int lines = factor.runsAlongSum == block.byRows ? 1 : lanes;
  std::vector<int> roots = factor.faults;
  roots.push_back(factor.node);

  auto emit = [&](Val line, Val offset, int count, const Shape& mask) {
    Indices indices = outside;
    Size first = startOf(outer) + indices.bind("(line)", line, Facts::Range{0, std::max(block.height, block.width)});
    Size place = startOf(inner) +
                 indices.bind("(offset)", offset, Facts::Range{0, std::max(block.height, block.width)}) +
                 Size::symbol(laneSymbol);
    Tile tile{{}, mask};
    for (int next = 0; next < count; ++next)
      tile.positions.push_back(products_.with(products_.with(corner, inner, place), outer, first + next));
    TileValues values(products_.space.graph, tile, indices, memory_);
    values.compute(roots);
    for (int next = 0; next < count; ++next) {
      Val inside = indices.holds(substitute(mask, IndexMap::at(tile.positions[next])));
      auto kept = [&](Val part) {
        return part ? select(inside, emitCast(part, realType(products_.sums)), 0).splat(lanes) : part;
      };
      Element value{kept(values.at(factor.node, next).re), kept(values.at(factor.node, next).im)};
      block.byRows ? block.store(line + next, offset, value) : block.store(offset, line + next, value);
    }
  };
  Val zero = outside(0), innerLength = lengthOf(inner), outerLength = lengthOf(outer), innerEnd = paddedLengthOf(inner),
      outerEnd = paddedLengthOf(outer);
  auto step = [&](Val line, Val offset) {
    k.when((offset + lanes <= innerLength) & (line + lines <= outerLength), [&] { emit(line, offset, lines, {}); },
           [&] {
             k.loop(line, minimum(line + lines, outerEnd), 1, [&](Val one) {
               emit(one, offset, 1, {products_.extentOf(inner) - 1 - inner, products_.extentOf(outer) - 1 - outer});
             });
           });
  };
  if (lines == 1)
    k.loop(zero, outerEnd, 1,
           [&](Val line) { k.loop(zero, innerEnd, lanes, [&](Val offset) { step(line, offset); }); });
  else
    k.loop(zero, innerEnd, lanes,
           [&](Val offset) { k.loop(zero, outerEnd, lines, [&](Val line) { step(line, offset); }); });
}

void Packer::multiply(const Block& left, const Block& right, const Block& sums, Val rows, Val columns, Val depth,
                      Val isFirst) const {
  Kernel& k = rows.kernel();
  int lanes = schedule_.lanes, parts = isComplex(products_.sums) ? 2 : 1;
  Val zero = k.constant(std::int64_t{0});
  auto elementOf = [&](llvm::ArrayRef<Val>& values) {
    return Element{values.consume_front(), parts == 2 ? values.consume_front() : Val()};
  };
  k.loop(zero, columns.to(DType::I64), schedule_.panel(), [&](Val column) {
    k.loop(zero, rows.to(DType::I64), schedule_.heldRows, [&](Val row) {
      Vals held(1L * schedule_.heldRows * schedule_.heldVectors * parts,
                k.constant(Scalar::fromBits(realType(products_.sums), 0), lanes));
      held = k.accumulate(zero, depth.to(DType::I64), 1, held, [&](Val summed, const Vals& now) {
        auto vectors = llvm::map_to_vector(llvm::seq(schedule_.heldVectors),
                                           [&](int v) { return right.load(column + v * lanes, summed, lanes); });
        llvm::ArrayRef<Val> before = now;
        Vals next;
        for (int r = 0; r < schedule_.heldRows; ++r)
          for (Element scalar = left.load(row + r, summed, 0); const Element& vector : vectors)
            for (Element sum = multiplyAdd(scalar, vector, elementOf(before)); int part : llvm::seq(parts))
              next.push_back(sum.part(part));
        return next;
      });
      llvm::ArrayRef<Val> rest = held;
      for (int r = 0; r < schedule_.heldRows; ++r)
        for (int v = 0; v < schedule_.heldVectors; ++v) {
          Element own = elementOf(rest), old = sums.load(row + r, column + v * lanes, lanes);
          auto total = [&](int part) {
            return part < parts ? select(isFirst, own.part(part), own.part(part) + old.part(part)) : Val();
          };
          sums.store(row + r, column + v * lanes, {total(0), total(1)});
        }
    });
  });
}

} // namespace weft::codegen::cpu

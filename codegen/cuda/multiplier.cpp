#include "codegen/cuda/multiplier.h"

#include <cmath>

namespace weft::codegen::cuda {
namespace {

using Engine = ProductSchedule::Engine;
constexpr int stepDepth = 16, warpRows = ProductSchedule::warpRows;

/// The pairs of planes whose products matter. The smallest come first, so that the sums lose least of them.
std::vector<std::pair<int, int>> pairsOf(int planes) {
  std::vector<std::pair<int, int>> pairs;
  for (int order = planes - 1; order >= 0; --order)
    for (int left = 0; left <= order; ++left)
      pairs.emplace_back(left, order - left);
  return pairs;
}

Val wordOf(Val first, Val second, DType dtype) {
  Kernel& k = first.kernel();
  return {k, k.create<mlir::LLVM::BitcastOp>(k.typeOf(DType::U32), emitCast(k.pack({first, second}), dtype).value()),
          DType::U32};
}

} // namespace

/// What is not finite goes into the last plane, where it meets only the other operand's first. A unit of its sign
/// stands in the first for the sake of another such.
Vals splitPair(Val first, Val second, DType dtype, int planes, bool isFinite) {
  Vals words, rest{first, second};
  for (int plane = 0; plane + 1 < planes; ++plane) {
    Vals parts;
    for (auto [left, whole] : llvm::zip(rest, std::array{first, second})) {
      Val part = (left.as(DType::U32) & 0xffff0000U).as(DType::F32);
      if (!isFinite)
        part = select(abs(whole) < HUGE_VAL, part, plane == 0 ? Operand(copysign(1, whole)) : Operand(0));
      parts.push_back(part.as(DType::U32));
      left = left - part;
    }
    words.push_back(parts[0] >> 16 | (parts[1] & 0xffff0000U));
  }
  words.push_back(wordOf(rest[0], rest[1], dtype));
  return words;
}

Multiplier::Multiplier(GpuKernel& kernel, const ProductSchedule& schedule, DType sums, Val warp, mlir::Value memory,
                       mlir::Value scratch)
    : k_(kernel), schedule_(schedule), sums_(sums), warp_(warp), lane_(kernel.threadIndex() % warpSize),
      base_(chunkNumber(kernel, memory)), scratch_(scratch),
      spilled_{.factor = Factor(), .span = warpRows, .depth = schedule.columns, .dtype = sums} {}

Vals Multiplier::zeros(int columns) const {
  return Vals(columns / (isComplex(sums_) ? 1 : 2), k_.constant(Scalar::fromBits(realType(sums_), 0)));
}

Vals Multiplier::start(const Vals& sums, const TileOnChip& left, llvm::ArrayRef<TileOnChip> rights) {
  const Staged& first = rights[0].layout;
  auto described = [&](int depth, int plane) {
    return Vals{describe(left, warp_ / 4 * ProductSchedule::groupRows, depth, plane)};
  };
  // Tiles that lie one after the other in the same way are as good as one wider one.
  bool adjoin = llvm::all_of(llvm::enumerate(rights), [&](auto entry) {
    const Staged& own = entry.value().layout;
    return own.offset == first.offset + static_cast<int>(entry.index()) * first.bytes() &&
           own.factor.runsAlongSum == first.factor.runsAlongSum && own.planes == 1 &&
           (own.factor.runsAlongSum ? own.panels() == 1 : own.span % own.lineLength() == 0);
  });
  if (schedule_.engine == Engine::Groups && (adjoin || rights.size() == 1))
    return byGroups(sums, described, !left.layout.factor.runsAlongSum, rights[0],
                    first.span * static_cast<int>(rights.size()));
  Vals all;
  for (const TileOnChip& right : rights) {
    Vals own = zeros(right.layout.span);
    if (!sums.empty())
      own.assign(sums.begin() + all.size(), sums.begin() + all.size() + own.size());
    auto loaded = [&](int depth, int plane) { return matricesAt(left, warp_ * warpRows, depth, plane, true); };
    all.append(schedule_.engine == Engine::Threads ? byThreads(own, left, warp_ * warpRows, right)
               : schedule_.engine == Engine::Warps
                   ? byWarps(own, loaded, right)
                   : byGroups(sums.empty() ? sums : own, described, !left.layout.factor.runsAlongSum, right,
                              right.layout.span));
  }
  return all;
}

/// The layout of sums is that of a left operand too: each 8 of them are its four registers for 16 of the depth.
Vals Multiplier::hold(const Vals& values, const Staged& right, bool areFinite) {
  if (schedule_.engine == Engine::Threads)
    return values;
  Vals held;
  for (std::size_t pair = 0; pair < values.size(); pair += 2)
    held.append(splitPair(values[pair], values[pair + 1], right.dtype, right.planes, areFinite));
  return held;
}

Vals Multiplier::start(const Vals& sums, const Vals& held, const TileOnChip& right) {
  auto registers = [&, planes = right.layout.planes](int depth, int plane) {
    return llvm::map_to_vector<4>(llvm::seq(4), [&](int i) { return held[(depth / 4 + i) * planes + plane]; });
  };
  if (schedule_.engine == Engine::Groups)
    return byGroups(sums, registers, false, right, right.layout.span);
  Vals own = sums.empty() ? zeros(right.layout.span) : sums;
  if (schedule_.engine == Engine::Warps)
    return byWarps(own, registers, right);
  TileOnChip left{spilled_, scratch_};
  k_.warpBarrier();
  for (auto [i, value] : llvm::enumerate(held))
    k_.store(value, left.element(lane_ / 4 + rowOfSum(i) * 8, lane_ % 4 * 2 + columnOfSum(i)));
  k_.warpBarrier();
  return byThreads(own, left, k_.word(0), right);
}

Vals Multiplier::await(int pending, const Vals& sums) {
  return schedule_.engine == Engine::Groups ? awaitGroupProducts(k_, pending, sums) : sums;
}

/// The hardware swizzles by the address, so a description may start anywhere in a line.
Val Multiplier::describe(const TileOnChip& tile, Val own, int depth, int plane) {
  const Staged& layout = tile.layout;
  bool alongSum = layout.factor.runsAlongSum;
  Val first = alongSum ? own * Staged::lineBytes : own / layout.lineLength() * layout.panelBytes();
  int further = alongSum ? depth / layout.lineLength() * layout.panelBytes() + depth % layout.lineLength() * 2
                         : depth * Staged::lineBytes;
  return describeTile(base_ + (tile.offset + first) / 16 + (further + plane * layout.planeBytes()) / 16,
                      layout.panelBytes());
}

Vals Multiplier::byGroups(const Vals& sums, Left left, bool leftIsTransposed, const TileOnChip& right, int columns) {
  const Staged& layout = right.layout;
  GroupProduct product{layout.dtype, columns, leftIsTransposed, !layout.factor.runsAlongSum};
  for (auto [leftPlane, rightPlane] : pairsOf(layout.planes))
    for (int depth = 0; depth < layout.depth; depth += stepDepth)
      product.steps.emplace_back(left(depth, leftPlane), describe(right, k_.word(0), depth, rightPlane));
  return startGroupProduct(k_, product, sums);
}

Vals Multiplier::matricesAt(const TileOnChip& tile, Val own, int depth, int plane, bool ownFirst) {
  bool alongSum = tile.layout.factor.runsAlongSum;
  Val fast = lane_ / 8 % 2 * 8, slow = lane_ / 16 * 8, line = lane_ % 8;
  own = own + (ownFirst ? fast : slow);
  Val summed = (ownFirst ? slow : fast) + depth;
  return loadMatrices(k_, tile.element(alongSum ? own + line : own, alongSum ? summed : summed + line, plane),
                      !alongSum);
}

Vals Multiplier::byWarps(Vals sums, Left left, const TileOnChip& right) {
  const Staged& layout = right.layout;
  for (auto [leftPlane, rightPlane] : pairsOf(layout.planes))
    for (int depth = 0; depth < layout.depth; depth += stepDepth) {
      Vals rows = left(depth, leftPlane);
      for (int column = 0; column < layout.span; column += 16) {
        Vals columns = matricesAt(right, k_.word(column), depth, rightPlane, false);
        for (int half = 0; half < 2; ++half) {
          auto own = llvm::MutableArrayRef(sums).slice(column / 2 + 4 * half, 4);
          llvm::copy(multiplyMatrices(k_, layout.dtype, rows, llvm::ArrayRef(columns).slice(2L * half, 2), own),
                     own.begin());
        }
      }
    }
  return sums;
}

Vals Multiplier::byThreads(const Vals& sums, const TileOnChip& left, Val firstRow, const TileOnChip& right) {
  if (sums_ == DType::F64 && (k_.sm() == 80 || k_.sm() == 90))
    return byDoubles(sums, left, firstRow, right);
  int parts = isComplex(sums_) ? 2 : 1, unrolled = Staged::chunkBytes / bytesOf(sums_);
  auto load = [&](const TileOnChip& tile, Val own, Val summed) {
    Val both = k_.load(realType(sums_), tile.element(own, summed), parts == 2 ? 2 : 0);
    return Element{both[0], parts == 2 ? both[1] : Val()};
  };
  return k_.accumulate(k_.word(0), k_.word(right.layout.depth / unrolled), 1, sums, [&](Val number, Vals now) {
    for (int step = 0; step < unrolled; ++step) {
      Val summed = number * unrolled + step;
      std::array rows{load(left, firstRow + lane_ / 4, summed), load(left, firstRow + lane_ / 4 + 8, summed)};
      for (int i = 0; i < right.layout.span / 2; ++i) {
        Val* own = &now[1L * i * parts];
        Element column = load(right, lane_ % 4 * 2 + columnOfSum(i), summed);
        Element sum = multiplyAdd(rows[rowOfSum(i)], column, {own[0], parts == 2 ? own[1] : Val()});
        for (int part = 0; part < parts; ++part)
          own[part] = sum.part(part);
      }
    }
    return now;
  });
}

Vals Multiplier::byDoubles(const Vals& sums, const TileOnChip& left, Val firstRow, const TileOnChip& right) {
  return k_.accumulate(k_.word(0), k_.word(right.layout.depth / stepDepth), 1, sums, [&](Val number, Vals now) {
    for (int step = 0; step < stepDepth; step += 4) {
      auto load = [&, summed = number * stepDepth + step + lane_ % 4](const TileOnChip& tile, Val own) {
        return k_.load(DType::F64, tile.element(own + lane_ / 4, summed));
      };
      Vals rows{load(left, firstRow), load(left, firstRow + 8)};
      for (int column = 0; column < right.layout.span; column += 8) {
        auto own = llvm::MutableArrayRef(now).slice(column / 2, 4);
        llvm::copy(multiplyDoubles(k_, rows, load(right, k_.word(column)), own), own.begin());
      }
    }
    return now;
  });
}

} // namespace weft::codegen::cuda

// The entries are cut into chunks at fixed places. A segment reduces its own entries up to the second cut after its
// start. Each later chunk of it is reduced apart, a scan joins those, and the segment takes the scan's last value.

#include "passes/lower_ragged.h"

#include "dialects/module.h"

namespace weft::passes {
namespace {

using namespace dialect;

Size first() { return IndexMap::operand(0); }
Size second() { return IndexMap::operand(1); }
Size third() { return IndexMap::operand(2); }

/// The offsets as i64, with 0 in place of any that is wrong.
mlir::Value checkedOffsets(Composer& composer, mlir::Operation* op, const Size& entries) {
  mlir::Value offsets = op->getOperands().back();
  const Shape& shape = shapeOf(offsets);
  mlir::Value before = composer.read(offsets, shape, {{IndexMap::axis(0) - 1}, Boundary::Constant});
  Size highest = entries * min(third(), 1), lowest = entries * max(third() - shape[0] + 2, 0);
  mlir::Value valid = composer.holds({offsets, before, composer.iota(shape, IndexMap::axis(0))},
                                     {first(), first() - second(), highest - first(), first() - lowest});
  return composer.check(composer.compute(offsets, first()), valid, badOffsets(op));
}

/// A search among the offsets of a few entries narrows the search of all the others to a step or two.
Values expand(Composer& composer, mlir::Value offsets, const Size& entries) {
  constexpr int stride = 32;
  Size entry = IndexMap::axis(0);
  mlir::Value coarse = composer.search(offsets, composer.iota({floorDiv(entries, stride) + 2}, entry * stride), true);
  auto near = [&](int step) {
    return composer.read(coarse, {entries}, {{floorDiv(entry, stride) + step}, Boundary::Unchecked});
  };
  mlir::Value numbers = composer.iota({entries}, entry);
  mlir::Value segment =
      composer.compute(composer.search(offsets, numbers, true, {near(0), near(1)}), max(first() - 1, 0));
  mlir::Value start = composer.read(offsets, {entries}, {{first()}, Boundary::Unchecked}, segment);
  return {segment, composer.compute({numbers, start}, first() - second())};
}

class Reducer {
public:
  Reducer(Composer& composer, mlir::ValueRange inputs, const Fold& fold, const Composer::Combine& combine, int chunk)
      : c_(composer), inputs_(inputs), fold_(fold), combine_(combine), chunk_(chunk), axis_(fold.axes[0]),
        entries_(shapeOf(inputs[0])[axis_]) {
    fold_.rows = Fold::Rows::Lengths;
    fold_.axes = {axis_ + 1};
  }

  Values run(const Segments& segments, bool anyLong) {
    Size rows = shapeOf(segments.safe)[0] - 1;
    auto offset = [&](int step) {
      return c_.read(segments.safe, {rows}, {{IndexMap::axis(0) + step}, Boundary::Unchecked});
    };
    Values range{offset(0), offset(1)};
    Values state = reduceRanges(range[0], c_.compute(range, min(second(), cutAfter(first())) - first()), 2 * chunk_,
                                min(floorDiv(entries_, rows), chunk_));
    Shape shape = withAxis(rows), coordinates = IndexMap::axes(shape.size());
    coordinates[axis_] = first();
    if (anyLong) {
      // The last chunk of a long segment, and otherwise one outside the scan.
      Size isLong = min(max(second() - cutAfter(first()), 0), 1);
      mlir::Value last = c_.spread(c_.compute(range, isLong * ceilDiv(second(), chunk_) - 1), shape, axis_);
      for (auto [identity, scanned] : llvm::zip(fold_.identity, scanChunks(segments.stored)))
        state.push_back(c_.read(scanned, shape, {coordinates, Boundary::Constant, identity}, last));
    }
    return c_.map(shape, state, llvm::map_to_vector(inputs_, dtypeOf), [&](mlir::ValueRange own) {
      return anyLong ? combine_(own.take_front(inputs_.size()), own.drop_front(inputs_.size())) : Values(own);
    });
  }

private:
  Size cutAfter(const Size& start) const { return (floorDiv(start, chunk_) + 2) * chunk_; }

  Shape withAxis(const Size& size) const {
    Shape shape = shapeOf(inputs_[0]);
    shape[axis_] = size;
    return shape;
  }

  /// Partial results keep the precision that they are computed in.
  llvm::SmallVector<mlir::Type> stateTypes(const Shape& shape) {
    return llvm::map_to_vector(
        inputs_, [&](mlir::Value input) -> mlir::Type { return c_.type(computeType(dtypeOf(input)), shape); });
  }

  Values reduceRanges(mlir::Value starts, mlir::Value lengths, int longest, const Size& typical) {
    Shape shape = withAxis(shapeOf(starts)[0]), domain = shape, coordinates = IndexMap::axes(shape.size() + 1);
    domain.insert(domain.begin() + axis_ + 1, longest);
    coordinates.erase(coordinates.begin() + axis_);
    coordinates[axis_] = coordinates[axis_] + first();
    Values operands;
    for (mlir::Value input : inputs_) {
      mlir::Value entries =
          c_.read(input, domain, {coordinates, Boundary::Unchecked}, c_.spread(starts, domain, axis_));
      operands.push_back(
          c_.map(domain, entries, computeType(dtypeOf(input)), [](mlir::ValueRange same) { return Values(same); })[0]);
    }
    operands.push_back(c_.spread(lengths, shape, axis_));
    return c_.withCombiner(c_.create<ReduceOp>(stateTypes(shape), operands, c_.attribute<FoldAttr>(fold_),
                                               c_.attribute<SizeAttr>(typical)),
                           combine_);
  }

  Values scanChunks(mlir::Value offsets) {
    Shape chunks{ceilDiv(entries_, chunk_)}, shape = withAxis(chunks[0]);
    mlir::Value begin = c_.iota(chunks, IndexMap::axis(0) * chunk_);
    mlir::Value next = c_.search(offsets, c_.compute(begin, first(), dtypeOf(offsets)), true);
    auto offset = [&](int step) { return c_.read(offsets, chunks, {{first() + step}, Boundary::Constant}, next); };
    // How far past its segment's own entries a chunk begins, and from that its length and whether it continues another.
    Size past = third() - cutAfter(first());
    mlir::Value length = c_.compute({offset(-1), offset(0), begin},
                                    min(max(past + 1, 0), 1) * max(min(min(second(), entries_) - third(), chunk_), 0));
    Values state = reduceRanges(begin, length, chunk_, chunk_);
    state.push_back(c_.spread(c_.holds({offset(-1), length, begin}, {-past}), shape, axis_));
    auto scan = c_.create<ScanOp>(mlir::ValueRange(state).getTypes(), state, c_.attribute<FoldAttr>(Fold{{axis_}}));
    return c_.withCombiner(scan, [&](mlir::ValueRange earlier, mlir::ValueRange later) {
      Values both = combine_(earlier.drop_back(), later.drop_back());
      for (auto [value, alone] : llvm::zip(both, later))
        value = c_.apply(ScalarOp::Where, {later.back(), alone, value});
      both.push_back(c_.apply(ScalarOp::Or, {earlier.back(), later.back()}));
      return both;
    });
  }

  Composer& c_;
  mlir::ValueRange inputs_;
  Fold fold_;
  const Composer::Combine& combine_;
  int chunk_, axis_;
  Size entries_;
};

} // namespace

Values reduceSegments(Composer& composer, mlir::ValueRange inputs, const Segments& segments, const Fold& fold,
                      const Composer::Combine& combine, Guards& guards, const Target& target) {
  // A CPU's lanes share a long chunk, unless they lie across columns. Short ones keep each running sum accurate.
  int chunk = !target.isCuda() && std::cmp_equal(fold.axes[0] + 1, shapeOf(inputs[0]).size()) ? 2048 : 128;
  return Reducer(composer, inputs, fold, combine, chunk)
      .run(segments, !guards.holds(atLeast(2 * chunk, shapeOf(inputs[0])[fold.axes[0]])));
}

bool lowerRagged(ProgramOp program, Guards& guards, const Target& target) {
  bool changed = false;
  for (mlir::Operation& op : llvm::make_early_inc_range(program.body())) {
    const Fold* fold = foldOf(&op);
    if (!llvm::isa<ExpandOp>(op) && (!fold || fold->rows != Fold::Rows::Offsets))
      continue;
    Composer composer(&op);
    Size entries = fold ? shapeOf(op.getOperand(0))[fold->axes[0]] : shapeOf(op.getResult(0))[0];
    mlir::Value offsets = checkedOffsets(composer, &op, entries);
    op.replaceAllUsesWith(fold ? reduceSegments(composer, membersOf(&op), {op.getOperands().back(), offsets}, *fold,
                                                composer.combinerOf(op.getRegion(0)), guards, target)
                               : expand(composer, offsets, entries));
    op.erase();
    changed = true;
  }
  return changed;
}

} // namespace weft::passes

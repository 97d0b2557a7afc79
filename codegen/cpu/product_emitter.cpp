#include "codegen/cpu/product_emitter.h"

#include "codegen/cpu/map_schedule.h"
#include "codegen/cpu/packing.h"
#include "codegen/tile_folds.h"
#include "codegen/tile_verdict.h"

#include <fmt/format.h>

namespace weft::codegen::cpu {
namespace {

using Kind = Node::Kind;

class ProductEmitter {
public:
  ProductEmitter(CpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices)
      : k_(kernel), space_(space), schedule_(schedule), products_(space), indices_(kernel, space, wideIndices),
        lane_(indices_.bind(laneSymbol, k_.laneNumbers(indices_.dtype(), schedule.lanes),
                            Facts::Range{0, schedule.lanes - 1})),
        memory_(schedule.lanes), packer_(products_, schedule, memory_),
        folds_(products_, schedule.ranges, indices_, 1,
               {schedule.lanes, [this](const Vals& values, int distance) { return partner(values, distance); },
                [this](Val value) { return value.splat(schedule_.lanes); }},
               [](std::size_t) { return 0; }) {
    for (const Factor& factor : products_.factors)
      packed_.push_back(factor.own == products_.row
                            ? Block::plain(k_, products_.sums, schedule.rows, schedule.depth, factor.runsAlongSum)
                            : Block::inPanels(k_, products_.sums, schedule.columns, schedule.depth, schedule.panel()));
    for (std::size_t product = 0; product < products_.products.size(); ++product)
      sums_.push_back(Block::plain(k_, products_.sums, schedule.rows, schedule.columns, true));
    if (products_.second) {
      packedValues_ = Block::inPanels(k_, products_.sums, schedule.values, schedule.columns, schedule.panel());
      totals_ = Block::plain(k_, products_.sums, schedule.rows, schedule.values, true);
    }
    for (Val state : folds_.identity())
      states_.push_back(Block::plain(k_, state.dtype(), schedule.rows, schedule.lanes, true));
  }

  Size run() {
    Shape counts = products_.batch;
    counts.push_back(space_.fold ? 1 : ceilDiv(products_.columns, schedule_.columns));
    counts.push_back(ceilDiv(products_.rows, schedule_.rows));
    k_.forEachTask(indices_, product(counts), [&](Val task) {
      Indices indices = indices_;
      Shape numbers = coordinatesOfTask(indices, task, counts);
      for (auto [axis, number] : llvm::enumerate(numbers))
        number = indices.bind(fmt::format("block{}", axis), indices(number), Facts::Range{0, counts[axis] - 1});
      Shape corner = ProductGraph::at({numbers.begin(), numbers.end() - 2});
      corner = products_.with(corner, products_.row, numbers.back() * schedule_.rows);
      height_ = indices(min(products_.rows - numbers.back() * schedule_.rows, schedule_.rows));
      if (space_.fold)
        return stream(indices, corner);
      corner = products_.with(corner, products_.column, numbers.end()[-2] * schedule_.columns);
      multiply(indices, corner, k_.constant(true));
      finish(indices, corner, products_.column, schedule_.columns);
    });
    return product(counts);
  }

private:
  Vals partner(const Vals& values, int distance) const {
    auto sources = llvm::map_to_vector(llvm::seq(schedule_.lanes), [&](int lane) { return lane ^ distance; });
    return llvm::map_to_vector<4>(values, [&](Val value) {
      Val all = value.splat(schedule_.lanes);
      return pickLanes(all, all, sources);
    });
  }

  Val lengthOf(Indices& indices, const Shape& corner, const Size& axis, int most) const {
    return indices(min(products_.extentOf(axis) - ProductGraph::along(corner, axis), most));
  }

  /// Runs `body` at the start of each stretch of an axis, or of this task's part of it.
  void forEachStretch(const Indices& outer, const Shape& corner, const Size& axis, int length, bool isCut,
                      llvm::function_ref<void(Indices&, const Shape&, Val isFirst)> body) {
    Indices indices = outer;
    Size start = 0, end = ceilDiv(products_.extentOf(axis), length), count = end;
    if (const std::optional<Size>& part = space_.products->partLength; part && isCut) {
      start = corner[0] * floorDiv(*part, length);
      end = min(end, start + floorDiv(*part, length));
    }
    Val first = indices(start);
    // A sum of nothing still takes one stretch, which sets it to zero.
    k_.loop(first, maximum(indices(end), axis == ProductGraph::depth() ? first + 1 : first), 1, [&](Val number) {
      Size own = indices.bind("(along " + toString(axis) + ")", number, Facts::Range{0, max(count - 1, 0)});
      body(indices, products_.with(corner, axis, own * length), equal(number, first));
    });
  }

  /// Rows that one stretch of the depth covers need packing only if they are new.
  void multiply(const Indices& outer, const Shape& corner, Val hasNewRows) {
    forEachStretch(outer, corner, ProductGraph::depth(), schedule_.depth, !space_.fold,
                   [&](Indices& indices, const Shape& start, Val isFirst) {
                     Val isDeep = indices.holds({products_.depthLength - schedule_.depth - 1});
                     for (auto [factor, block] : llvm::zip(products_.factors, packed_))
                       k_.when(factor.own == products_.row ? hasNewRows | isDeep : k_.constant(true),
                               [&] { packer_.pack(indices, factor, start, block); });
                     for (auto [pair, sums] : llvm::zip(products_.pairs, sums_))
                       packer_.multiply(packed_[pair.first], packed_[pair.second], sums, height_,
                                        lengthOf(indices, start, products_.column, schedule_.columns),
                                        lengthOf(indices, start, ProductGraph::depth(), schedule_.depth), isFirst);
                   });
  }

  void forEachRow(const Indices& outer, const Shape& corner,
                  llvm::function_ref<void(Indices&, const Shape&, Val)> body) {
    Indices indices = outer;
    k_.loop(indices(0), height_, 1, [&](Val row) {
      Size own = indices.bind("row", row + indices(ProductGraph::along(corner, products_.row)),
                              Facts::Range{0, products_.rows - 1});
      body(indices, products_.with(corner, products_.row, own), row);
    });
  }

  Val number(int value) const { return Indices(indices_)(value); }
  Vals statesOf(Val row) const {
    return llvm::map_to_vector<4>(states_,
                                  [&](const Block& block) { return block.load(row, number(0), schedule_.lanes).re; });
  }
  void keep(Val row, const TileFolds::Step& step) {
    for (auto [block, state] : llvm::zip(states_, step.states))
      block.store(row, number(0), {state});
    if (!step.factors.empty())
      forEachTotal([&](Val value) {
        totals_->store(row, value, {totals_->load(row, value, schedule_.lanes).re * step.factors[0]});
      });
  }
  void forEachTotal(llvm::function_ref<void(Val)> body) {
    k_.loop(number(0), Indices(indices_)(ceilDiv(products_.values, schedule_.panel()) * schedule_.panel()),
            schedule_.lanes, body);
  }

  void stream(const Indices& outer, const Shape& corner) {
    k_.loop(number(0), (height_ + (schedule_.heldRows - 1)) / schedule_.heldRows * schedule_.heldRows, 1, [&](Val row) {
      keep(row, {folds_.identity()});
      if (totals_)
        forEachTotal([&](Val value) {
          totals_->store(row, value, {k_.constant(Scalar::fromBits(products_.sums, 0), schedule_.lanes)});
        });
    });
    Variables hasNewRows(k_, {k_.constant(true)});
    for (int sweep = 0; sweep < products_.sweepCount; ++sweep) {
      forEachStretch(
          outer, corner, products_.column, schedule_.columns, true, [&](Indices& indices, const Shape& start, Val) {
            Verdict verdict =
                judgeTile(products_, schedule_.ranges, indices, memory_, start, schedule_.rows, schedule_.columns);
            k_.when(~verdict.hidden, [&] {
              multiply(indices, start, hasNewRows.get()[0]);
              hasNewRows.set({k_.constant(false)});
              k_.when(
                  verdict.open, [&] { fold(indices, start, sweep, true); },
                  [&] { fold(indices, start, sweep, false); });
              if (!products_.second || products_.sweeps.at(products_.second->fold) != sweep)
                return;
              Indices inside = indices;
              packer_.pack(inside, products_.second->factor, start, *packedValues_);
              packer_.multiply(sums_[0], *packedValues_, *totals_, height_, inside(products_.values),
                               lengthOf(inside, start, products_.column, schedule_.columns), k_.constant(false));
            });
          });
      k_.loop(number(0), height_, 1, [&](Val row) { keep(row, folds_.close(sweep, statesOf(row))); });
    }
    finish(outer, corner, products_.value, products_.values == 1 ? 1 : schedule_.values);
  }

  /// Leaves a second product's left operand in place of the first product.
  void fold(const Indices& outer, const Shape& corner, int sweep, bool isOpen) {
    forEachRow(outer, corner, [&](Indices& indices, const Shape& start, Val row) {
      Tile tile{{}, isOpen ? Shape() : Shape{products_.columns - 1 - products_.column}};
      for (int column = 0; column < schedule_.columns; column += schedule_.lanes)
        tile.positions.push_back(
            products_.with(start, products_.column, ProductGraph::along(start, products_.column) + column + lane_));
      TileValues values(space_.graph, tile, indices, memory_);
      for (auto [product, block] : llvm::zip(products_.products, sums_)) {
        std::vector<Element> sums;
        for (int column = 0; column < schedule_.columns; column += schedule_.lanes)
          sums.push_back(block.load(row, number(column), schedule_.lanes));
        values.set(product, sums);
      }
      std::function<Val(std::size_t)> inside;
      if (isOpen)
        folds_.open(values);
      else
        inside = [&](std::size_t position) { return indices.holds(values.maskAlong(products_.column, position)); };
      TileFolds::Step step = folds_.take(values, sweep, statesOf(row), inside);
      keep(row, step);
      for (auto [position, weight] : llvm::enumerate(step.weights))
        sums_[0].store(row, number(static_cast<int>(position) * schedule_.lanes), {weight.splat(schedule_.lanes)});
    });
  }

  /// Runs the epilogue along each row.
  void finish(const Indices& outer, const Shape& corner, const Size& axis, int most) {
    forEachRow(outer, corner, [&](Indices& inRow, const Shape& start, Val row) {
      Val length = lengthOf(inRow, start, axis, most);
      k_.loop(number(0), length, schedule_.lanes, [&](Val offset) {
        auto emit = [&](const Shape& mask) {
          Indices indices = inRow;
          Size place =
              ProductGraph::along(start, axis) + indices.bind("offset", offset, Facts::Range{0, most - 1}) + lane_;
          TileValues tile(space_.graph, {{products_.with(start, axis, most == 1 ? 0 : place)}, mask}, indices, memory_);
          folds_.supply(tile, statesOf(row), products_.sweepCount, [](std::size_t) { return 0; });
          for (auto [product, sums] : llvm::zip(products_.products, sums_))
            if (!space_.fold)
              tile.set(product, {sums.load(row, offset, schedule_.lanes)});
          for (int member : space_.graph.find(Kind::Member))
            if (totals_ && space_.graph[member].operands[0] == products_.second->fold)
              tile.set(member, {totals_->load(row, offset, schedule_.lanes)});
          tile.compute(products_.epilogue);
        };
        if (most == 1)
          return emit({});
        k_.when(
            offset + schedule_.lanes <= length, [&] { emit({}); },
            [&] { emit({products_.extentOf(axis) - 1 - axis}); });
      });
    });
  }

  CpuKernel& k_;
  const Space& space_;
  const ProductSchedule& schedule_;
  ProductGraph products_;
  Indices indices_;
  Size lane_;
  VectorMemory memory_;
  Packer packer_;
  TileFolds folds_;
  /// For each factor, each product, and each scalar of a row's states.
  std::vector<Block> packed_, sums_, states_;
  /// A second product's right operand, and its sums.
  std::optional<Block> packedValues_, totals_;
  /// How many rows this task has.
  Val height_;
};

} // namespace

Size emitProductKernel(CpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices) {
  return ProductEmitter(kernel, space, schedule, wideIndices).run();
}

} // namespace weft::codegen::cpu

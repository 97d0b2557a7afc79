// What the warps that multiply do. With folds, each group of four works on the scores of one tile while the tensor
// cores make its next ones and multiply its last ones, and the groups take turns to start their products.

#include "codegen/cuda/product_emitter.h"

#include "codegen/cuda/multiplier.h"
#include "codegen/cuda/product_epilogue.h"
#include "codegen/cuda/product_loader.h"

namespace weft::codegen::cuda {
namespace {

using Kind = Node::Kind;
using Item = Pipeline::Item;
using Engine = ProductSchedule::Engine;

class ProductEmitter {
public:
  explicit ProductEmitter(Pipeline& pipeline)
      : p_(pipeline), k_(p_.k), s_(p_.schedule), products_(p_.products), graph_(products_.space.graph),
        warp_(p_.warp - 4 * s_.loaderGroups),
        scratch_(k_.advance(p_.shared, DType::U8, warp_ * s_.scratchBytes + s_.scratch)),
        multiplier_(k_, s_, products_.sums, warp_, p_.shared, scratch_), sums_(p_, warp_),
        folds_(products_, s_.ranges, p_.indices, 2,
               {4,
                [this](const Vals& values, int distance) {
                  return k_.shuffle(GpuKernel::Shuffle::Partner, values, k_.word(distance));
                },
                [](Val value) { return value; }},
               rowOfSum),
        epilogue_(p_, sums_, folds_, scratch_),
        takesTurns_(products_.space.fold && s_.held.slots && s_.groups > 1 && s_.engine == Engine::Groups) {}

  void run() {
    if (takesTurns_)
      k_.when(equal(warp_ / 4, s_.groups - 1), [&] { passTurn(); });
    p_.forEachItem([&](Item& item) {
      if (products_.space.fold)
        return stream(item);
      Vals loaded = epilogue_.loadEarly(item, k_.word(0));
      epilogue_.finish(item, multiplyDeep(item), {}, loaded);
    });
  }

private:
  void awaitTurn() {
    if (takesTurns_)
      meetAt(k_, warp_ / 4 + 1, 2 * ProductSchedule::groupThreads, true);
  }
  void passTurn() {
    if (takesTurns_)
      meetAt(k_, (warp_ / 4 + 1) % s_.groups + 1, 2 * ProductSchedule::groupThreads, false);
  }

  Val take(Ring& ring, const RingPlan& plan) {
    Val slot = ring.take();
    if (s_.engine == Engine::Groups && plan.has(Staged::Way::Copied))
      fenceSharedMemory(k_);
    return slot;
  }

  /// Starts all the first products for one slot of their operands.
  Vals startProducts(const Vals& sums, Val slot) {
    auto tileOf = [&](int factor) {
      const Staged& tile = s_.tileOf(products_.factors[factor]);
      return p_.steps.tileIn(heldSlot_ && tile.factor.own == products_.row ? heldSlot_ : slot, tile);
    };
    Vals all;
    for (llvm::ArrayRef pairs = products_.pairs; !pairs.empty();) {
      auto sharing = pairs.take_while([&](auto pair) { return pair.first == pairs[0].first; });
      std::size_t count = multiplier_.zeros(s_.columns).size() * sharing.size();
      all.append(multiplier_.start(sums.empty() ? sums : Vals(llvm::ArrayRef(sums).slice(all.size(), count)),
                                   tileOf(pairs[0].first),
                                   llvm::map_to_vector<2>(sharing, [&](auto pair) { return tileOf(pair.second); })));
      pairs = pairs.drop_front(sharing.size());
    }
    return all;
  }

  /// Tensor cores round their sums towards zero, which adds up. So for f32 they sum only one slot at a time.
  static bool sumsApart(const RingPlan& ring) { return ring.tiles[0].planes > 1; }

  /// Returns the products over the whole depth. Each slot is released once the next one's products have started.
  Vals multiplyDeep(Item& item) {
    auto [first, end] = p_.stretchesOf(item, ProductGraph::depth(), s_.depth());
    bool overlaps = s_.engine == Engine::Groups && !sumsApart(s_.steps) && s_.steps.slots > 1;
    Vals sums = multiplier_.zeros(s_.columns * static_cast<int>(products_.products.size()));
    sums = k_.accumulate(first, end, 1, sums, [&](Val number, const Vals& now) {
      Vals next = startProducts(sumsApart(s_.steps) ? Vals() : now, take(p_.steps, s_.steps));
      if (overlaps)
        multiplier_.await(1);
      else
        next = multiplier_.await(0, next);
      k_.when(overlaps ? number > first : k_.constant(true), [&] { p_.steps.release(); });
      for (auto [sum, before] : llvm::zip(next, sumsApart(s_.steps) ? now : Vals()))
        sum = sum + before;
      return next;
    });
    if (!overlaps)
      return sums;
    sums = multiplier_.await(0, sums);
    k_.when(first < end, [&] { p_.steps.release(); });
    return sums;
  }

  std::vector<Element> takeTerms() {
    TileOnChip tile = p_.terms.tileIn(p_.terms.take(), s_.terms.tiles[0]);
    std::vector<Element> elements;
    for (int column = 0; column < s_.columns; column += 16)
      for (Val word : multiplier_.matricesAt(tile, warp_ * ProductSchedule::warpRows, column, 0, true))
        for (Val bits : {word, word >> 16})
          elements.push_back({bits.to(DType::U16).as(tile.layout.dtype)});
    p_.terms.release();
    return elements;
  }

  /// Takes one tile into the folds. `products` waits for those, so that other loads can be on their way by then.
  TileFolds::Step fold(Item& item, int sweep, Val number, bool isOpen, const Vals& states,
                       llvm::function_ref<Vals()> products) {
    Indices scope = item.indices;
    Shape corner = p_.movedTo(scope, item.corner, products_.column, s_.columns, number);
    Shape rows = sums_.rowsOf(scope, corner, true);
    Size first = ProductGraph::along(corner, products_.column) + sums_.quarterOf(scope) * 2;
    Tile tile{{}, isOpen ? Shape() : Shape{products_.columns - 1 - products_.column}};
    if (isOpen)
      scope.bind("(along " + toString(products_.column) + ")", number,
                 Facts::Range{0, floorDiv(products_.columns, s_.columns) - 1});
    for (int sum = 0; sum < s_.columns / 2; ++sum)
      tile.positions.push_back(products_.with(products_.with(corner, products_.row, rows[rowOfSum(sum)]),
                                              products_.column, first + columnOfSum(sum)));
    TileValues values(graph_, tile, scope, p_.memory);
    std::function<Val(std::size_t)> inside;
    if (isOpen)
      folds_.open(values);
    else
      inside = [&](std::size_t position) { return scope.holds(values.maskAlong(products_.column, position)); };
    auto staged = llvm::map_to_vector(s_.terms.tiles, [](const Staged& term) { return term.factor.node; });
    folds_.load(values, sweep, isOpen, staged);
    Vals sums = products();
    std::size_t each = sums.size() / products_.products.size();
    for (auto [which, product] : llvm::enumerate(products_.products))
      values.set(product, sums_.elementsOf(llvm::ArrayRef(sums).slice(which * each, each)));
    if (s_.terms.slots)
      values.set(staged[0], takeTerms());
    return folds_.take(values, sweep, states, inside);
  }

  /// Returns a tile's first products. `meanwhile` may start one more, which is then still under way.
  Vals scoresOf(Item& item, llvm::function_ref<void()> meanwhile = nullptr) {
    if (!heldSlot_) {
      Vals sums = multiplyDeep(item);
      if (meanwhile)
        meanwhile();
      return sums;
    }
    Val slot = take(p_.steps, s_.steps);
    awaitTurn();
    Vals sums = startProducts({}, slot);
    if (meanwhile)
      meanwhile();
    passTurn();
    sums = multiplier_.await(meanwhile ? 1 : 0, sums);
    p_.steps.release();
    return sums;
  }

  static Vals scaled(Vals sums, const Vals& factors) {
    for (auto [number, sum] : llvm::enumerate(sums))
      sum = factors.empty() ? sum : sum * factors[rowOfSum(number)];
    return sums;
  }

  void stream(Item& item) {
    if (s_.held.slots)
      heldSlot_ = take(p_.held, s_.held);
    Pipeline::Tiles tiles = p_.tilesOf(item);
    Variables states(k_, folds_.identity());
    Vals totals;
    for (int sweep = 0; sweep < products_.sweepCount; ++sweep) {
      if (products_.second && products_.sweeps.at(products_.second->fold) == sweep)
        totals = sweepWithProduct(item, sweep, tiles, states);
      else
        sweepAlone(item, sweep, tiles, states);
      TileFolds::Step last = folds_.close(sweep, states.get());
      states.set(last.states);
      totals = scaled(totals, last.factors);
    }
    p_.endTiles();
    epilogue_.finish(item, totals, states.get(), {});
  }

  /// The rows' factor may make way for the next item's once the last sweep has no more scores to make.
  void releaseHeld(int sweep, Val isDone) {
    if (heldSlot_ && sweep == products_.sweepCount - 1)
      k_.when(isDone, [&] { p_.held.release(); });
  }

  void sweepAlone(Item& item, int sweep, const Pipeline::Tiles& tiles, const Variables& states) {
    k_.loop(Indices(item.indices)(0), tiles.count, 1, [&](Val i) {
      auto [number, isOpen] = tiles.at(i);
      auto body = [&](bool open) {
        return [&, open] {
          states.set(fold(item, sweep, number, open, states.get(), [&] { return scoresOf(item); }).states);
        };
      };
      k_.when(isOpen, body(true), body(false));
    });
    releaseHeld(sweep, k_.constant(true));
  }

  /// Returns the second product. A run of tiles starts with any, and goes on while they are open. Each of those starts
  /// the second product of the one before.
  Vals sweepWithProduct(Item& item, int sweep, const Pipeline::Tiles& tiles, const Variables& states) {
    const Staged& layout = s_.seconds.tiles[0];
    const Node& weights = graph_[products_.second->weights];
    bool areFinite = weights.kind == Kind::Apply && weights.id == Node::MayFlush;
    Variables totals(k_, multiplier_.zeros(layout.span));
    std::optional<Variables> factors, held;
    auto start = [&] {
      Vals sums = sumsApart(s_.seconds) ? Vals() : scaled(totals.get(), factors->get());
      return multiplier_.start(sums, held->get(), p_.seconds.tileIn(take(p_.seconds, s_.seconds), layout));
    };
    auto end = [&](const Vals& started) {
      Vals sums = multiplier_.await(0, started), by = factors->get();
      p_.seconds.release();
      for (auto [number, sum, before] : llvm::enumerate(sums, totals.get()))
        if (sumsApart(s_.seconds))
          sum = by.empty() ? before + sum : fma(before, by[rowOfSum(number)], sum);
      totals.set(sums);
    };
    auto isOpen = [&](Val i) { return (i < tiles.count) & tiles.at(minimum(i, tiles.count - 1)).second; };
    releaseHeld(sweep, equal(tiles.count, 0));
    k_.repeatWhile(
        {Indices(item.indices)(0)}, [&](const Vals& now) { return now[0] < tiles.count; },
        [&](const Vals& run) {
          TileFolds::Step first =
              fold(item, sweep, tiles.at(run[0]).first, false, states.get(), [&] { return scoresOf(item); });
          states.set(first.states);
          factors.emplace(k_, first.factors);
          held.emplace(k_, multiplier_.hold(first.weights, layout, areFinite));
          Vals next = k_.repeatWhile(
              {run[0] + 1}, [&](const Vals& now) { return isOpen(now[0]); },
              [&](const Vals& now) {
                Vals started;
                TileFolds::Step step = fold(item, sweep, tiles.at(now[0]).first, true, states.get(),
                                            [&] { return scoresOf(item, [&] { started = start(); }); });
                end(started);
                states.set(step.states);
                factors->set(step.factors);
                held->set(multiplier_.hold(step.weights, layout, areFinite));
                return Vals{now[0] + 1};
              });
          releaseHeld(sweep, equal(next[0], tiles.count));
          end(start());
          return next;
        });
    return totals.get();
  }

  Pipeline& p_;
  GpuKernel& k_;
  const ProductSchedule& s_;
  const ProductGraph& products_;
  const ElementGraph& graph_;
  /// Among those that multiply.
  Val warp_;
  mlir::Value scratch_;
  Multiplier multiplier_;
  WarpSums sums_;
  TileFolds folds_;
  ProductEpilogue epilogue_;
  bool takesTurns_;
  Val heldSlot_;
};

} // namespace

void emitProductKernel(GpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices) {
  kernel.setResidentBlocks(1);
  if (schedule.cluster > 1)
    kernel.setCluster(schedule.cluster);
  Pipeline pipeline(kernel, space, schedule, wideIndices);
  auto role = [&](bool multiplies) {
    return [&, multiplies] {
      if (schedule.loaderRegisters)
        setRegisters(kernel, multiplies ? schedule.multiplierRegisters : schedule.loaderRegisters, multiplies);
      multiplies ? ProductEmitter(pipeline).run() : emitLoader(pipeline);
      // A block's memory must last as long as the others may signal to it.
      if (schedule.cluster > 1) {
        kernel.warpBarrier();
        kernel.clusterBarrier();
      }
    };
  };
  kernel.when(pipeline.warp < 4 * schedule.loaderGroups, role(false), role(true));
}

} // namespace weft::codegen::cuda

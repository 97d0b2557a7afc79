// What the warps that multiply do. With folds, each group of four works on the scores of one tile while the tensor
// cores make its next ones and multiply its last ones, and the groups take turns to start their products.

#include "codegen/cuda/product_emitter.h"

#include "codegen/cuda/multiplier.h"
#include "codegen/cuda/product_loader.h"
#include "codegen/tile_folds.h"
#include "ir/fail.h"

namespace weft::codegen::cuda {
namespace {

using Kind = Node::Kind;
using Item = Pipeline::Item;
using Engine = ProductSchedule::Engine;

/// Which of a thread's two rows one of its sums is in, and how far past the thread's first column.
int rowOfSum(std::size_t sum) { return static_cast<int>(sum / 2 % 2); }
int columnOfSum(std::size_t sum) { return static_cast<int>(sum / 4 * 8 + sum % 2); }

class ProductEmitter {
public:
  explicit ProductEmitter(Pipeline& pipeline)
      : p_(pipeline), k_(p_.k), s_(p_.schedule), products_(p_.products), graph_(products_.space.graph),
        warp_(p_.warp - 4 * s_.loaderGroups),
        scratch_(k_.advance(p_.shared, DType::U8, warp_ * s_.scratchBytes + s_.scratch)),
        multiplier_(k_, s_, products_.sums, warp_, p_.shared, scratch_), parts_(isComplex(products_.sums) ? 2 : 1),
        folds_(products_, s_.ranges, p_.indices, 2,
               {4,
                [this](const Vals& values, int distance) {
                  return k_.shuffle(GpuKernel::Shuffle::Partner, values, k_.word(distance));
                },
                [](Val value) { return value; }},
               rowOfSum),
        takesTurns_(products_.space.fold && s_.held.slots && s_.groups > 1 && s_.engine == Engine::Groups) {}

  void run() {
    if (takesTurns_)
      k_.when(equal(warp_ / 4, s_.groups - 1), [&] { passTurn(); });
    p_.forEachItem([&](Item& item) {
      if (products_.space.fold)
        stream(item);
      else
        finish(item, products_.column, s_.columns, multiplyDeep(item), {});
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
    sums.push_back(first);
    sums = k_.repeatWhile(
        sums, [&](const Vals& now) { return now.back() < end; },
        [&](Vals now) {
          Val number = now.pop_back_val();
          Vals next = startProducts(sumsApart(s_.steps) ? Vals() : now, take(p_.steps, s_.steps));
          if (overlaps)
            multiplier_.await(1);
          else
            next = multiplier_.await(0, next);
          k_.when(overlaps ? number > first : k_.constant(true), [&] { p_.steps.release(); });
          for (auto [sum, before] : llvm::zip(next, sumsApart(s_.steps) ? now : Vals()))
            sum = sum + before;
          next.push_back(number + 1);
          return next;
        });
    sums.pop_back();
    if (!overlaps)
      return sums;
    sums = multiplier_.await(0, sums);
    k_.when(first < end, [&] { p_.steps.release(); });
    return sums;
  }

  std::vector<Element> elementsOf(llvm::ArrayRef<Val> sums) const {
    std::vector<Element> elements;
    while (!sums.empty())
      elements.push_back({sums.consume_front(), parts_ == 2 ? sums.consume_front() : Val()});
    return elements;
  }

  /// A thread's two rows. If `clamps`, one past the end stands in for the last.
  Shape rowsOf(Indices& scope, const Shape& corner, bool clamps) {
    Val first = scope(products_.row.substitute(IndexMap::at(corner))) +
                (warp_ * ProductSchedule::warpRows + p_.lane / 4).to(scope.dtype());
    Size most = products_.rows - 1 + (clamps ? 0 : 2 * s_.rows());
    auto row = [&](int half) {
      return scope.bind(fmt::format("row{}", half), clamps ? minimum(first + 8 * half, scope(most)) : first + 8 * half,
                        Facts::Range{0, most});
    };
    return {row(0), row(1)};
  }

  Shape rowsOfWarp(Indices& scope, const Shape& corner) {
    Size warp = scope.bind("warp", warp_.to(scope.dtype()), Facts::Range{0, 4 * s_.groups - 1});
    Shape rows;
    for (int row = 0; row < ProductSchedule::warpRows; ++row)
      rows.push_back(products_.row.substitute(IndexMap::at(corner)) + warp * ProductSchedule::warpRows + row);
    return rows;
  }

  Size quarterOf(Indices& scope) { return scope.bind("quarter", (p_.lane % 4).to(scope.dtype()), Facts::Range{0, 3}); }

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
    Shape rows = rowsOf(scope, corner, true);
    Size first = products_.column.substitute(IndexMap::at(corner)) + quarterOf(scope) * 2;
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
      values.set(product, elementsOf(llvm::ArrayRef(sums).slice(which * each, each)));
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
    finish(item, products_.value, s_.values, totals, states.get());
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

  /// Where one word of a piece's element lies in the warp's memory. The swizzle keeps both ways of access from
  /// conflict.
  mlir::Value inPiece(std::size_t plane, Val row, Val column) {
    Val chunk = column / 4 ^ (row % 4 * 2 | row % 2);
    return k_.advance(scratch_, DType::U32,
                      (row + plane * ProductSchedule::warpRows) * ProductSchedule::pieceColumns + chunk * 4 +
                          column % 4);
  }

  /// Gives each thread eight neighbours in each of its rows, or else its column, for one piece of each matrix of sums.
  std::vector<Vals> exchange(const Vals& sums, std::size_t matrices, Val piece) {
    constexpr int each = ProductSchedule::pieceColumns / 2;
    std::size_t count = sums.size() / parts_ / matrices, words = wordCount(sums) / (count * matrices);
    Vals all = toWords(sums);
    k_.warpBarrier();
    for (std::size_t first = 0; first < count; first += each)
      k_.when(equal(piece, first / each), [&] {
        for (std::size_t plane = 0; plane < matrices * words; ++plane)
          for (std::size_t sum = first; sum < std::min(first + each, count); sum += 2) {
            const Val* own = &all[(plane / words * count + sum) * words + plane % words];
            k_.store(k_.pack({own[0], own[words]}),
                     inPiece(plane, p_.lane / 4 + 8 * rowOfSum(sum), p_.lane % 4 * 2 + columnOfSum(sum - first)));
          }
      });
    k_.warpBarrier();
    std::vector<Vals> pieces;
    for (std::size_t matrix = 0; matrix < matrices; ++matrix) {
      Vals read(each * words);
      for (std::size_t word = 0, plane = matrix * words; word < words; ++word, ++plane)
        for (int first = 0; first < each;) {
          if (s_.hasLanesAlongRows) {
            read[first * words + word] = k_.load(DType::U32, inPiece(plane, k_.word(first), p_.lane));
            ++first;
            continue;
          }
          Val four = k_.load(DType::U32, inPiece(plane, p_.lane / 4 + first / 8 * 8, p_.lane % 4 * 8 + first % 8), 4);
          for (int i = 0; i < 4; ++i)
            read[first++ * words + word] = four[i];
        }
      pieces.push_back(fromWords(read, Vals(1L * each * parts_, sums[0])));
    }
    return pieces;
  }

  /// Runs the epilogue, a piece at a time.
  void finish(Item& item, const Size& axis, int width, const Vals& sums, const Vals& states) {
    constexpr int pieceColumns = ProductSchedule::pieceColumns;
    int neighbours = width == 1 || s_.hasLanesAlongRows ? 1 : pieceColumns / 4;
    k_.loop(k_.word(0), k_.word((width + pieceColumns - 1) / pieceColumns), 1, [&](Val piece) {
      Indices scope = item.indices;
      Size own = s_.hasLanesAlongRows
                     ? scope.bind("column", p_.lane.to(scope.dtype()), Facts::Range{0, pieceColumns - 1})
                     : quarterOf(scope) * neighbours;
      Size first =
          axis.substitute(IndexMap::at(item.corner)) + own +
          scope.bind("piece", piece.to(scope.dtype()), Facts::Range{0, (width - 1) / pieceColumns}) * pieceColumns;
      Tile tile{{}, {products_.rows - 1 - products_.row, products_.extentOf(axis) - 1 - axis}};
      for (const Size& row : s_.hasLanesAlongRows ? rowsOfWarp(scope, item.corner) : rowsOf(scope, item.corner, false))
        for (int next = 0; next < neighbours; ++next)
          tile.positions.push_back(products_.with(products_.with(item.corner, products_.row, row), axis, first + next));
      TileValues values(graph_, tile, scope, p_.memory);
      folds_.supply(values, states, products_.sweepCount,
                    [&](std::size_t position) { return static_cast<int>(position) / neighbours; });
      std::vector<int> nodes = products_.products;
      if (products_.space.fold)
        nodes = graph_.find([&](const Node& node) {
          return node.kind == Kind::Member && products_.second && node.operands[0] == products_.second->fold;
        });
      for (auto [node, part] :
           llvm::zip(nodes, nodes.empty() ? std::vector<Vals>() : exchange(sums, nodes.size(), piece))) {
        std::vector<Element> elements = elementsOf(part);
        values.set(node, width == 1 ? std::vector{elements[0], elements[pieceColumns / 4]} : elements);
      }
      values.compute(products_.epilogue);
    });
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
  int parts_;
  TileFolds folds_;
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

#include "codegen/cuda/product_loader.h"

#include "codegen/cuda/multiplier.h"

namespace weft::codegen::cuda {
namespace {

using Way = Staged::Way;
using Item = Pipeline::Item;

class Loader {
public:
  explicit Loader(Pipeline& pipeline) : p_(pipeline), k_(p_.k), s_(p_.schedule), products_(p_.products) {
    for (int number = 0; const Ring* ring : {&p_.steps, &p_.seconds, &p_.held, &p_.terms})
      turns_.try_emplace(ring, k_, Vals{k_.word(number++ % s_.loaderGroups)});
  }

  /// If the copy engine does all the loading, one warp drives it and another lists the tiles.
  void run() {
    auto list = [&](Item& item) { p_.listTiles(item); };
    if (s_.loadsByThreads())
      return p_.forEachItem([&](Item& item) {
        if (s_.lists.slots)
          k_.when(equal(p_.warp, 0), [&] { list(item); });
        load(item);
      });
    k_.when(equal(p_.warp, 0), [&] { p_.forEachItem([&](Item& item) { load(item); }); });
    if (s_.lists.slots)
      k_.when(equal(p_.warp, 1), [&] { p_.forEachItem(list); });
  }

private:
  void load(Item& item) {
    if (!products_.space.fold)
      return loadSteps(item, item.indices, item.corner);
    if (s_.held.slots)
      fill(p_.held, s_.held, item.indices, item.corner);
    Pipeline::Tiles tiles = p_.tilesOf(item);
    for (int sweep = 0; sweep < products_.sweepCount; ++sweep) {
      // A tile's second operand is needed only after the next tile's first ones.
      bool hasSecond = products_.second && products_.sweeps.at(products_.second->fold) == sweep;
      // Scores that take several slots could fill their ring while the tile before waits for its second factor.
      int lag = hasSecond && s_.held.slots ? 1 : 0;
      k_.loop(Indices(item.indices)(0), tiles.count + lag, 1, [&](Val i) {
        auto atTile = [&](Val number, llvm::function_ref<void(const Indices&, const Shape&)> body) {
          k_.when((number >= 0) & (number < tiles.count), [&] {
            Indices scope = item.indices;
            Shape corner = p_.movedTo(scope, item.corner, products_.column, s_.columns, tiles.at(number).first);
            body(scope, corner);
          });
        };
        atTile(i, [&](const Indices& scope, const Shape& corner) { loadSteps(item, scope, corner); });
        if (hasSecond)
          atTile(i - lag,
                 [&](const Indices& scope, const Shape& corner) { fill(p_.seconds, s_.seconds, scope, corner); });
        if (s_.terms.slots)
          atTile(i, [&](const Indices& scope, const Shape& corner) { fill(p_.terms, s_.terms, scope, corner); });
      });
    }
    p_.endTiles();
  }

  void loadSteps(Item& item, const Indices& outer, const Shape& corner) {
    if (s_.held.slots)
      return fill(p_.steps, s_.steps, outer, corner);
    auto [first, end] = p_.stretchesOf(item, ProductGraph::depth(), s_.depth());
    k_.loop(first, end, 1, [&](Val number) {
      Indices scope = outer;
      Shape start = p_.movedTo(scope, corner, ProductGraph::depth(), s_.depth(), number);
      fill(p_.steps, s_.steps, scope, start);
    });
  }

  void fill(Ring& ring, const RingPlan& plan, const Indices& indices, const Shape& corner) {
    if (s_.loaderGroups == 1)
      return fillSlot(ring, plan, indices, corner);
    // A ring with fewer slots than there are groups has to be one group's, or a wait could be two phases early.
    const Variables& turn = turns_.at(&ring);
    Val own = turn.get()[0];
    turn.set({plan.slots < s_.loaderGroups ? own : (own + 1) % s_.loaderGroups});
    k_.when(equal(own, p_.warp / 4), [&] { fillSlot(ring, plan, indices, corner); }, [&] { ring.skip(); });
  }

  void fillSlot(Ring& ring, const RingPlan& plan, const Indices& indices, const Shape& corner) {
    Ring::Slot slot = ring.claim();
    auto those = [&](Way way) {
      return llvm::make_filter_range(plan.tiles, [=](const Staged& tile) { return tile.way == way; });
    };
    if (plan.has(Way::Bulk))
      whenChosen([&] {
        int bytes = 0;
        for (const Staged& tile : those(Way::Bulk))
          bytes += tile.bytes();
        slot.full.arriveExpecting(bytes);
        for (const Staged& tile : those(Way::Bulk))
          fetch(ring.tileIn(slot.start, tile), slot.full, indices, corner);
      });
    for (Way way : {Way::Copied, Way::Computed})
      for (const Staged& tile : those(way))
        stage(ring.tileIn(slot.start, tile), indices, corner);
    if (plan.has(Way::Copied))
      slot.full.arriveAfterCopies();
    if (plan.has(Way::Computed) && s_.engine == ProductSchedule::Engine::Groups)
      fenceSharedMemory(k_);
    if (plan.has(Way::Computed))
      slot.full.arrive();
  }

  /// Runs `body` in one thread of the group.
  void whenChosen(llvm::function_ref<void()> body) {
    k_.when(s_.loadsByThreads() ? equal(p_.warp % 4, 0) : k_.constant(true), [&] { k_.when(isChosen(k_), body); });
  }

  void fetch(const TileOnChip& tile, Barrier& full, Indices indices, const Shape& corner) {
    const Staged& layout = tile.layout;
    Shape origin = products_.with(products_.with(corner, layout.inner(), 0), layout.outer(), 0);
    TileValues values(products_.space.graph, {{origin}}, indices, p_.memory);
    values.compute({layout.address});
    int blocks = layout.isShared ? s_.cluster : 1;
    Val line = k_.blockIndex() % blocks * (layout.lines() / blocks);
    for (int panel = 0; panel < layout.panels(); ++panel)
      full.fetch(k_.advance(tile.start, DType::U8, line * Staged::lineBytes + panel * layout.panelBytes()),
                 layout.tensorMap,
                 {indices(ProductGraph::along(corner, layout.inner()) + panel * layout.lineLength()),
                  indices(ProductGraph::along(corner, layout.outer())) + line.to(indices.dtype()),
                  values.at(layout.address, 0).re >> 3},
                 blocks);
  }

  /// Eight threads take each line of a panel, or a warp if its loads are scalar and would otherwise lie far apart. A
  /// thread takes as many chunks at a time as it has registers for.
  void stage(const TileOnChip& tile, const Indices& outer, const Shape& corner) {
    constexpr int swizzled = Staged::lineBytes / Staged::chunkBytes;
    const Staged& layout = tile.layout;
    int perLine = layout.isMisaligned ? warpSize : swizzled, linesAtOnce = ProductSchedule::groupThreads / perLine;
    int chunk = layout.lineLength() / perLine, passes = layout.lines() / linesAtOnce, atOnce = passes;
    int most = layout.way == Way::Copied ? (s_.groups == 1 ? 8 : 4) : products_.space.graph.cost() < 1024 ? 8 : 4;
    while (atOnce * layout.panels() > most * perLine / swizzled && atOnce % 2 == 0)
      atOnce /= 2;
    k_.loop(k_.word(0), k_.word(passes / atOnce), 1, [&](Val round) {
      Indices indices = outer;
      Size line =
          indices.bind("(line)",
                       (round * (atOnce * linesAtOnce) + k_.threadIndex() % ProductSchedule::groupThreads / perLine)
                           .to(indices.dtype()),
                       Facts::Range{0, layout.lines() - 1 - (atOnce - 1) * linesAtOnce});
      Size place =
          indices.bind("(chunk)", (k_.threadIndex() % perLine).to(indices.dtype()), Facts::Range{0, perLine - 1}) *
          chunk;
      Tile positions{{},
                     {products_.extentOf(layout.outer()) - 1 - layout.outer(),
                      products_.extentOf(layout.inner()) - 1 - layout.inner()}};
      std::vector<mlir::Value> targets;
      for (int pass = 0; pass < atOnce; ++pass)
        for (int panel = 0; panel < layout.panels(); ++panel) {
          Size own = line + pass * linesAtOnce, first = place + panel * layout.lineLength();
          int near = pass * linesAtOnce % swizzled, far = pass * linesAtOnce - near;
          targets.push_back(k_.advance(tile.at(indices(line + near), indices(place)), DType::U8,
                                       k_.word(far * Staged::lineBytes + panel * layout.panelBytes())));
          Shape position = products_.with(corner, layout.outer(), ProductGraph::along(corner, layout.outer()) + own);
          for (int i = 0; i < (layout.way == Way::Copied ? 1 : chunk); ++i)
            positions.positions.push_back(
                products_.with(position, layout.inner(), ProductGraph::along(corner, layout.inner()) + first + i));
        }
      TileValues values(products_.space.graph, positions, indices, p_.memory);
      auto isInside = [&](std::size_t position) {
        return indices.holds(
            tidyConditions(substitute(positions.mask, IndexMap::at(positions.positions[position])), indices.facts()));
      };
      std::vector<int> roots = layout.factor.faults;
      llvm::append_range(roots, layout.way == Way::Copied ? std::vector{layout.address, layout.isPresent}
                                                          : std::vector{layout.factor.node});
      values.compute(roots);
      for (auto [number, target] : llvm::enumerate(targets))
        if (layout.way == Way::Copied) {
          Val isPresent = isInside(number) & values.at(layout.isPresent, number).re;
          Size left =
              products_.extentOf(layout.inner()) - ProductGraph::along(positions.positions[number], layout.inner());
          Val count = mod(left, chunk) == 0 ? indices(chunk) : minimum(indices(left), chunk);
          copyChunk(k_, target,
                    k_.advance(k_.buffer(layout.buffer), layout.dtype,
                               select(isPresent, values.at(layout.address, number).re, 0)),
                    select(isPresent, count * bytesOf(layout.dtype), 0));
        } else {
          Vals parts;
          for (std::size_t position = number * chunk; position < (number + 1) * chunk; ++position)
            for (const Element& element = values.at(layout.factor.node, position);
                 int part : llvm::seq(element.parts()))
              parts.push_back(isPlainLoad(layout) ? element.part(part)
                                                  : select(isInside(position), element.part(part), 0));
          storeChunk(layout, parts, target);
        }
    });
  }

  /// Such a factor is zero outside the mask already.
  bool isPlainLoad(const Staged& layout) const {
    const Node& node = products_.space.graph[layout.factor.node];
    return node.kind == Node::Kind::Load && node.index.uses(toString(layout.factor.summed));
  }

  void storeChunk(const Staged& layout, const Vals& parts, mlir::Value target) {
    if (layout.planes == 1)
      return k_.store(k_.pack(parts), target);
    std::vector<Vals> planes(layout.planes);
    for (std::size_t pair = 0; pair < parts.size(); pair += 2)
      for (auto [plane, word] :
           llvm::zip(planes, splitPair(parts[pair], parts[pair + 1], layout.dtype, layout.planes, false)))
        plane.push_back(word);
    for (auto [number, plane] : llvm::enumerate(planes))
      k_.store(k_.pack(plane), k_.advance(target, DType::U8, k_.word(number * layout.planeBytes())));
  }

  Pipeline& p_;
  GpuKernel& k_;
  const ProductSchedule& s_;
  const ProductGraph& products_;
  /// For each ring, the group that fills its next slot.
  std::map<const Ring*, Variables> turns_;
};

} // namespace

void emitLoader(Pipeline& pipeline) { Loader(pipeline).run(); }

} // namespace weft::codegen::cuda

#include "codegen/cuda/product_items.h"

#include "codegen/tile_verdict.h"
#include "ir/fail.h"

namespace weft::codegen::cuda {

using Way = Staged::Way;

Pipeline::Pipeline(GpuKernel& kernel, const Space& space, const ProductSchedule& schedule, bool wideIndices)
    : k(kernel), schedule(schedule), products(space), indices(kernel, space, wideIndices),
      shared(k.buffer(k.addLocal(schedule.sharedBytes))), held(k, shared, schedule.held),
      steps(k, shared, schedule.steps, schedule.cluster), seconds(k, shared, schedule.seconds),
      terms(k, shared, schedule.terms), lists(k, shared, schedule.lists),
      warp(k.shuffle(GpuKernel::Shuffle::Lane, k.threadIndex() / warpSize, k.word(0))),
      lane(k.threadIndex() % warpSize) {
  int warps = 4 * schedule.groups;
  k.when(equal(k.threadIndex(), 0), [&] {
    for (auto [ring, plan] : {std::pair(&held, &schedule.held),
                              {&steps, &schedule.steps},
                              {&seconds, &schedule.seconds},
                              {&terms, &schedule.terms}})
      ring->initialise(plan->has(Way::Bulk) +
                           (plan->has(Way::Copied) + plan->has(Way::Computed)) * ProductSchedule::groupThreads,
                       warps);
    lists.initialise(warpSize, warps + (schedule.loadsByThreads() ? 4 * schedule.loaderGroups : 1));
    if (k.sm() >= 90)
      fenceSharedMemory(k);
  });
  schedule.cluster > 1 ? k.clusterBarrier() : k.barrier();
}

/// Where tiles may be hidden, items differ in length. They are then put in order of it, and dealt to the blocks
/// forwards and backwards in turn, so that each block gets about as much.
void Pipeline::forEachItem(llvm::function_ref<void(Item&)> body) {
  DType dtype = indices.dtype();
  Val count = Indices(indices)(schedule.items), blocks = (k.blockCount() / schedule.cluster).to(dtype);
  Val first = (k.blockIndex() / schedule.cluster).to(dtype), lastSeeFewest;
  if (schedule.ranges.hidden)
    lastSeeFewest = lastRowsSeeFewest();
  k.repeatWhile(
      {first}, [&](const Vals& now) { return now[0] < count; },
      [&](const Vals& now) {
        Item item{indices, {}};
        item.corner = cornerOf(item.indices, lastSeeFewest ? count - 1 - now[0] : now[0], lastSeeFewest);
        body(item);
        return Vals{now[0] + (lastSeeFewest ? (blocks - now[0] % blocks) * 2 - 1 : blocks)};
      });
}

/// Whether the last rows' first tile is hidden. This only orders the work, so ranges that would need loads count as 0.
Val Pipeline::lastRowsSeeFewest() {
  Shape corner = products.with(ProductGraph::at(Shape(products.batch.size(), 0)), products.row,
                               floorDiv(max(products.rows, 1) - 1, schedule.rows()) * schedule.rows());
  TileValues tile(products.space.graph, {{corner}}, indices, memory);
  for (const TileRanges::Line& line : schedule.ranges.lines)
    for (int end : {line.low, line.high})
      tile.set(end, {{k.constant(Scalar::fromBits(products.space.graph[end].dtype, 0))}});
  tile.compute({*schedule.ranges.hidden});
  return tile.at(*schedule.ranges.hidden, 0).re;
}

/// Takes a number that counts from the end, and gives a matrix and a place in it, where 0 is the shortest item.
/// Matrices go in bands that the cache can hold. From one band to the next the order turns round, so that lengths never
/// jump.
std::pair<Val, Val> Pipeline::inOrderOfLength(Indices& scope, Val number, const Size& each) {
  // Fewer than two rounds of items would not even out.
  constexpr int fewestItems = 2 * multiprocessors, mostItems = 800, cachedElements = 8 << 20;
  Size cached = floorDiv(cachedElements, max(products.columns * (products.depthLength + products.values), 1));
  Size most = max(ceilDiv(fewestItems, each), min(cached, ceilDiv(mostItems, each)));
  Val band = number / scope(most * each), rest = number % scope(most * each), first = band * scope(most);
  Val height = minimum(scope(product(products.batch)) - first, scope(most)), place = rest / height;
  return {first + rest % height, select(equal(band & 1, 0), place, scope(each - 1) - place)};
}

Shape Pipeline::cornerOf(Indices& scope, Val number, Val lastSeeFewest) {
  bool folds = products.space.fold.has_value();
  const Size& across = folds ? products.value : products.column;
  int width = folds ? schedule.values : schedule.columns;
  Size down = ceilDiv(products.rows, schedule.rows() * schedule.cluster),
       along = ceilDiv(products.extentOf(across), width);
  // Items that read the same terms run together, while the cache holds those.
  auto order = llvm::to_vector(llvm::seq(products.batch.size()));
  for (const Staged& tile : schedule.terms.tiles)
    std::ranges::stable_partition(order, [&](std::size_t axis) {
      return products.space.graph[tile.address].index.uses(toString(IndexMap::axis(axis)));
    });
  Shape counts;
  for (std::size_t axis : order)
    counts.push_back(products.batch[axis]);
  llvm::append_values(counts, down * along);
  for (Size& count : counts)
    count = scope.facts().simplify(max(count, 1));
  if (lastSeeFewest) {
    auto [matrix, place] = inOrderOfLength(scope, number, counts.back());
    number = matrix * scope(counts.back()) + select(lastSeeFewest, scope(counts.back() - 1) - place, place);
  }
  Shape numbers = delinearise(scope.bind("item", number, Facts::Range{0, product(counts) - 1}), counts);
  Val inMatrix = scope(numbers.back()), row, column;
  Shape batch = products.batch;
  for (auto [axis, own] : llvm::zip(order, numbers))
    batch[axis] = scope.bind(fmt::format("batch{}", axis), scope(own), Facts::Range{0, products.batch[axis] - 1});
  if (folds) {
    std::tie(row, column) = std::pair(inMatrix / scope(along), inMatrix % scope(along));
  } else {
    // Blocks that run together take a squarish patch of the result, so that they share more of what the cache holds.
    int band = 16 / schedule.cluster;
    Val first = inMatrix / scope(along * band) * band, rest = inMatrix % scope(along * band),
        height = minimum(scope(down) - first, band);
    row = (first + rest % height) * schedule.cluster + (k.blockIndex() % schedule.cluster).to(number.dtype());
    column = rest / height;
  }
  Shape corner = ProductGraph::at(batch);
  corner = products.with(corner, products.row,
                         scope.bind("rows", row, Facts::Range{0, down * schedule.cluster - 1}) * schedule.rows());
  return products.with(corner, across,
                       along == 1 ? 0 : scope.bind("across", column, Facts::Range{0, along - 1}) * width);
}

std::pair<Val, Val> Pipeline::stretchesOf(Item& item, const Size& axis, int length) {
  Size first = 0, end = ceilDiv(products.extentOf(axis), length);
  const std::optional<Size>& part = products.space.products->partLength;
  if (part && products.space.fold.has_value() == (axis == products.column)) {
    first = item.corner[0] * floorDiv(*part, length);
    end = min(end, first + floorDiv(*part, length));
  }
  return {Indices(item.indices)(first), Indices(item.indices)(end)};
}

Shape Pipeline::movedTo(Indices& scope, const Shape& corner, const Size& axis, int length, Val number) const {
  Facts::Range range{0, ceilDiv(products.extentOf(axis), length) - 1};
  return products.with(corner, axis, scope.bind("(along " + toString(axis) + ")", number, range) * length);
}

/// A list is its length as a word, and then its entries.
void Pipeline::listTiles(Item& item) {
  auto [first, end] = stretchesOf(item, products.column, schedule.columns);
  Ring::Slot slot = lists.claim();
  mlir::Value list = lists.addressOf(slot.start);
  int sharing = schedule.judges;
  Judges judges{sharing, lane % sharing, [this](const Vals& values, int distance) {
                  return k.shuffle(GpuKernel::Shuffle::Partner, values, k.word(distance));
                }};
  Val count = k.repeatWhile(
      {k.word(0), first}, [&](const Vals& now) { return now[1] < end; },
      [&](const Vals& now) {
        Indices scope = item.indices;
        Val own = now[1] + (lane / sharing).to(end.dtype());
        Shape corner = movedTo(scope, item.corner, products.column, schedule.columns, minimum(own, end - 1));
        auto [hidden, open] =
            judgeTile(products, schedule.ranges, scope, memory, corner, schedule.rows(), schedule.columns, judges);
        Val isListed = (own < end) & ~hidden & equal(judges.own, 0), listed = k.ballot(isListed);
        k.when(isListed, [&] {
          Val entry = (own - first).to(DType::U32) | open.to(DType::U32) * ProductSchedule::openBit;
          k.store(entry.to(DType::U16), k.advance(list, DType::U16, now[0] + countBits(listed & k.lanesBelow()) + 2));
        });
        return Vals{now[0] + countBits(listed), now[1] + warpSize / sharing};
      })[0];
  k.when(equal(lane, 0), [&] { k.store(count, list); });
  slot.full.arrive();
}

Pipeline::Tiles Pipeline::tilesOf(Item& item) {
  auto [first, end] = stretchesOf(item, products.column, schedule.columns);
  if (!schedule.lists.slots) {
    Val whole = Indices(item.indices)(floorDiv(products.columns, schedule.columns));
    return {maximum(end - first, 0), [=](Val i) { return std::pair(end - 1 - i, end - 1 - i < whole); }};
  }
  mlir::Value list = lists.addressOf(lists.take());
  auto same = [this](Val word) { return k.shuffle(GpuKernel::Shuffle::Lane, word.to(DType::U32), k.word(0)); };
  Val count = same(k.load(DType::U32, list)).to(end.dtype());
  return {count, [=, this](Val i) {
            Val entry = same(k.load(DType::U16, k.advance(list, DType::U16, count + 1 - i)));
            return std::pair(first + (entry % ProductSchedule::openBit).to(first.dtype()),
                             entry >= ProductSchedule::openBit);
          }};
}

void Pipeline::endTiles() {
  if (schedule.lists.slots)
    lists.release();
}

} // namespace weft::codegen::cuda

#include "codegen/products.h"

#include "codegen/fold_schedule.h"
#include "codegen/fold_states.h"
#include "ir/layout.h"

#include <algorithm>
#include <numeric>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

Size axis(int k) { return IndexMap::axis(k); }

int numberOf(const Size& coordinate) {
  Shape axes = IndexMap::axes(ProductGraph::depthAxis + 1);
  auto found = std::ranges::find(axes, coordinate);
  return found == axes.end() ? -1 : static_cast<int>(found - axes.begin());
}

std::optional<int> secondProduct(const Space& space) {
  std::vector<int> found = space.graph.find(
      [&](const Node& node) { return node.kind == Kind::Fold && space.fold->combiners[node.id].factors; });
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

/// Whether an axis moves the products' operands on one side. The right side has a second product's too.
bool movesSide(const Space& space, const Size& along, int side) {
  const ElementGraph& graph = space.graph;
  std::vector<bool> moves = graph.moving(along);
  std::optional<int> second = side == 1 ? secondProduct(space) : std::nullopt;
  return (second && moves[graph[graph[*second].operands[0]].operands[1]]) ||
         std::ranges::any_of(graph.find(Kind::Product),
                             [&](int product) -> bool { return moves[graph[product].operands[side]]; });
}

void moveAxis(Space& space, int from, int to) {
  std::vector<int> order(space.rank());
  std::ranges::iota(order, 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  space.reorder(order);
}

/// Makes each leading axis that only one side has a part of the rows or of the columns, so that more share a tile of
/// the other side. That takes divisions unless the addresses step evenly, which is worth it only for a few rows.
void absorbBatch(Space& space, int side) {
  constexpr int fewRows = 64;
  for (int k = space.rank() - 4; k >= 0; --k) {
    if (movesSide(space, axis(k), 1 - side))
      continue;
    int target = space.rank() - (side == 0 ? 3 : 1);
    moveAxis(space, k, target - 1);
    if (space.tryMerge(target - 1))
      continue;
    if (side == 0 && !space.usesCount(space.extents()[target]) && !space.reaches(space.extents()[target], fewRows))
      space.merge(target - 1);
    else
      moveAxis(space, target - 1, k);
  }
}

/// Tiles that load the same elements should run at the same time, so the axes that fewest loads have go innermost.
void orderBatch(Space& space) {
  std::vector<int> order(space.rank()), loads = space.graph.find(Kind::Load), counts;
  std::ranges::iota(order, 0);
  for (int k : order)
    counts.push_back(static_cast<int>(std::ranges::count_if(loads, [&](int load) {
      const Size& index = space.graph[load].index;
      return index.uses(toString(axis(k))) && index.uses(toString(axis(space.rank() - 1)));
    })));
  std::stable_sort(order.begin(), order.end() - 3, [&](int a, int b) { return counts[a] > counts[b]; });
  space.reorder(order);
}

/// Whether more of the bytes that a node loads are contiguous along one axis than along the other.
bool runsAlong(const Space& space, int node, const Size& first, const Size& second) {
  std::vector<bool> needed = space.graph.needs({&node, 1}, false);
  int votes = 0;
  for (int load : space.graph.find(Kind::Load))
    if (const Size& index = space.graph[load].index;
        needed[load] && (index.uses(toString(second)) || ElementGraph::usesBound(index)))
      votes += (space.slope(index, numberOf(first)) == Size(1)) - (space.slope(index, numberOf(second)) == Size(1));
  return votes >= 0;
}

} // namespace

void arrangeProducts(Space& space, const Shape& plane, const std::optional<Size>& folded, const Size& value) {
  // A kernel's columns are what it folds, or else what is contiguous in what it stores.
  std::vector<int> stores = space.graph.find(Kind::Store);
  bool swaps = folded ? plane[0] == *folded
                      : plane[0] != 0 && space.slope(space.graph[stores.at(0)].index, numberOf(plane[0])) == Size(1);
  space.graph = space.graph.edited([&](Node& node, ElementGraph&) {
    if (node.kind == Kind::Product && swaps)
      std::swap(node.operands[0], node.operands[1]);
  });
  std::vector<int> order, last{numberOf(plane[swaps ? 1 : 0]), numberOf(value), numberOf(plane[swaps ? 0 : 1])};
  for (int k = 0; k < space.rank(); ++k)
    if (space.extents()[k] != 1 && !std::ranges::contains(last, k))
      order.push_back(k);
  order.append_range(last);
  space.reorder(order);

  for (int k = space.rank() - 4; k >= 0; --k)
    space.splitGroups(k);
  absorbBatch(space, 0);
  if (!folded)
    absorbBatch(space, 1);
  orderBatch(space);
}

std::vector<bool> productMarks(const ElementGraph& graph) {
  std::vector<bool> marks(graph.nodes().size());
  for (int product : graph.find(Node::Kind::Product))
    marks[product] = true;
  return marks;
}

ProductGraph::ProductGraph(const Space& space)
    : space(space), row(axis(space.rank() - 3)), value(axis(space.rank() - 2)), column(axis(space.rank() - 1)),
      batch(space.extents().begin(), space.extents().end() - 3), rows(extentOf(row)), values(extentOf(value)),
      columns(extentOf(column)), products(space.graph.find(Kind::Product)), sums(space.graph[products[0]].dtype) {
  const ElementGraph& graph = space.graph;
  depthLength = graph[products[0]].index;
  auto factorOf = [&](int node, const Size& own, const Size& summed) {
    return Factor{node, own, summed,
                  runsAlong(space, node, summed, own) && !(own == value && runsAlong(space, node, own, summed))};
  };
  auto add = [&](int node, const Size& own) {
    auto found =
        std::ranges::find_if(factors, [&](const Factor& other) { return other.node == node && other.own == own; });
    int number = static_cast<int>(found - factors.begin());
    if (found == factors.end())
      factors.push_back(factorOf(node, own, depth()));
    return number;
  };
  for (int product : products) {
    int left = add(graph[product].operands[0], row);
    pairs.emplace_back(left, add(graph[product].operands[1], column));
  }
  if (std::optional<int> fold = space.fold ? secondProduct(space) : std::nullopt) {
    const std::vector<int>& sides = graph[graph[*fold].operands[0]].operands;
    auto [dtype, tf32] = *space.fold->combiners[graph[*fold].id].factors;
    second = {*fold, sides[0], factorOf(sides[1], value, column), dtype, tf32};
  }
  if (space.fold)
    sweeps = sweepsOf(space, true);
  for (auto [fold, sweep] : sweeps)
    sweepCount = std::max(sweepCount, sweep + 1);

  std::map<Size, std::vector<bool>, Size::Order> moves;
  for (const Size& along : {row, value, column, depth()})
    moves[along] = graph.moving(along, Kind::Product);
  // A fault goes with a factor that needs the same data, and so has it at hand.
  auto raises = [&](const Factor& factor, int fault) {
    std::vector<bool> ofFault = graph.needs({&fault, 1}, false), ofFactor = graph.needs({&factor.node, 1}, false);
    bool fits = std::ranges::all_of(moves, [&](const auto& entry) {
      return !entry.second[fault] || entry.first == factor.own || entry.first == factor.summed;
    });
    auto isShared = [&](int load) -> bool { return ofFault[load] && ofFactor[load]; };
    return fits && !waitsForFold(graph, fault) &&
           std::ranges::none_of(products, [&](int product) -> bool { return ofFault[product]; }) &&
           (moves[factor.summed][fault] ||
            (moves[factor.own][fault] && std::ranges::any_of(graph.find(Kind::Load), isShared)));
  };
  for (int effect : graph.find(&Node::hasEffect)) {
    auto owner = std::ranges::find_if(factors, [&](const Factor& factor) { return raises(factor, effect); });
    if (graph[effect].kind == Kind::Store)
      epilogue.push_back(effect);
    else if (owner != factors.end())
      owner->faults.push_back(effect);
    else if (second && raises(second->factor, effect))
      second->factor.faults.push_back(effect);
    else
      (space.fold && movesAlong(space, effect, space.rank() - 1) ? faults : epilogue).push_back(effect);
  }
}

Size ProductGraph::extentOf(const Size& along) const {
  return along == depth() ? depthLength : space.extents()[numberOf(along)];
}

Shape ProductGraph::at(Shape leading) {
  leading.resize(depthAxis + 1);
  return leading;
}

Shape ProductGraph::with(Shape position, const Size& along, const Size& coordinate) const {
  position[numberOf(along)] = coordinate;
  return position;
}

std::vector<Pass> storeFactor(const Space& whole, int number, const AddScratch& addScratch) {
  constexpr int lineElements = 64;
  ProductGraph products(whole);
  const Factor& factor = products.factors[number];
  std::vector<int> roots = factor.faults;
  roots.push_back(factor.node);
  Shape axes, extents;
  for (int k = 0; k < std::ssize(products.batch); ++k)
    if (std::ranges::any_of(roots, [moves = whole.graph.moving(axis(k))](int root) -> bool { return moves[root]; }))
      axes.push_back(axis(k));
  axes.push_back(factor.runsAlongSum ? factor.own : factor.summed);
  axes.push_back(factor.runsAlongSum ? factor.summed : factor.own);
  Shape position = ProductGraph::at({});
  for (const Size& along : axes) {
    position = products.with(position, along, axis(static_cast<int>(extents.size())));
    extents.push_back(products.extentOf(along));
  }
  Shape padded = extents;
  padded.back() = ceilDiv(padded.back(), lineElements) * lineElements;
  DType dtype = whole.graph[factor.node].dtype;
  BufferInfo buffer{dtype, padded, Layout::dense(padded.size(), true).symbolicStrides(padded, 0), true};
  int id = addScratch(whole.inProgramSymbols(buffer.bytes()));

  Space first = whole, rest = whole;
  first.products.reset();
  first.fold.reset();
  first.graph = {};
  first.addAxes(extents);
  int value = first.transplant(whole.graph, roots, IndexMap::at(position)).back();
  first.graph.add({.kind = Kind::Store,
                   .dtype = dtype,
                   .operands = {value},
                   .id = id,
                   .index = linearise(IndexMap::axes(axes.size()), padded)});
  first.buffers[id] = rest.buffers[id] = buffer;
  first.buffers[id].written = true;

  rest.graph = whole.graph
                   .edited([&, own = -1](Node& node, ElementGraph&) mutable {
                     if (++own == factor.node)
                       node = {.kind = Kind::Load, .dtype = dtype, .id = id, .index = linearise(axes, padded)};
                     else if (std::ranges::contains(factor.faults, own))
                       node = {.kind = Kind::Constant};
                   })
                   .pruned();
  return {{"_operand" + std::to_string(number), first}, {"", rest}};
}

std::vector<Pass> splitProducts(const Space& whole, const Size& partLength, const AddScratch& addScratch) {
  Space parts = whole;
  Size count = ceilDiv(whole.fold ? whole.extents().back() : ProductGraph(whole).depthLength, partLength);
  std::vector<int> order(whole.rank() + 1);
  std::ranges::iota(order, -1);
  parts.reorder(order);
  Space join = parts;
  join.products.reset();
  std::vector<int> epilogue = ProductGraph(parts).epilogue;
  // Without folds, the products are what the parts have states of.
  if (!whole.fold) {
    Shape extents = join.extents();
    extents.push_back(1);
    join.addAxes(extents);
    join.fold = Folding{};
    join.graph = parts.graph.edited([&](Node& node, ElementGraph& into) {
      if (node.kind == Kind::Store)
        node.provided.push_back(-axis(join.rank() - 1));
      if (node.kind != Kind::Product)
        return;
      int id = static_cast<int>(join.fold->combiners.size());
      join.fold->combiners.push_back(Combiner::plain(ScalarOp::Add, Scalar::fromBits(node.dtype, 0)));
      int fold = into.add({.kind = Kind::Fold, .operands = {into.add(node)}, .id = id});
      node = {.kind = Kind::Member, .dtype = node.dtype, .operands = {fold}};
    });
  }
  FoldStates states(join, join.graph.find(Kind::Fold), count, addScratch);

  parts.graph = parts.graph.edited([&, number = -1](Node& node, ElementGraph&) mutable {
    if (std::ranges::contains(epilogue, ++number))
      node = {.kind = Kind::Constant};
  });
  if (whole.fold)
    states.store(parts, axis(0));
  else
    states.store(parts, axis(0), parts.graph.find(Kind::Product), {});
  parts.graph = parts.graph.pruned();
  Shape extents = parts.extents();
  extents[0] = count;
  parts.addAxes(extents);
  parts.products->partLength = partLength;

  std::vector<int> effects = join.graph.find(&Node::hasEffect), kept, original = ProductGraph(whole).epilogue;
  for (std::size_t k = 0; int effect : whole.graph.find(&Node::hasEffect))
    if (int own = effects[k++]; std::ranges::contains(original, effect))
      kept.push_back(own);
  ElementGraph source = join.graph.edited([&](Node& node, ElementGraph& into) {
    if (node.kind == Kind::Member)
      node.id = *states.numberOf(into, node);
  });
  extents = join.extents();
  extents.back() = count;
  join.addAxes(extents);
  join.graph = {};
  Size part = axis(join.rank() - 1);
  std::vector<int> members =
      states.fold(join.graph, join.fold->combiners, states.load(join, join.graph, part, IndexMap::axes(join.rank())));
  join.transplant(source, kept, {}, members);
  join.graph = join.graph.pruned();
  join.normaliseFold({join.rank() - 1});
  return {{"_parts", parts}, {"_total", join}};
}

} // namespace weft::codegen

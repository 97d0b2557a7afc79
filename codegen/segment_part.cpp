#include "codegen/segment_part.h"

namespace weft::codegen {

using Kind = Node::Kind;

Part::Part(RowWalker& walker)
    : w_(walker), k_(w_.k), team_(w_.team), schedule_(w_.schedule), segments_(*w_.space.fold->segments),
      ends_(w_.graph[w_.graph.find(Kind::Segment)[0]].operands) {
  for (int effect : w_.graph.find(&Node::hasEffect))
    if (const Node& node = w_.graph[effect]; node.kind == Kind::Store && segments_.partials.contains(node.id))
      partials_.push_back(effect);
    else if (node.kind != Kind::Segment && !movesAlong(w_.space, effect, w_.space.rank() - 1))
      (node.kind == Kind::Fault && !waitsForFold(w_.graph, effect) ? checks_ : epilogue_).push_back(effect);
}

void Part::ifPresent(llvm::function_ref<void()> body) {
  Size number = team_.rows[0][0];
  std::erase_if(team_.rowMask, [](const Size& condition) { return condition.uses(toString(IndexMap::axis(0))); });
  k_.when(w_.indices.holds({w_.space.extents()[0] - 1 - number, segments_.count - 1}), [&] {
    find(number);
    body();
  });
}

void Part::find(const Size& number) {
  Indices& indices = w_.indices;
  Val count = indices(segments_.count), entries = indices(w_.space.extents().back());
  Vals cuts{indices(number * segments_.partItems), indices((number + 1) * segments_.partItems)};
  if (segments_.joins) {
    std::tie(first, last, begin, end) = std::tuple(cuts[0], minimum(cuts[1], count) - 1, indices(0), entries);
    return;
  }
  cuts[1] = minimum(cuts[1], count + entries);
  Vals found = w_.space.extents()[0] == 1 ? Vals{indices(0), count} : segmentsAt(cuts);
  // Even with bad offsets, every segment is then some part's, which reports them.
  first = select(cuts[0] > 0, found[0], 0);
  last = select(cuts[1] < count + entries, found[1], count);
  end = minimum(maximum(cuts[1] - last, 0), entries);
  begin = minimum(maximum(cuts[0] - first, 0), end);
}

Indices Part::at(Val segment) const {
  Indices indices = w_.indices;
  indices.bind(toString(Segments::current()), minimum(segment, indices(segments_.count - 1)),
               Facts::Range{0, segments_.count - 1});
  return indices;
}

Vals Part::offsetsOf(const Indices& indices) const {
  TileValues tile(w_.graph, {{w_.rowTile().positions[0]}}, indices, w_.memory);
  tile.compute(ends_);
  return {tile.at(ends_[0], 0).re.to(indices.dtype()), tile.at(ends_[1], 0).re.to(indices.dtype())};
}

/// How many segments end before each of these items. Lanes that can vote each look at another one.
Vals Part::segmentsAt(const Vals& items) {
  bool votes = member() != 0 && !w_.indices.isVector(member());
  int ways = votes ? schedule_.lanes * schedule_.width : 1;
  Val own = w_.indices(votes ? member() : 0), zero = w_.indices(0), count = w_.indices(segments_.count);
  // Each search has a start and a number of segments left.
  Vals ranges = k_.repeatWhile(
      {zero, count, zero, count}, [](const Vals& now) { return (now[1] | now[3]) > 0; },
      [&](const Vals& now) {
        Vals next;
        for (auto [i, item] : llvm::enumerate(items)) {
          Val low = now[2 * i], left = now[2 * i + 1], stride = left / (ways + 1) + 1, step = (own + 1) * stride - 1;
          Val before = (step < left) & (offsetsOf(at(low + step))[1] < item - low - step);
          Val passed = (votes ? countBits(team_.vote(before).all) : before).to(item.dtype()) * stride;
          llvm::append_values(next, low + passed, minimum(left - passed, stride - 1));
        }
        return next;
      });
  return {ranges[0], ranges[2]};
}

std::pair<Val, Val> Part::take(Val segment) {
  Indices indices = at(segment);
  Vals offsets = offsetsOf(indices);
  run(indices, {}, checks_);
  Val exists = (segment <= last) & (segment < indices(segments_.count));
  Val from = select(exists, minimum(maximum(offsets[0], begin), end), end);
  return {from, minimum(maximum(offsets[1], from), end)};
}

void Part::prefetchOffsets() {
  constexpr int sector = 8;
  Indices indices = at(minimum(first + w_.indices(member() * sector), last));
  TileValues(w_.graph, {{w_.rowTile().positions[0]}}, indices, w_.memory).prefetch({ends_[0]});
}

void Part::finish(Val segment, const States& states, Val condition) {
  Indices indices = at(segment);
  if (segments_.joins)
    return k_.when(condition, [&] { run(indices, states, epilogue_); });
  const Size& number = team_.rows[0][0];
  Val isFirst = equal(segment, first) & (indices(number) > 0), isLast = equal(segment, last);
  k_.when(condition & (segment < last) & ~isFirst, [&] { run(indices, states, epilogue_); });
  if (partials_.empty())
    return;
  indices.bind(toString(Segments::slot()), indices(number * 2) + isLast.to(indices.dtype()),
               Facts::Range{0, w_.space.extents()[0] * 2 - 1});
  k_.when(condition & (isFirst | isLast), [&] { run(indices, states, partials_); });
}

/// The first of the lanes that share the segment does it.
void Part::run(const Indices& indices, const States& states, const std::vector<int>& effects) {
  Size lane = team_.lane;
  if (w_.indices.isVector(lane))
    team_.lane = 0;
  else if (schedule_.lanes > schedule_.shortLanes)
    team_.lane = mod(lane, schedule_.shortLanes);
  TileValues tile(w_.graph, w_.rowTile(), indices, w_.memory);
  team_.lane = lane;
  for (const auto& [fold, state] : states)
    w_.supply(tile, fold, [&](std::size_t) { return state; });
  tile.compute(effects);
}

Vals flatten(const Part::States& states) {
  Vals values;
  for (const auto& [fold, state] : states)
    llvm::append_range(values, state);
  return values;
}

Part::States unflatten(llvm::ArrayRef<Val> values, Part::States like) {
  for (auto& [fold, state] : like)
    for (Val& value : state)
      value = values.consume_front();
  return like;
}

} // namespace weft::codegen

#include "codegen/fold_schedule.h"

#include <algorithm>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

/// Whether something that `root` needs, short of the folds, passes the test.
bool reaches(const ElementGraph& graph, int root, const std::function<bool(const Node&)>& test) {
  std::vector<bool> needed = graph.needs({&root, 1}, false);
  return std::ranges::any_of(graph.find(test), [&](int number) { return needed[number]; });
}

} // namespace

bool waitsForFold(const ElementGraph& graph, int node) {
  return reaches(graph, node, [](const Node& other) { return other.kind == Kind::Member; });
}

bool movesAlong(const Space& space, int node, int axis) {
  Size along = IndexMap::axis(axis);
  return reaches(space.graph, node, [&, name = toString(along)](const Node& other) {
    // A store that is made only from the start of a row is made once for it.
    auto moves = [&](const Size& condition) { return condition.uses(name) && (other.kind != Kind::Store || condition != -along); };
    return other.index.uses(name) || std::ranges::any_of(other.provided, moves);
  });
}

std::optional<int> sideBySideAxis(const Space& space) {
  int inner = space.rank() - 1;
  if (space.fold->bins != 0)
    return std::nullopt;
  if (std::vector<int> limits = space.graph.find(Kind::Limit); !limits.empty()) {
    bool shared = space.extents()[inner - 1] != 1 && std::ranges::none_of(limits, [&](int limit) { return movesAlong(space, limit, inner - 1); });
    return shared ? std::optional(inner - 1) : std::nullopt;
  }
  std::vector<int> votes(space.rank());
  for (const Node& node : space.graph.nodes())
    if (node.touchesMemory() && node.index.uses(toString(IndexMap::axis(inner))))
      for (int axis = 0; axis <= inner; ++axis)
        if (std::optional<Size> slope = space.slope(node.index, axis); slope == Size(1) || slope == Size(-1))
          votes[axis] += bytesOf(node.dtype);
  auto best = std::ranges::max_element(votes);
  return *best > votes[inner] ? std::optional(static_cast<int>(best - votes.begin())) : std::nullopt;
}

std::map<int, int> sweepsOf(const Space& space, bool merged) {
  const ElementGraph& graph = space.graph;
  std::map<int, int> sweeps;
  for (int fold : graph.find(Kind::Fold)) {
    std::vector<bool> needed = graph.needs({&fold, 1}, false);
    int sweep = 0;
    for (int member : graph.find(Kind::Member))
      if (int earlier = graph[member].operands[0]; needed[member])
        sweep =
            std::max(sweep, sweeps.at(earlier) +
                                (merged && space.fold->combiners[graph[fold].id].follows == graph[earlier].id ? 0 : 1));
    sweeps[fold] = sweep;
  }
  return sweeps;
}

bool hasEpilogueSweep(const Space& space) {
  return std::ranges::any_of(space.graph.find(&Node::hasEffect), [&](int effect) {
    return movesAlong(space, effect, space.rank() - 1) && (space.graph[effect].kind == Kind::Store || waitsForFold(space.graph, effect));
  });
}

bool canSplit(const Space& space) {
  return space.is(Folding::Kind::Reduce) && !space.fold->remaining && !space.fold->typical && !hasEpilogueSweep(space) &&
         std::ranges::all_of(sweepsOf(space, false), [](const auto& entry) { return entry.second == 0; });
}

std::pair<Space, Space> splitFold(const Space& space, const FoldSchedule& schedule,
                                  const std::function<int(const Size&)>& addScratch) {
  int inner = space.rank() - 1;
  Size length = space.extents()[inner], parts = ceilDiv(length, *schedule.partLength);
  Shape kept(space.extents().begin(), space.extents().end() - 1);
  // The states lie as the input did, rows side by side or not, so the second kernel is scheduled like the first.
  auto addressOf = [&](const Shape& row, const Size& part) {
    return schedule.sideAxis ? part * product(kept) + linearise(row, kept) : linearise(row, kept) * parts + part;
  };

  Space first = space, second = space;
  Shape row = IndexMap::axes(inner + 1);
  row.erase(row.begin());
  first.cutIntoParts(*schedule.partLength, 0);
  Size count = space.inProgramSymbols(space.most(product(kept) * parts));

  // An index is checked by the first kernel unless it waits for the reduction. A dropped effect becomes a constant.
  std::map<std::pair<int, int>, int> scratch;
  first.graph = first.graph.edited([&](Node& node, ElementGraph& into) {
    if (node.kind == Kind::Store || (node.kind == Kind::Fault && waitsForFold(into, node.operands[0])))
      node = {.kind = Kind::Constant};
  });
  for (int fold : first.graph.find(Kind::Fold))
    for (int member = 0; member < std::ssize(first.graph[fold].operands); ++member) {
      DType dtype = first.graph[first.graph[fold].operands[member]].dtype;
      int id = scratch[{first.graph[fold].id, member}] =
          addScratch(count * bytesOf(dtype));
      second.buffers[id] = {dtype, {count}, {1}, true};
      (first.buffers[id] = second.buffers[id]).written = true;
      int value = first.graph.add({.kind = Kind::Member, .dtype = dtype, .operands = {fold}, .id = member});
      first.graph.add({.kind = Kind::Store,
                       .dtype = dtype,
                       .operands = {value},
                       .id = id,
                       .index = addressOf(row, IndexMap::axis(0)),
                       .provided = {-IndexMap::axis(inner + 1)}});
    }
  first.graph = first.graph.pruned();

  second.graph = second.graph
                     .edited([&](Node& node, ElementGraph& into) {
                       if (node.kind == Kind::Fault && !waitsForFold(into, node.operands[0]))
                         node = {.kind = Kind::Constant};
                       for (int member = 0; node.kind == Kind::Fold && member < std::ssize(node.operands); ++member)
                         node.operands[member] =
                             into.add({.kind = Kind::Load,
                                       .dtype = into[node.operands[member]].dtype,
                                       .id = scratch.at({node.id, member}),
                                       .index = addressOf(IndexMap::axes(inner), IndexMap::axis(inner))});
                     })
                     .pruned();
  kept.push_back(parts);
  second.addAxes(kept);
  return {first, second};
}

} // namespace weft::codegen

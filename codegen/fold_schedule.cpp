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

std::optional<int> columnAxis(const Space& space) {
  std::vector<bool> ofEntry = space.graph.moving(IndexMap::axis(space.rank() - 1), Kind::Fold);
  const Size& segment = space.graph[space.graph.find(Kind::Segment)[0]].index;
  for (int axis = space.rank() - 2; axis >= 0; --axis)
    for (int load : space.graph.find(Kind::Load))
      if (ofEntry[load] && segment != IndexMap::axis(axis) && space.slope(space.graph[load].index, axis) == Size(1))
        return axis;
  // With no such load, the lanes are still needed to share a nested fold.
  int last = space.rank() - 2;
  return !space.graph.find(Kind::Nested).empty() && space.extents()[last] != 1 && segment != IndexMap::axis(last)
             ? std::optional(last)
             : std::nullopt;
}

} // namespace

bool waitsForFold(const ElementGraph& graph, int node) {
  return reaches(graph, node, [](const Node& other) { return other.kind == Kind::Member; });
}

bool movesAlong(const Space& space, int node, int axis) {
  Size along = IndexMap::axis(axis);
  return reaches(space.graph, node, [&, name = toString(along)](const Node& other) {
    // A store that is made only from the start of a row is made once for it.
    auto moves = [&](const Size& condition) {
      return condition.uses(name) && (other.kind != Kind::Store || condition != -along);
    };
    return other.index.uses(name) || std::ranges::any_of(other.provided, moves);
  });
}

std::optional<int> sideBySideAxis(Space& space) {
  int inner = space.rank() - 1;
  if (space.fold->bins != 0)
    return std::nullopt;
  if (space.fold->segments)
    return columnAxis(space);
  auto bytesAlong = [&](int axis, const std::vector<bool>& counts) {
    int bytes = 0;
    for (int number : space.graph.find(&Node::touchesMemory)) {
      const Node& node = space.graph[number];
      std::optional<Size> slope = space.slope(node.index, axis);
      if (counts[number] && node.index.uses(toString(IndexMap::axis(inner))) && (slope == Size(1) || slope == Size(-1)))
        bytes += bytesOf(node.dtype);
    }
    return bytes;
  };
  std::vector<bool> all(space.graph.nodes().size(), true);
  std::vector<int> votes;
  for (int axis = 0; axis <= inner; ++axis)
    votes.push_back(bytesAlong(axis, all));
  int best = static_cast<int>(std::max_element(votes.begin(), votes.end() - 1) - votes.begin());
  if (votes[best] > votes[inner])
    return best;
  // What is the same for many rows is loaded once for all that lie side by side.
  constexpr int manyRows = 32;
  bool winsAlone = best != inner && votes[best] > bytesAlong(inner, space.graph.moving(IndexMap::axis(best)));
  return winsAlone && space.reaches(space.extents()[best], manyRows) ? std::optional(best) : std::nullopt;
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
    return movesAlong(space, effect, space.rank() - 1) &&
           (space.graph[effect].kind == Kind::Store || waitsForFold(space.graph, effect));
  });
}

std::vector<int> entryNodes(const Space& space) {
  std::vector<int> nodes = space.graph.find(Kind::Fold);
  std::ranges::copy_if(space.graph.find(&Node::hasEffect), std::back_inserter(nodes),
                       [&](int effect) { return movesAlong(space, effect, space.rank() - 1); });
  return nodes;
}

bool entriesStandAlone(const Space& space) {
  // The segment is an axis until the space is split into parts. Its node's index is just 0 if there is only one.
  auto usesSegment = [name = toString(space.graph[space.graph.find(Kind::Segment)[0]].index)](const Size& size) {
    return size.uses(name) || size.uses(toString(Segments::current()));
  };
  return std::ranges::none_of(entryNodes(space), [&](int root) {
    return reaches(space.graph, root, [&](const Node& node) {
      return node.kind == Kind::Member || node.kind == Kind::Nested || usesSegment(node.index) ||
             std::ranges::any_of(node.provided, usesSegment);
    });
  });
}

std::vector<int> heldLoads(const ElementGraph& graph) {
  std::vector<bool> before = graph.needs(graph.find(Kind::Fold), false),
                    after = graph.needs(graph.find(&Node::hasEffect), false);
  std::vector<int> loads = graph.find(Kind::Load);
  std::erase_if(loads, [&](int load) { return !before[load] || !after[load]; });
  return loads;
}

bool coversNested(Space& space, const FoldSchedule& schedule) {
  std::vector<int> nested = space.graph.find(Kind::Nested);
  return !nested.empty() && !space.reaches(Size(space.graph[nested[0]].index), schedule.width * schedule.depth + 1);
}

int tableSlots(Space& space) {
  // Lanes wait for the longest probe, so a table that is small anyway gets more room.
  constexpr int roomyBytes = 4 << 10;
  int slots = 128;
  while (space.reaches(space.fold->mostKeys, slots / (slots * slotBytes(space) < roomyBytes ? 8 : 4) * 3 + 1))
    slots *= 2;
  return slots;
}

int slotBytes(const Space& space) {
  const ElementGraph& graph = space.graph;
  const std::vector<int>& operands = graph[graph.find(Kind::Fold)[0]].operands;
  // To list the keys takes a place for each in the list, and values take a flag.
  int bytes = (graph[graph.find(Kind::Segment)[0]].operands.size() > 2 ? 4 : 0) + (operands.size() > 1 ? 1 : 0);
  for (int operand : operands)
    bytes += bytesOf(graph[operand].dtype);
  return bytes;
}

bool sweepsOnce(const Space& space, bool merged) {
  return !hasEpilogueSweep(space) &&
         std::ranges::all_of(sweepsOf(space, merged), [](const auto& entry) { return entry.second == 0; });
}

bool canSplit(const Space& space) {
  return space.is(Folding::Kind::Reduce) && !space.fold->remaining && !space.fold->segments;
}

bool needsSplit(Space& space, bool sideBySide) {
  constexpr int longRow = 32768, manyRows = 128, longColumn = 1024, manyColumns = 65536;
  return canSplit(space) && space.reaches(space.extents().back(), (sideBySide ? longColumn : longRow) + 1) &&
         !space.reaches(product(std::span(space.extents()).first(space.rank() - 1)),
                        sideBySide ? manyColumns : manyRows);
}

} // namespace weft::codegen

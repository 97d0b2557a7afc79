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
    auto moves = [&](const Size& condition) {
      return condition.uses(name) && (other.kind != Kind::Store || condition != -along);
    };
    return other.index.uses(name) || std::ranges::any_of(other.provided, moves);
  });
}

std::optional<int> sideBySideAxis(const Space& space) {
  int inner = space.rank() - 1;
  if (space.fold->bins != 0)
    return std::nullopt;
  if (std::vector<int> limits = space.graph.find(Kind::Limit); !limits.empty()) {
    bool shared = space.extents()[inner - 1] != 1 &&
                  std::ranges::none_of(limits, [&](int limit) { return movesAlong(space, limit, inner - 1); });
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
    return movesAlong(space, effect, space.rank() - 1) &&
           (space.graph[effect].kind == Kind::Store || waitsForFold(space.graph, effect));
  });
}

std::vector<int> heldLoads(const ElementGraph& graph) {
  std::vector<bool> before = graph.needs(graph.find(Kind::Fold), false),
                    after = graph.needs(graph.find(&Node::hasEffect), false);
  std::vector<int> loads = graph.find(Kind::Load);
  std::erase_if(loads, [&](int load) { return !before[load] || !after[load]; });
  return loads;
}

bool sweepsOnce(const Space& space, bool merged) {
  return !hasEpilogueSweep(space) &&
         std::ranges::all_of(sweepsOf(space, merged), [](const auto& entry) { return entry.second == 0; });
}

bool canSplit(const Space& space) {
  return space.is(Folding::Kind::Reduce) && !space.fold->remaining && !space.fold->typical;
}

bool needsSplit(Space& space, bool sideBySide) {
  constexpr int longRow = 32768, manyRows = 128, longColumn = 1024, manyColumns = 65536;
  return canSplit(space) && space.reaches(space.extents().back(), (sideBySide ? longColumn : longRow) + 1) &&
         !space.reaches(product(std::span(space.extents()).first(space.rank() - 1)),
                        sideBySide ? manyColumns : manyRows);
}

} // namespace weft::codegen

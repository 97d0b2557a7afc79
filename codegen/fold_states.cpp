#include "codegen/fold_states.h"

#include "codegen/merge_reductions.h"

#include <algorithm>

namespace weft::codegen {

using Kind = Node::Kind;
using Nodes = FoldStates::Nodes;

FoldStates::FoldStates(const Space& space, const Nodes& folds, const Size& slots, const AddScratch& addScratch) {
  const ElementGraph& graph = space.graph;
  for (int fold : folds) {
    Shape extents(space.extents().begin(), space.extents().end() - 1);
    for (int axis = 0; axis < std::ssize(extents); ++axis)
      if (axis == 0 || !graph.moving(IndexMap::axis(axis))[fold])
        extents[axis] = 1;
    Size count = space.inProgramSymbols(space.most(slots * product(extents)));
    for (int member = 0; int operand : graph[fold].operands)
      members_.push_back({graph[fold].id, member++, addScratch(count * bytesOf(graph[operand].dtype)),
                          BufferInfo{graph[operand].dtype, {count}, {1}, true}, extents});
  }
}

Nodes FoldStates::load(Space& space, ElementGraph& graph, const Size& slot, const Shape& position) const {
  Nodes nodes;
  for (const Member& member : members_) {
    space.buffers.try_emplace(member.id, member.buffer);
    nodes.push_back(graph.add(
        {.kind = Kind::Load, .dtype = member.buffer.dtype, .id = member.id, .index = placeOf(member, slot, position)}));
  }
  return nodes;
}

std::set<int> FoldStates::store(Space& space, const Size& slot, Shape provided) const {
  Nodes values;
  for (const Member& member : members_)
    values.push_back(resultOf(space.graph, member));
  provided.push_back(-IndexMap::axis(space.rank() - 1));
  return store(space, slot, values, provided);
}

std::set<int> FoldStates::store(Space& space, const Size& slot, const Nodes& values, const Shape& provided) const {
  std::set<int> ids;
  for (auto value = values.begin(); const Member& member : members_) {
    (space.buffers[member.id] = member.buffer).written = true;
    Shape once = provided;
    for (int axis = 1; axis < std::ssize(member.extents); ++axis)
      if (member.extents[axis] != space.extents()[axis] && member.extents[axis] == 1)
        once.push_back(-IndexMap::axis(axis));
    space.graph.add({.kind = Kind::Store,
                     .dtype = member.buffer.dtype,
                     .operands = {*value++},
                     .id = member.id,
                     .index = placeOf(member, slot, IndexMap::axes(space.rank())),
                     .provided = once});
    ids.insert(member.id);
  }
  return ids;
}

std::optional<int> FoldStates::numberOf(const ElementGraph& graph, const Node& node) const {
  auto found = std::ranges::find_if(members_, [&](const Member& member) {
    return node.kind == Kind::Member && member.combiner == graph[node.operands[0]].id && member.number == node.id;
  });
  return found == members_.end() ? std::nullopt : std::optional<int>(found - members_.begin());
}

Nodes FoldStates::fold(ElementGraph& graph, const std::vector<Combiner>& combiners, const Nodes& states) const {
  Nodes results;
  while (results.size() < members_.size()) {
    int id = members_[results.size()].combiner;
    std::size_t first = results.size(), count = combiners[id].identity.size();
    Nodes terms(states.begin() + first, states.begin() + first + count);
    if (std::optional<std::size_t> maximum = leaderOf(combiners[id]))
      terms[0] = rescaled(graph, terms[0], states[*maximum], results[*maximum]);
    graph.add({.kind = Kind::Fold, .operands = terms, .id = id});
    for (const Member& member : std::span(members_).subspan(first, count))
      results.push_back(resultOf(graph, member));
  }
  return results;
}

Nodes FoldStates::combine(ElementGraph& graph, const std::vector<Combiner>& combiners, Nodes earlier,
                          Nodes later) const {
  Nodes both;
  while (both.size() < members_.size()) {
    const Combiner& combiner = combiners[members_[both.size()].combiner];
    std::optional<std::size_t> maximum = leaderOf(combiner);
    Nodes arguments;
    for (std::size_t k = both.size(); k < both.size() + combiner.identity.size(); ++k)
      for (const Nodes* side : {&earlier, &later})
        arguments.push_back(maximum ? rescaled(graph, (*side)[k], (*side)[*maximum], both[*maximum]) : (*side)[k]);
    std::ranges::copy(graph.call(combiner.graph, arguments), std::back_inserter(both));
  }
  return both;
}

int FoldStates::resultOf(ElementGraph& graph, const Member& member) {
  int fold = graph.find([&](const Node& node) { return node.kind == Kind::Fold && node.id == member.combiner; })[0];
  return graph.add({.kind = Kind::Member, .dtype = member.buffer.dtype, .operands = {fold}, .id = member.number});
}

std::optional<std::size_t> FoldStates::leaderOf(const Combiner& combiner) const {
  auto found = std::ranges::find(members_, combiner.follows, &Member::combiner);
  return found == members_.end() ? std::nullopt : std::optional(found - members_.begin());
}

Size FoldStates::placeOf(const Member& member, Size place, const Shape& position) {
  for (std::size_t axis = 0; axis < member.extents.size(); ++axis)
    if (member.extents[axis] != 1)
      place = place * member.extents[axis] + position[axis];
  return place;
}

} // namespace weft::codegen

#include "codegen/split_segments.h"

#include "codegen/merge_reductions.h"

#include <algorithm>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using Nodes = std::vector<int>;
using enum ScalarOp;

/// Scratch with a row of states for each of some slots. It leaves out the axes along which a state does not differ.
class States {
public:
  /// The space's outermost axis is one of those left out.
  States(const Space& space, const Nodes& folds, const Size& slots, const AddScratch& addScratch) {
    const ElementGraph& graph = space.graph;
    for (int fold : folds) {
      Shape extents(space.extents().begin(), space.extents().end() - 1);
      for (int axis = 0; axis < std::ssize(extents); ++axis)
        if (axis == 0 || !graph.moving(IndexMap::axis(axis))[fold])
          extents[axis] = 1;
      Size count = space.inProgramSymbols(space.most(slots * product(extents)));
      for (int member = 0; int operand : graph[fold].operands)
        members_.push_back({graph[fold].id,
                            member++,
                            addScratch(count * bytesOf(graph[operand].dtype)),
                            {graph[operand].dtype, {count}, {1}, true},
                            extents});
    }
  }

  /// `position` has a coordinate for each axis of the first space.
  Nodes load(Space& space, ElementGraph& graph, const Size& slot, const Shape& position,
             const Shape& provided = {}) const {
    Nodes nodes;
    for (const Member& member : members_) {
      space.buffers[member.id] = member.buffer;
      nodes.push_back(graph.add({.kind = Kind::Load,
                                 .dtype = member.buffer.dtype,
                                 .id = member.id,
                                 .index = placeOf(member, slot, position),
                                 .provided = provided}));
    }
    return nodes;
  }

  /// Returns the buffers.
  std::set<int> store(Space& space, const Size& slot) const {
    ElementGraph& graph = space.graph;
    std::set<int> ids;
    for (const Member& member : members_) {
      (space.buffers[member.id] = member.buffer).written = true;
      int fold = graph.find([&](const Node& node) { return node.kind == Kind::Fold && node.id == member.combiner; })[0];
      int value =
          graph.add({.kind = Kind::Member, .dtype = member.buffer.dtype, .operands = {fold}, .id = member.number});
      Shape once{-IndexMap::axis(space.rank() - 1)};
      for (int axis = 1; axis < std::ssize(member.extents); ++axis)
        if (member.extents[axis] != space.extents()[axis] && member.extents[axis] == 1)
          once.push_back(-IndexMap::axis(axis));
      graph.add({.kind = Kind::Store,
                 .dtype = member.buffer.dtype,
                 .operands = {value},
                 .id = member.id,
                 .index = placeOf(member, slot, IndexMap::axes(space.rank())),
                 .provided = once});
      ids.insert(member.id);
    }
    return ids;
  }

  /// Which of the loads a member node stands for, if any.
  std::optional<int> numberOf(const ElementGraph& graph, const Node& node) const {
    auto found = std::ranges::find_if(members_, [&](const Member& member) {
      return node.kind == Kind::Member && member.combiner == graph[node.operands[0]].id && member.number == node.id;
    });
    return found == members_.end() ? std::nullopt : std::optional<int>(found - members_.begin());
  }

  /// Adds the nodes that combine two such rows of states.
  Nodes combine(ElementGraph& graph, const std::vector<Combiner>& combiners, Nodes earlier, Nodes later) const {
    Nodes both;
    while (both.size() < members_.size()) {
      const Combiner& combiner = combiners[members_[both.size()].combiner];
      auto leader =
          std::ranges::find_if(members_, [&](const Member& member) { return member.combiner == combiner.follows; });
      Nodes arguments;
      for (std::size_t k = both.size(); k < both.size() + combiner.identity.size(); ++k)
        for (const Nodes* side : {&earlier, &later}) {
          std::size_t maximum = leader - members_.begin();
          arguments.push_back(combiner.follows ? rescaled(graph, (*side)[k], (*side)[maximum], both[maximum])
                                               : (*side)[k]);
        }
      std::ranges::copy(graph.call(combiner.graph, arguments), std::back_inserter(both));
    }
    return both;
  }

private:
  struct Member {
    int combiner, number, id;
    BufferInfo buffer;
    Shape extents;
  };

  static Size placeOf(const Member& member, Size place, const Shape& position) {
    for (std::size_t axis = 0; axis < member.extents.size(); ++axis)
      if (member.extents[axis] != 1)
        place = place * member.extents[axis] + position[axis];
    return place;
  }

  std::vector<Member> members_;
};

/// The two kernels of one sweep. Its space has an outermost axis of one element, and the segment as a symbol.
class Cutter {
public:
  Cutter(Space space, const Size& partItems, const Size& parts, const AddScratch& addScratch)
      : space_(std::move(space)), partItems_(partItems), parts_(parts), inner_(space_.rank() - 1) {
    if (parts == 1)
      return;
    partials_.emplace(space_, space_.graph.find(Kind::Fold), parts * 2, addScratch);
    Size count = space_.inProgramSymbols(space_.most(parts));
    lasts_ = addScratch(count * 8);
    space_.buffers[lasts_] = {DType::I64, {count}, {1}, true};
  }

  Space parts() const {
    Space space = space_;
    Segments& segments = *space.fold->segments;
    Shape extents = space.extents(), once;
    extents[0] = parts_;
    space.addAxes(extents);
    segments.partItems = partItems_;
    if (!partials_)
      return space;
    space.addVariable(Segments::slot(), parts_ * 2);
    space.addVariable(Segments::last(), segments.count + 1);
    segments.partials = partials_->store(space, Segments::slot());
    for (int axis = 1; axis <= inner_; ++axis)
      once.push_back(-IndexMap::axis(axis));
    once.push_back(Segments::slot() - parts_);
    space.buffers[lasts_].written = true;
    segments.partials.insert(lasts_);
    space.graph.add({.kind = Kind::Store,
                     .dtype = DType::I64,
                     .operands = {space.graph.index(Segments::last())},
                     .id = lasts_,
                     .index = IndexMap::axis(0),
                     .provided = once});
    return space;
  }

  /// Scans what each part has of its last segment. Where the next part ends that segment, its share is added, and the
  /// epilogue runs.
  Space joins() const {
    Space space = space_;
    ElementGraph& graph = space.graph = {};
    Shape extents = space.extents(), position = IndexMap::axes(inner_);
    extents.back() = max(parts_ - 1, 0);
    space.addAxes(extents);
    Size part = IndexMap::axis(inner_);
    auto lastOf = [&](const Size& number) {
      return graph.add({.kind = Kind::Load, .dtype = DType::I64, .id = lasts_, .index = number});
    };
    Nodes state = partials_->load(space, graph, parts_ + part, position), members;
    state.push_back(graph.apply(NotEqual, {lastOf(max(part - 1, 0)), lastOf(part)}, DType::Bool));
    space.fold = Folding{Folding::Kind::Scan, {restarting(graph, state)}};
    int scan = graph.add({.kind = Kind::Fold, .operands = state});
    for (int k = 0; k + 1 < std::ssize(state); ++k)
      members.push_back(graph.add({.kind = Kind::Member, .dtype = graph[state[k]].dtype, .operands = {scan}, .id = k}));

    Size segment = space.bind(lastOf(part)), ends = space.bind(lastOf(part + 1)) - segment - 1;
    members = partials_->combine(graph, space_.fold->combiners, members,
                                 partials_->load(space, graph, part + 1, position, {ends}));
    Size provided = Size::symbol("(ends)");
    ElementGraph epilogue = epilogueWhere(provided);
    space.transplant(epilogue, epilogue.find(&Node::hasEffect),
                     {{toString(Segments::current()), segment}, {toString(provided), ends}, {toString(part), 0}},
                     members);
    space.graph = graph.rewritten([](const Size& size) { return size; }, space.facts()).pruned();
    return space;
  }

private:
  /// The combiner of all the states, and of a last one that says where a segment starts.
  Combiner restarting(const ElementGraph& from, const Nodes& state) const {
    Combiner combiner;
    ElementGraph& graph = combiner.graph;
    Nodes earlier, later;
    for (int id = 0; int member : state)
      for (Nodes* side : {&earlier, &later})
        side->push_back(graph.add({.kind = Kind::Argument, .dtype = from[member].dtype, .id = id++}));
    Nodes both = partials_->combine(graph, space_.fold->combiners, earlier, later);
    for (std::size_t k = 0; k < both.size(); ++k)
      both[k] = graph.apply(Where, {later.back(), later[k], both[k]}, graph[both[k]].dtype);
    both.push_back(graph.apply(Or, {earlier.back(), later.back()}, DType::Bool));
    for (int id = 0; int value : both)
      graph.add({.kind = Kind::Output, .dtype = graph[value].dtype, .operands = {value}, .id = id++});
    return combiner;
  }

  /// What is done once for a segment, under one more condition, with the members numbered through.
  ElementGraph epilogueWhere(const Size& condition) const {
    return space_.graph.edited([&, number = -1](Node& node, ElementGraph& into) mutable {
      if (++number; node.kind == Kind::Segment || (node.hasEffect() && movesAlong(space_, number, inner_)))
        node = {.kind = Kind::Constant};
      else if (node.touchesMemory() || node.kind == Kind::Search)
        node.provided.push_back(condition);
      else if (node.kind == Kind::Fault)
        node.operands = {
            into.apply(And, {node.operands[0], into.add({.kind = Kind::Holds, .provided = {condition}})}, DType::Bool)};
      else if (node.kind == Kind::Member)
        node.id = *partials_->numberOf(into, node);
    });
  }

  Space space_;
  Size partItems_, parts_;
  int inner_, lasts_ = 0;
  std::optional<States> partials_;
};

/// Takes the segments' axis out of a space, and adds an outermost one for the parts.
Space withSegmentAsSymbol(Space space) {
  Size segment = space.graph[space.graph.find(Kind::Segment)[0]].index;
  Shape extents{1}, position;
  for (int axis = 0; axis < space.rank(); ++axis)
    if (segment == IndexMap::axis(axis)) {
      position.push_back(Segments::current());
    } else {
      position.push_back(IndexMap::axis(static_cast<int>(extents.size())));
      extents.push_back(space.extents()[axis]);
    }
  space.addVariable(Segments::current(), space.fold->segments->count);
  space.reindex(extents, IndexMap::at(position));
  return space;
}

/// A space that only stores the folds of the first sweep, and leaves the given one with loads in their place.
Space takeFirstSweep(Space& rest, const AddScratch& addScratch) {
  Nodes folds;
  for (auto [fold, sweep] : sweepsOf(rest, true))
    if (sweep == 0)
      folds.push_back(fold);
  States totals(rest, folds, rest.fold->segments->count, addScratch);
  Space first = rest;
  first.graph = rest.graph.edited([](Node& node, ElementGraph&) {
    if (node.kind == Kind::Store || node.kind == Kind::Fault)
      node = {.kind = Kind::Constant};
  });
  totals.store(first, Segments::current());
  Shape extents = first.extents(), position = IndexMap::axes(first.rank());
  for (int axis = 1; axis + 1 < first.rank(); ++axis)
    if (std::vector moves = rest.graph.moving(position[axis]);
        std::ranges::none_of(folds, [&](int fold) -> bool { return moves[fold]; }))
      std::tie(extents[axis], position[axis]) = std::pair(1, 0);
  first.reindex(extents, IndexMap::at(position));
  first.graph = first.graph.pruned();

  rest.graph = rest.graph
                   .edited([&](Node& node, ElementGraph& into) {
                     if (std::optional<int> number = totals.numberOf(into, node))
                       node = into[totals.load(rest, into, Segments::current(), IndexMap::axes(rest.rank()))[*number]];
                   })
                   .pruned();
  for (Combiner& combiner : rest.fold->combiners)
    if (std::ranges::any_of(first.graph.find(Kind::Fold),
                            [&](int fold) { return first.graph[fold].id == combiner.follows; }))
      combiner.follows.reset();
  return first;
}

} // namespace

std::vector<Pass> splitSegments(const Space& space, const FoldSchedule& schedule, const AddScratch& addScratch) {
  // A small job gets smaller parts, so that there are enough to go round.
  constexpr int manyParts = 16384, fewItems = 256, mostShrinking = 4;
  Space rest = withSegmentAsSymbol(space);
  const Size& count = rest.fold->segments->count;
  Size items = count + rest.extents().back(), partItems = fewItems, parts = 1;
  if (rest.reaches(items, fewItems + 1) || rest.usesCount(items)) {
    partItems =
        min(max(floorDiv(rest.most(items), manyParts), *schedule.partLength / mostShrinking), *schedule.partLength);
    parts = ceilDiv(items, partItems);
  }

  std::vector<Pass> passes;
  auto add = [&](Space sweep, const std::string& name) {
    Cutter cutter(std::move(sweep), partItems, parts, addScratch);
    passes.push_back({name, cutter.parts()});
    if (parts != 1)
      passes.push_back({name + "_join", cutter.joins()});
  };
  for (int sweep = 0; !sweepsOnce(rest, true); ++sweep)
    add(takeFirstSweep(rest, addScratch), "_sweep" + std::to_string(sweep));
  add(rest, "");
  return passes;
}

} // namespace weft::codegen

#include "codegen/split_segments.h"

#include "codegen/merge_reductions.h"

#include <algorithm>
#include <utility>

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

  /// Stores what the space's folds give. Returns the buffers.
  std::set<int> store(Space& space, const Size& slot, const Shape& provided = {}) const {
    ElementGraph& graph = space.graph;
    std::set<int> ids;
    for (const Member& member : members_) {
      (space.buffers[member.id] = member.buffer).written = true;
      int value = resultOf(graph, member);
      Shape once = provided;
      once.push_back(-IndexMap::axis(space.rank() - 1));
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

  /// Adds the folds of a row of states that moves along the innermost axis, and returns what they give.
  Nodes fold(ElementGraph& graph, const std::vector<Combiner>& combiners, const Nodes& states) const {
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

  /// Adds the nodes that combine two such rows of states.
  Nodes combine(ElementGraph& graph, const std::vector<Combiner>& combiners, Nodes earlier, Nodes later) const {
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

private:
  struct Member {
    int combiner, number, id;
    BufferInfo buffer;
    Shape extents;
  };

  static int resultOf(ElementGraph& graph, const Member& member) {
    int fold = graph.find([&](const Node& node) { return node.kind == Kind::Fold && node.id == member.combiner; })[0];
    return graph.add({.kind = Kind::Member, .dtype = member.buffer.dtype, .operands = {fold}, .id = member.number});
  }

  /// Which member is the maximum that a combiner follows, if it does.
  std::optional<std::size_t> leaderOf(const Combiner& combiner) const {
    auto found = std::ranges::find(members_, combiner.follows, &Member::combiner);
    return found == members_.end() ? std::nullopt : std::optional(found - members_.begin());
  }

  static Size placeOf(const Member& member, Size place, const Shape& position) {
    for (std::size_t axis = 0; axis < member.extents.size(); ++axis)
      if (member.extents[axis] != 1)
        place = place * member.extents[axis] + position[axis];
    return place;
  }

  std::vector<Member> members_;
};

/// The kernels of one sweep. Its space has an outermost axis of one element, and the segment as a symbol.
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
    once.push_back(Segments::slot() - IndexMap::axis(0) * 2 - 1);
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

  /// A cut segment is the last one of a run of parts, and the first one of the part after those. The first join takes
  /// each run in pieces of `fan` parts, and finishes the segment if one piece is all. Otherwise it leaves each piece's
  /// state in a first slot that the run has no use for, and the second join takes those. The two share their code.
  Space join(bool second, int fan, int lanes) const {
    Space space = space_;
    ElementGraph& graph = space.graph = {};
    Size most = space.inProgramSymbols(space.most(parts_)), part = Segments::current(), along = IndexMap::axis(inner_);
    Size stride = space.parameter("stride", second ? fan : 1), span = space.parameter("span", second ? most : fan),
         isSecond = space.parameter("second", second ? 1 : 0),
         count = max(min(parts_ - 1, space.parameter("joins", second ? most * min(max(most - fan, 0), 1) : most)), 0);
    Shape extents = space.extents(), position = IndexMap::axes(inner_);
    std::tie(extents[0], extents.back()) = std::pair(ceilDiv(count, lanes), parts_);
    space.addAxes(extents);
    space.addVariable(part, count);
    space.nestedAxis.reset();
    Size segments = std::exchange(*space.fold->segments, {count, lanes, {}, true}).count;

    Size last = space.bind(graph.add({.kind = Kind::Load, .dtype = DType::I64, .id = lasts_, .index = part}));
    Size segment = max(min(last, segments - 1), 0);
    Size::Substitution atSegment{{toString(part), segment}};
    Nodes ends = space.transplant(space_.graph, space_.graph[space_.graph.find(Kind::Segment)[0]].operands, atSegment);
    // The limits matter only if the offsets are bad.
    auto partOf = [&](int offset, int shift) {
      return floorDiv(max(space.bind(offset) + segment + shift, 0), partItems_);
    };
    Size start = min(partOf(ends[0], -1), part), end = max(min(partOf(ends[1], 0), parts_ - 1), part);
    int works =
        graph.add({.kind = Kind::Holds, .provided = {-mod(part - start, span), end - start - stride, segments - 1}});
    int zero = graph.constant(std::int64_t{0}), length = graph.index(ceilDiv(min(end - part, span), stride));
    graph.add({.kind = Kind::Segment,
               .operands = {zero, graph.apply(Where, {works, length, zero}, DType::I64)},
               .index = part});

    Size slot = (part + max(along * stride, isSecond)) * 2 + 1 - isSecond;
    const std::vector<Combiner>& combiners = space.fold->combiners;
    Nodes members = partials_->fold(graph, combiners, partials_->load(space, graph, slot, position));
    members = partials_->combine(graph, combiners, members, partials_->load(space, graph, end * 2, position));
    partials_->store(space, max(part, start + 1) * 2, {end - start - span});
    Size finishes = Size::symbol("(finishes)");
    ElementGraph epilogue = epilogueWhere(finishes);
    atSegment.insert({{toString(finishes), span - 1 - end + start}, {toString(along), 0}});
    space.transplant(epilogue, epilogue.find(&Node::hasEffect), atSegment, members);
    space.graph = graph.rewritten([](const Size& size) { return size; }, space.facts()).pruned();
    return space;
  }

private:
  /// What is done with a segment's result, under one more condition, with the members numbered through.
  ElementGraph epilogueWhere(const Size& condition) const {
    return space_.graph.edited([&, number = -1](Node& node, ElementGraph& into) mutable {
      if (++number; node.kind == Kind::Segment || (node.hasEffect() && movesAlong(space_, number, inner_)) ||
                    (node.kind == Kind::Fault && !waitsForFold(space_.graph, number)))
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
  constexpr int manyParts = 16384, fewItems = 248, mostShrinking = 4, partsForLane = 32;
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
    for (int level = 0; level < 2 && parts != 1; ++level)
      passes.push_back({name + "_join" + std::to_string(level),
                        cutter.join(level == 1, partsForLane * schedule.lanes, schedule.lanes)});
  };
  for (int sweep = 0; !sweepsOnce(rest, true); ++sweep)
    add(takeFirstSweep(rest, addScratch), "_sweep" + std::to_string(sweep));
  add(rest, "");
  return passes;
}

} // namespace weft::codegen

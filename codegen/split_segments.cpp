#include "codegen/split_segments.h"

#include "codegen/fold_states.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using Nodes = std::vector<int>;
using enum ScalarOp;

/// Integer arithmetic in a graph.
struct Words {
  ElementGraph& graph;
  DType dtype;
  int operator()(const Size& size) const { return graph.apply(Cast, {graph.index(size)}, dtype); }
  int operator()(ScalarOp op, int a, int b) const { return graph.apply(op, {a, b}, dtype); }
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
    word_ =
        space_.reaches(space_.fold->segments->count + space_.extents().back(), INT32_MAX / 2) ? DType::I64 : DType::I32;
    runs_ = addScratch(count * runWords * bytesOf(word_));
    space_.buffers[runs_] = {word_, {count * runWords}, {1}, true};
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
    segments.partials = partials_->store(space, Segments::slot());
    for (int axis = 1; axis <= inner_; ++axis)
      once.push_back(-IndexMap::axis(axis));
    once.push_back(Segments::slot() - IndexMap::axis(0) * 2 - 1);
    space.buffers[runs_].written = true;
    segments.partials.insert(runs_);

    ElementGraph& graph = space.graph;
    Words words{graph, word_};
    Nodes ends = graph[graph.find(Kind::Segment)[0]].operands;
    auto partOf = [&](int offset, int shift) {
      return words(FloorDivide, words(Add, graph.apply(Cast, {offset}, word_), words(Segments::current() + shift)),
                   words(partItems_));
    };
    // The limits matter only at the very start and end, or if the offsets are bad.
    int own = words(IndexMap::axis(0));
    Nodes run{words(Segments::current()), words(Maximum, words(Minimum, partOf(ends[0], -1), own), words(0)),
              words(Maximum, words(Minimum, partOf(ends[1], 0), words(parts_ - 1)), own), words(0)};
    for (int k = 0; k < runWords; ++k)
      graph.add({Kind::Store, word_, Cast, {run[k]}, runs_, IndexMap::axis(0) * runWords + k, once});
    return space;
  }

  /// A cut segment is the last one of a run of parts, and the first one of the part after those. The first join takes
  /// each run in pieces of `fan` parts, and finishes the segment if one piece is all. Otherwise it leaves each piece's
  /// state in a first slot that the run has no use for, and the second join takes those. The two share their code.
  Space join(bool second, int fan, int lanes) const {
    Space space = space_;
    ElementGraph& graph = space.graph = {};
    // The second join need look only at the parts whose numbers are multiples of `fan`.
    Size stride = space.parameter("stride", second ? fan : 1), span = space.parameter("span", second ? 1 << 30 : fan),
         isSecond = space.parameter("second", second ? 1 : 0), most = space.inProgramSymbols(space.most(parts_));
    Size count = space.parameter("joins", second ? ceilDiv(most, fan) * min(max(most - fan, 0), 1) : max(most - 1, 0));
    Shape extents = space.extents(), position = IndexMap::axes(inner_);
    std::tie(extents[0], extents.back()) = std::pair(ceilDiv(count, lanes), parts_);
    space.addAxes(extents);
    space.addVariable(Segments::current(), count);
    space.nestedAxis.reset();
    Size segments = std::exchange(*space.fold->segments, {count, lanes, {}, true}).count;

    Words words{graph, word_};
    Size part = Segments::current() * stride, along = IndexMap::axis(inner_);
    auto field = [&](int k) {
      return graph.add({.kind = Kind::Load, .dtype = word_, .id = runs_, .index = part * runWords + k});
    };
    int into = words(And, words(Subtract, words(part), field(1)), words(span - 1));
    Size segment = space.bind(field(0)), start = space.bind(field(1)), end = space.bind(field(2)),
         first = space.bind(words(Subtract, words(part), into));
    int works =
        graph.add({.kind = Kind::Holds,
                   .provided = {stride - 1 - space.bind(into), end - start - stride, parts_ - 2 - part, segments - 1}});
    int length = words(ShiftRight, words(min(end - first, span) + stride - 1),
                       words(space.parameter("shift", second ? std::countr_zero<unsigned>(fan) : 0)));
    graph.add({.kind = Kind::Segment,
               .operands = {words(0), graph.apply(Where, {works, length, words(0)}, word_)},
               .index = Segments::current()});

    Size slot = (first + max(along * stride, isSecond)) * 2 + 1 - isSecond;
    const std::vector<Combiner>& combiners = space.fold->combiners;
    Nodes members = partials_->fold(graph, combiners, partials_->load(space, graph, slot, position));
    members = partials_->combine(graph, combiners, members, partials_->load(space, graph, end * 2, position));
    partials_->store(space, max(part, start + 1) * 2, {end - start - span});
    Size finishes = Size::symbol("(finishes)");
    ElementGraph epilogue = epilogueWhere(finishes);
    space.transplant(
        epilogue, epilogue.find(&Node::hasEffect),
        {{toString(Segments::current()), segment}, {toString(finishes), span - 1 - end + start}, {toString(along), 0}},
        members);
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
  int inner_;
  /// For each part: its last segment, the part where that segment's run starts, and the one where it ends.
  int runs_ = 0;
  static constexpr int runWords = 4;
  DType word_ = DType::I32;
  std::optional<FoldStates> partials_;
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
  FoldStates totals(rest, folds, rest.fold->segments->count, addScratch);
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

#include "codegen/split_fold.h"

#include "codegen/merge_reductions.h"
#include "ir/evaluate.h"

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

class Splitter {
public:
  Splitter(const Space& space, const FoldSchedule& schedule, const AddScratch& addScratch)
      : space_(space), schedule_(schedule), addScratch_(addScratch), inner_(space.rank() - 1),
        kept_(space.extents().begin(), space.extents().end() - 1),
        parts_(ceilDiv(space.extents().back(), *schedule.partLength)) {
    for (auto [fold, sweep] : sweepsOf(space, true))
      if (sweep == 0)
        firstFolds_.insert(space.graph[fold].id);
      else
        hasLaterFolds_ = true;
  }

  std::vector<Pass> run() {
    std::vector<Pass> passes{{"_parts", parts()}, {"_total", total()}};
    if (hasRest())
      passes.push_back({"_rest", isScan() ? restOfScan() : rest()});
    return passes;
  }

private:
  enum class Stage : std::uint8_t { Parts, Total, Rest };
  /// The buffer of each member of each combiner.
  using States = std::map<std::pair<int, int>, int>;

  bool isScan() const { return space_.is(Folding::Kind::Scan); }
  bool hasRest() const { return isScan() || hasLaterFolds_ || hasEpilogueSweep(space_); }

  /// A copy of the space with only the effects of one stage. The others become constants.
  Space withEffectsOf(Stage stage) const {
    Space copy = space_;
    copy.graph = space_.graph.edited([&, number = -1](Node& node, ElementGraph&) mutable {
      if (++number; !node.hasEffect())
        return;
      Stage own = isScan() || hasLaterFolds_ || movesAlong(space_, number, inner_) ? Stage::Rest : Stage::Total;
      if (!isScan() && node.kind == Kind::Fault && !waitsForFold(space_.graph, number))
        own = Stage::Parts;
      if (own != stage)
        node = {.kind = Kind::Constant};
    });
    return copy;
  }

  /// The states lie as the input did, rows side by side or not, so the second kernel is scheduled like the first.
  Size placeOfPart(const Shape& row, const Size& part) const {
    return schedule_.sideAxis ? part * product(kept_) + linearise(row, kept_) : linearise(row, kept_) * parts_ + part;
  }

  void storeStates(Space& space, States& states, const Size& count, const Size& place, const Shape& provided) {
    Size most = space_.inProgramSymbols(space_.most(count));
    ElementGraph& graph = space.graph;
    for (int fold :
         graph.find([&](const Node& node) { return node.kind == Kind::Fold && firstFolds_.contains(node.id); }))
      for (int member = 0; member < std::ssize(graph[fold].operands); ++member) {
        DType dtype = graph[graph[fold].operands[member]].dtype;
        int id = states[{graph[fold].id, member}] = addScratch_(most * bytesOf(dtype));
        scratch_[id] = {dtype, {most}, {1}, true};
        (space.buffers[id] = scratch_[id]).written = true;
        int value = graph.add({.kind = Kind::Member, .dtype = dtype, .operands = {fold}, .id = member});
        graph.add(
            {.kind = Kind::Store, .dtype = dtype, .operands = {value}, .id = id, .index = place, .provided = provided});
      }
  }

  Node loadState(Space& space, int id, const Size& place) const {
    return {.kind = Kind::Load, .dtype = (space.buffers[id] = scratch_.at(id)).dtype, .id = id, .index = place};
  }

  /// Only a scan's last state is wanted of a part, and a reduction gets there sooner, if the combiner has an identity.
  static bool turnIntoReduction(Space& space) {
    Combiner& combiner = space.fold->combiners[0];
    std::optional<ScalarOp> op = combiner.plainOp();
    DType dtype = space.graph[space.graph[space.graph.find(Kind::Fold)[0]].operands[0]].dtype;
    std::optional<Scalar> identity = op ? identityOf(*op, dtype) : std::nullopt;
    if (!identity)
      return false;
    combiner = Combiner::plain(*op, op == ScalarOp::Add ? Scalar::fromComplex(dtype, {-0.0, -0.0}) : *identity);
    space.fold->kind = Folding::Kind::Reduce;
    return true;
  }

  Space parts() {
    Space space = withEffectsOf(Stage::Parts);
    space.cutIntoParts(*schedule_.partLength, 0);
    Shape row = IndexMap::axes(inner_ + 1);
    row.erase(row.begin());
    Size along = IndexMap::axis(inner_ + 1);
    bool isLast = isScan() && !turnIntoReduction(space);
    storeStates(space, ofParts_, product(kept_) * parts_, placeOfPart(row, IndexMap::axis(0)),
                {isLast ? along + 1 - *schedule_.partLength : -along});
    space.graph = space.graph.pruned();
    return space;
  }

  Space total() {
    Space space = withEffectsOf(Stage::Total);
    Shape row = IndexMap::axes(inner_), extents = kept_;
    space.graph = space.graph.edited([&](Node& node, ElementGraph& into) {
      if (node.kind != Kind::Fold || !firstFolds_.contains(node.id))
        return;
      for (int member = 0; member < std::ssize(node.operands); ++member)
        node.operands[member] =
            into.add(loadState(space, ofParts_.at({node.id, member}), placeOfPart(row, IndexMap::axis(inner_))));
      if (std::optional<int> leader = space.fold->combiners[node.id].follows) {
        int fold = into.find([&](const Node& other) { return other.kind == Kind::Fold && other.id == leader; })[0];
        int whole = into.add({.kind = Kind::Member, .dtype = into[node.operands[0]].dtype, .operands = {fold}});
        node.operands[0] = rescaled(into, node.operands[0], into[fold].operands[0], whole);
      }
    });
    Size along = IndexMap::axis(inner_);
    if (isScan())
      storeStates(space, ofRows_, product(kept_) * parts_, placeOfPart(row, along), {});
    else if (hasRest())
      storeStates(space, ofRows_, product(kept_), linearise(row, kept_), {-along});
    space.graph = space.graph.pruned();
    extents.push_back(parts_);
    space.addAxes(extents);
    return space;
  }

  Space rest() const {
    Space space = withEffectsOf(Stage::Rest);
    ElementGraph graph = space.graph.edited([&](Node& node, ElementGraph& into) {
      if (node.kind == Kind::Member && firstFolds_.contains(into[node.operands[0]].id))
        node = loadState(space, ofRows_.at({into[node.operands[0]].id, node.id}),
                         linearise(IndexMap::axes(inner_), kept_));
    });
    space.graph = graph.pruned();
    for (Combiner& combiner : space.fold->combiners)
      if (combiner.follows && firstFolds_.contains(*combiner.follows))
        combiner.follows.reset();
    if (!hasLaterFolds_)
      space.fold.reset();
    return space;
  }

  /// Each part is scanned on its own, and only then joined with what came before, which keeps a sum accurate.
  Space restOfScan() const {
    Space space = space_;
    space.cutIntoParts(*schedule_.partLength, 0);
    Shape row = IndexMap::axes(inner_ + 1);
    row.erase(row.begin());
    Size part = IndexMap::axis(0), place = placeOfPart(row, max(part - 1, 0));
    space.graph = space.graph.edited([&](Node& node, ElementGraph& into) {
      if (node.kind != Kind::Member)
        return;
      Node fold = into[node.operands[0]];
      std::vector<int> arguments;
      for (int member = 0; member < std::ssize(fold.operands); ++member) {
        Node before = loadState(space, ofRows_.at({fold.id, member}), place);
        arguments.push_back(into.add(before));
        arguments.push_back(
            into.add({.kind = Kind::Member, .dtype = before.dtype, .operands = node.operands, .id = member}));
      }
      int joined = into.call(space.fold->combiners[fold.id].graph, arguments)[node.id];
      int isLater = into.add({.kind = Kind::Holds, .provided = {part - 1}});
      node = {.kind = Kind::Apply,
              .dtype = node.dtype,
              .op = ScalarOp::Where,
              .operands = {isLater, joined, arguments[2 * node.id + 1]}};
    });
    space.graph = space.graph.pruned();
    return space;
  }

  const Space& space_;
  const FoldSchedule& schedule_;
  const AddScratch& addScratch_;
  int inner_;
  Shape kept_;
  Size parts_;
  /// By combiner.
  std::set<int> firstFolds_;
  bool hasLaterFolds_ = false;
  States ofParts_, ofRows_;
  std::map<int, BufferInfo> scratch_;
};

} // namespace

std::vector<Pass> splitFold(const Space& space, const FoldSchedule& schedule, const AddScratch& addScratch) {
  return Splitter(space, schedule, addScratch).run();
}

} // namespace weft::codegen

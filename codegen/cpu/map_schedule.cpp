#include "codegen/cpu/map_schedule.h"

#include "ir/fail.h"

#include <algorithm>

namespace weft::codegen::cpu {
namespace {

using Kind = Size::Kind;

constexpr int taskElements = 8192;
constexpr int tileCostLimit = 512;

/// Rewrites sizes to be linear in the lane, collecting the conditions under which that is right.
class Interior {
public:
  Interior(const Space& space, int lanes) : facts_(space.facts()), lanes_(lanes) {
    facts_.addVariable(laneSymbol, Facts::Range{0, lanes - 1});
    Size column = IndexMap::axis(space.rank() - 1);
    shift_[toString(column)] = column + lane_;
  }

  ElementGraph rewrite(const ElementGraph& graph) {
    ElementGraph shifted =
        graph.rewritten([&](const Size& size) { return straighten(size.substitute(shift_)); }, Facts());
    return shifted.edited([&](Node& node, ElementGraph&) {
      std::erase_if(node.provided, [&](const Size& condition) { return assumeIfUsual(condition); });
    });
  }

  Shape provided() const { return tidyConditions(provided_, facts_); }

private:
  /// The constant step from lane to lane, if the size has one that is known before any data is read.
  std::optional<std::int64_t> step(const Size& size) const {
    auto [slope, rest] = size.split(lane_);
    if (!slope.isConstant() || rest.uses(laneSymbol) || ElementGraph::usesBound(rest))
      return std::nullopt;
    return slope.constant();
  }

  Size atLane(const Size& size, int lane) const { return size.substitute({{laneSymbol, lane}}); }

  void assume(const Size& condition) { provided_.push_back(atLane(condition, *step(condition) < 0 ? lanes_ - 1 : 0)); }

  /// A test that fails only in a thin rim, as a padded window's does, is made once for the whole vector. One that
  /// fails over a large part, as a concatenation's does, stays a mask.
  bool assumeIfUsual(const Size& condition) {
    constexpr int rim = 16;
    bool usual = step(condition).value_or(0) != 0 && facts_.nonNegative(condition + rim + lanes_);
    if (usual)
      assume(condition);
    return usual;
  }

  Size straighten(const Size& size) {
    return size.mapAtoms([&](const Size::AtomRef& atom) {
      if (atom->kind == Kind::Symbol || !Size(atom).uses(laneSymbol))
        return Size(atom);
      Size a = straighten(atom->left), b = straighten(atom->right), bent = Size::apply(atom->kind, a, b);
      if (!step(a) || !step(b))
        return bent;
      if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
        bool left = &usualOperand(*atom, facts_) == &atom->left;
        assume((atom->kind == Kind::Max) == left ? a - b : b - a);
        return left ? a : b;
      }
      // With a small constant divisor nearly every vector would wrap.
      if (b.uses(laneSymbol) || !facts_.nonNegative(b) || (b.isConstant() && b.constant() < 2 * lanes_))
        return bent;
      Size rest = mod(atLane(a, 0), b) + lane_ * *step(a);
      assume(rest);
      assume(b - 1 - rest);
      return atom->kind == Kind::Mod ? rest : floorDiv(atLane(a, 0), b);
    });
  }

  Facts facts_;
  int lanes_;
  Size lane_ = Size::symbol(laneSymbol);
  Size::Substitution shift_;
  Shape provided_;
};

} // namespace

MapSchedule scheduleMap(Space& space, int vectorBytes) {
  space.normalise();
  MapSchedule schedule;
  bool onlyNarrowIntegers = std::ranges::all_of(
      space.graph.nodes(), [](const Node& node) { return node.kind != Node::Kind::Index && bytesOf(node.dtype) <= 2; });
  schedule.lanes = vectorBytes / (onlyNarrowIntegers ? 2 : 4);
  // Each step of a search waits for the one before, so at least this many go together.
  constexpr int searchLanes = 16;
  if (space.rank() == 1 && !space.graph.find(Node::Kind::Search).empty())
    schedule.lanes = std::max(schedule.lanes, searchLanes);
  bool shortRows = space.rank() > 1 && !space.reaches(space.extents().back(), schedule.lanes);
  if (shortRows)
    space.flatten();

  int inner = space.rank() - 1;
  bool cheap = space.graph.cost() * 4 <= tileCostLimit;
  const Size& columns = space.extents()[inner];
  schedule.rowAxis = inner - 1;
  schedule.blockColumns = taskElements;
  schedule.description = "stream";
  if (auto axis = space.transposedAxis(); axis && space.reaches(space.extents()[*axis], schedule.lanes)) {
    // Square blocks use all of each cache line on both sides before it is evicted.
    schedule.rowAxis = *axis;
    schedule.rows = cheap ? schedule.lanes : 1;
    schedule.blockRows = 64;
    schedule.blockColumns = 64;
    schedule.description = "transpose";
  } else if (auto rows = space.reuseAxis()) {
    schedule.rowAxis = *rows;
    schedule.rows = cheap ? 4 : 1;
    schedule.description = "stencil";
  }
  if (schedule.rowAxis >= 0 && schedule.blockRows == 1)
    schedule.blockRows = max(floorDiv(taskElements / schedule.rows, max(space.most(columns), 1)), 1) * schedule.rows;

  schedule.blocks = space.extents();
  schedule.blocks[inner] = ceilDiv(columns, schedule.blockColumns);
  if (schedule.rowAxis >= 0)
    schedule.blocks[schedule.rowAxis] = ceilDiv(space.extents()[schedule.rowAxis], schedule.blockRows);

  if (shortRows) {
    Size column = IndexMap::axis(0);
    Size::Substitution shift{{toString(column), column + Size::symbol(laneSymbol)}};
    schedule.interior = space.graph.rewritten([&](const Size& size) { return size.substitute(shift); }, Facts());
  } else {
    Interior interior(space, schedule.lanes);
    schedule.interior = interior.rewrite(space.graph);
    schedule.interiorProvided = interior.provided();
  }
  schedule.wideIndices = space.needsWideIndices(0);
  schedule.description += fmt::format(", {} x {} lanes a step", schedule.rows, schedule.lanes);
  return schedule;
}

} // namespace weft::codegen::cpu

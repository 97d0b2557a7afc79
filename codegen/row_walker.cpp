#include "codegen/row_walker.h"

#include "ir/fail.h"

namespace weft::codegen {
namespace {

using Kind = Node::Kind;

/// Takes the next value of this dtype off a run of real scalars.
Element take(llvm::ArrayRef<Val>& parts, DType dtype) {
  Element element{parts[0], isComplex(dtype) ? parts[1] : Val()};
  parts = parts.drop_front(element.parts());
  return element;
}

void append(State& state, const Element& element) {
  for (int part = 0; part < element.parts(); ++part)
    state.push_back(element.part(part));
}

} // namespace

RowWalker::RowWalker(const FoldSchedule& schedule, Indices indices, TileMemory& memory, Team& team)
    : schedule(schedule), indices(std::move(indices)), memory(memory), team(team), k(this->indices.kernel()),
      space(this->indices.space()), graph(space.graph), along(IndexMap::axis(space.rank() - 1)),
      skew_(schedule.skew.substitute(IndexMap::at(team.rows[0]))),
      length_(space.fold->remaining.value_or(space.extents().back())) {
  for (int limit : graph.find(Kind::Limit))
    readLimit(limit);
}

void RowWalker::readLimit(int limit) {
  Tile tile{{team.rows[0]}, team.rowMask};
  tile.positions[0].emplace_back(0);
  TileValues row(graph, tile, indices, memory);
  std::vector<int> nodes = graph[limit].operands;
  for (int bind : graph.find(Kind::Bind))
    if (!waitsForFold(graph, bind) && !movesAlong(space, bind, space.rank() - 1) &&
        !(schedule.sideAxis && movesAlong(space, bind, *schedule.sideAxis)))
      nodes.push_back(graph[bind].operands[0]);
  row.compute(nodes);
  for (int node : nodes)
    hoisted_[node] = {row.at(node, 0).re[0]};
  Val length = minimum(maximum(hoisted_[nodes[0]].re, 0), indices.exact(length_));
  length_ = indices.bind("length", length.to(indices.dtype()), Facts::Range{0, length_});
}

Size RowWalker::offsetOf(int point) const {
  return ((team.warp * schedule.repeat + point / schedule.vector) * schedule.lanes + team.lane) * schedule.vector +
         point % schedule.vector;
}

Tile RowWalker::tileAt(const Size& start, bool masked) const {
  Tile tile{{}, team.rowMask};
  if (masked)
    llvm::append_values(tile.mask, along, length_ - 1 - along);
  for (int point = 0; point < points(); ++point)
    for (const Shape& row : team.rows)
      tile.positions.emplace_back(row).push_back(start + offsetOf(point));
  return tile;
}

Tile RowWalker::rowTile() const {
  Tile tile = tileAt(0, false);
  tile.mask.push_back(-along);
  tile.positions.resize(team.rows.size());
  return tile;
}

Vals RowWalker::forEachStep(const Vals& initial, Step step) {
  Size length =
      space.fold->remaining ? min(space.extents().back(), length_.substitute(IndexMap::at(team.rows[0]))) : length_;
  auto spread = [&](const Vals& values) {
    return llvm::map_to_vector<4>(values, [&](Val value) { return team.spread(value); });
  };
  // Steps are counted in vectors, so that the algebra knows their starts to be aligned.
  int unit = schedule.vector;
  // A scan leaves its last position to the tail, so that whole steps can drop what is done only there.
  int spare = space.is(Folding::Kind::Scan) && !graph.find(Kind::Bind).empty() ? 1 : 0;
  auto run = [&](Val counter, bool masked, const Vals& carried) {
    Size last = masked || !spare ? space.extents().back() : floorDiv(length - schedule.step() - spare, unit);
    Indices inside = indices;
    Size start = inside.bind(fmt::format("step{}", ++counters_), counter, Facts::Range{0, last}) * unit;
    TileValues tile(graph, tileAt(start - skew_, masked), inside, memory);
    for (const auto& [node, element] : hoisted_)
      tile.set(node, std::vector(tile.size(), element));
    if (schedule.prefetchSteps != 0) {
      tile.compute({graph.find(Kind::Fold)[0]});
      prefetch(start + schedule.prefetchSteps * schedule.step(), 0, inside);
    }
    return spread(step(tile, inside, carried));
  };
  Val stride = indices(floorDiv(schedule.step(), unit)), end = indices(length + skew_),
      reach = indices(schedule.step() + spare);
  auto isWhole = [&](Val counter) { return counter * unit + reach <= end; };
  auto hasStarted = [&](Val counter) {
    bool exchanges = space.fold->typical && llvm::any_of(space.fold->combiners, [](const Combiner& combiner) {
                       return !combiner.commutative;
                     });
    return exchanges ? team.inAnyTeam(counter * unit < end) : counter * unit < end;
  };
  if (schedule.resident || schedule.lookBackLevels) {
    Val counter = indices(team.step) * stride;
    auto only = [&](bool masked) { return [&, masked] { return run(counter, masked, initial); }; };
    return schedule.peelsTail ? k.choose(isWhole(counter), only(false), only(true)) : only(true)();
  }
  Vals state = spread(initial);
  state.push_back(indices(0));
  state = k.repeatWhile(
      state, [&](const Vals& now) { return schedule.peelsTail ? isWhole(now.back()) : hasStarted(now.back()); },
      [&](const Vals& now) {
        Vals next = run(now.back(), !schedule.peelsTail, {now.begin(), now.end() - 1});
        next.push_back(now.back() + stride);
        return next;
      });
  Val counter = state.pop_back_val();
  return schedule.peelsTail ? k.choose(
                                  hasStarted(counter), [&] { return run(counter, true, state); }, [&] { return state; })
                            : state;
}

void RowWalker::forEachBin(const ElementGraph& each) {
  const Size& bins = space.fold->bins;
  k.loop(indices(0), indices(bins), indices(schedule.warps * schedule.lanes), [&](Val first) {
    Indices inside = indices;
    Tile tile{team.rows, {bins - 1 - along}};
    tile.positions[0].push_back(inside.bind("bin", first, Facts::Range{0, bins - 1}) + team.warp * schedule.lanes +
                                team.lane);
    emitTile(each, tile, inside, memory);
  });
}

/// One element stands for each sector of the cache, and neighbouring lanes take neighbouring sectors.
void RowWalker::prefetch(const Size& start, const Size& rowsAhead, const Indices& scope) {
  constexpr int sectorBytes = 32;
  int stride = schedule.width > 1 ? 1 : std::max(sectorBytes / space.widestElement() / schedule.depth, 1);
  Tile firsts{{}, tileAt(0, true).mask};
  int ahead = space.is(Folding::Kind::Partition) ? space.rank() - 2 : 0;
  for (int point = 0; point < points(); point += stride) {
    Shape& position = firsts.positions.emplace_back(team.rows[0]);
    position[ahead] = position[ahead] + rowsAhead;
    position.push_back(start + (team.warp * points() + point) * schedule.lanes + team.lane * stride);
  }
  TileValues(graph, firsts, scope, memory).prefetch({graph.find(Kind::Fold)[0]});
}

Combine RowWalker::combineOf(int fold) {
  return [this, fold](const State& earlier, const State& later) {
    State result;
    llvm::ArrayRef<Val> a = earlier, b = later;
    while (!a.empty()) {
      llvm::SmallVector<Element> arguments;
      for (int operand : graph[fold].operands)
        llvm::append_values(arguments, take(a, graph[operand].dtype), take(b, graph[operand].dtype));
      for (const Element& member : emitCombiner(indices, combinerOf(fold).graph, arguments))
        append(result, member);
    }
    return result;
  };
}

State RowWalker::constantState(llvm::ArrayRef<Scalar> values) {
  State state;
  for (std::size_t row = 0; row < team.rows.size(); ++row)
    for (const Scalar& value : values)
      append(state, emitConstant(k, value));
  return state;
}

State RowWalker::inputAt(TileValues& tile, int fold, int point) const {
  State state;
  for (std::size_t row = 0; row < team.rows.size(); ++row)
    for (int operand : graph[fold].operands)
      append(state, tile.at(operand, point * team.rows.size() + row));
  return state;
}

void RowWalker::supply(TileValues& tile, int fold, llvm::function_ref<State(std::size_t point)> stateAt) const {
  std::vector<DType> dtypes;
  for (int operand : graph[fold].operands)
    dtypes.push_back(graph[operand].dtype);
  if (space.is(Folding::Kind::Partition))
    dtypes.push_back(space.buffers.at(Folding::binBuffer).dtype);
  std::vector<std::vector<Element>> members(dtypes.size());
  for (std::size_t point = 0; point < tile.size() / team.rows.size(); ++point) {
    State state = stateAt(point);
    for (llvm::ArrayRef<Val> parts = state; !parts.empty();)
      for (auto [values, dtype] : llvm::zip(members, dtypes))
        values.push_back(take(parts, dtype));
  }
  for (int member : graph.find(Kind::Member))
    if (graph[member].operands[0] == fold)
      tile.set(member, members[graph[member].id]);
}

void RowWalker::finish(TileValues& tile, int fold, int few,
                       llvm::function_ref<State(std::size_t point)> stateAt) const {
  for (int first = 0; first < points(); first += few) {
    TileValues part = tile.part(first * team.rows.size(), std::min(few, points() - first) * team.rows.size());
    supply(part, fold, [&](std::size_t point) { return stateAt(first + point); });
    part.compute(graph.find(&Node::hasEffect));
  }
}

void emitTally(RowWalker& walker) {
  walker.forEachBin(walker.space.fold->before);
  walker.team.barrier();
  walker.forEachStep({}, [&](TileValues& tile, Indices&, const Vals&) {
    tile.compute(walker.graph.find(&Node::hasEffect));
    return Vals();
  });
  walker.team.barrier();
  walker.forEachBin(walker.space.fold->after);
}

void emitFold(RowWalker& walker) {
  if (walker.space.is(Folding::Kind::Tally))
    emitTally(walker);
  else
    walker.space.is(Folding::Kind::Scan) ? emitScan(walker) : emitReduce(walker);
}

} // namespace weft::codegen

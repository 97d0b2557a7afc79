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
  bool ordered = llvm::any_of(space.fold->combiners, [](const Combiner& combiner) { return !combiner.commutative; });
  warpsAreFree_ = schedule.rounds > 1 || space.is(Folding::Kind::Tally) ||
                  (space.is(Folding::Kind::Reduce) && !ordered && !schedule.resident);
  spare_ = space.is(Folding::Kind::Scan) && !graph.find(Kind::Bind).empty() ? 1 : 0;
}

void RowWalker::narrow(Val first, Val end) {
  first_ = indices.bind("first", first, Facts::Range{0, length_});
  length_ = indices.bind("end", end, Facts::Range{0, length_});
}

void RowWalker::resume(Val parked, Val first, Val most) {
  Val length = indices(rowLength());
  std::tie(parked_, isLastStretch_) = std::pair(parked, first + most >= length);
  narrow(first, minimum(first + most, length));
}

void RowWalker::atEnd(llvm::function_ref<void()> body) { parked_ ? k.when(isLastStretch_, body) : body(); }

Size RowWalker::offsetOf(int point) const {
  return ((team.warp * schedule.rounds * schedule.repeat + point / schedule.vector) * schedule.lanes + team.lane) *
             schedule.vector +
         point % schedule.vector;
}

Tile RowWalker::tileAt(const Size& start, bool masked) const {
  Tile tile{{}, team.rowMask};
  if (space.fold->segments)
    tile.across = {schedule.sideAxis ? std::optional(IndexMap::axis(*schedule.sideAxis)) : std::nullopt,
                   team.column,
                   schedule.width,
                   schedule.depth,
                   schedule.nestedVector,
                   schedule.nestedIsShort,
                   [this](const Vals& values, int distance) {
                     if (distance == 1)
                       team.issueLoads();
                     return team.exchange(values, Team::From::Beside, distance);
                   },
                   [&team = team](Val value) { return team.spread(value); }};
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

Size RowWalker::rowLength() const {
  return space.fold->remaining ? min(space.extents().back(), length_.substitute(IndexMap::at(team.rows[0]))) : length_;
}

Val RowWalker::startOf(Val counter) {
  return counter * schedule.vector +
         indices((warpsAreFree_ ? team.warp * schedule.rounds * perWarp() : 0) + first_ - skew_);
}

Val RowWalker::isWhole(Val counter) {
  Val fits = startOf(counter) + indices((warpsAreFree_ ? perWarp() : schedule.step()) + spare_) <= indices(rowLength());
  return skew_ == 0 ? fits : fits & (startOf(counter) >= 0);
}

Val RowWalker::hasStarted(Val counter) { return startOf(counter) < indices(rowLength()); }

Vals RowWalker::emitStep(Val counter, bool masked, const Vals& carried, Step step) {
  Indices inside = indices;
  Size start = inside.bind(fmt::format("step{}", ++counters_), counter, Facts::Range{0, space.extents().back()}) *
               schedule.vector;
  Tile positions = tileAt(first_ + start - skew_, masked && !schedule.repeatsLast);
  repeats_ = masked && schedule.repeatsLast && schedule.step() != 1;
  for (Shape& position : repeats_ ? std::span(positions.positions) : std::span<Shape>())
    position.back() = min(position.back(), length_ - 1);
  if (!masked && spare_)
    positions.known = {rowLength() - 1 - spare_ - along};
  TileValues tile(graph, positions, inside, memory);
  stepStart_ = start;
  return llvm::map_to_vector<4>(step(tile, inside, carried), [&](Val value) { return team.spread(value); });
}

Vals RowWalker::emitEitherStep(Val counter, const Vals& carried, Step step) {
  auto body = [&](bool masked) { return [&, masked] { return emitStep(counter, masked, carried, step); }; };
  return schedule.peelsTail ? k.choose(isWhole(counter), body(false), body(true)) : body(true)();
}

Vals RowWalker::forEachStep(const Vals& initial, Step step) {
  if (!parked_)
    return walk(initial, step);
  Vals state = llvm::map_to_vector<4>(initial, [&](Val value) { return team.spread(value); });
  state = walk(k.choose(indices(first_) > 0, [&] { return team.unpark(parked_, state); }, [&] { return state; }), step);
  team.park(parked_, state);
  return state;
}

Vals RowWalker::walk(const Vals& initial, Step step) {
  Val stride = indices(floorDiv(schedule.step(), schedule.vector)), first = indices(team.step) * stride;
  if (schedule.rounds == 1 && (schedule.resident || schedule.lookBackLevels))
    return emitEitherStep(first, initial, step);
  // What a loop's test needs is emitted before it, where the code after it can see it too.
  isWhole(first), hasStarted(first);
  Vals state = llvm::map_to_vector<4>(initial, [&](Val value) { return team.spread(value); });
  auto repeat = [&](llvm::function_ref<Val(Val)> test, Val by, llvm::function_ref<Vals(Val, const Vals&)> body) {
    state.push_back(indices(0));
    state = k.repeatWhile(
        state, [&](const Vals& now) { return test(now.back()); },
        [&](const Vals& now) {
          Vals next = body(now.back(), {now.begin(), now.end() - 1});
          next.push_back(now.back() + by);
          return next;
        });
    return state.pop_back_val();
  };
  if (schedule.rounds > 1) {
    repeat([&](Val number) { return number < schedule.rounds; }, indices(1),
           [&](Val number, const Vals& carried) {
             round = number;
             return emitEitherStep(first + number * (perWarp() / schedule.vector), carried, step);
           });
  } else if (schedule.peelsTail && skew_ == 0) {
    Val counter = repeat([&](Val at) { return isWhole(at); }, stride,
                         [&](Val at, const Vals& carried) { return emitStep(at, false, carried, step); });
    return k.choose(hasStarted(counter), [&] { return emitStep(counter, true, state, step); }, [&] { return state; });
  } else {
    repeat([&](Val at) { return hasStarted(at); }, stride,
           [&](Val at, const Vals& carried) { return emitEitherStep(at, carried, step); });
  }
  return state;
}

Shape RowWalker::inRow(TileValues& tile, int point) const {
  return repeats_ ? Shape{length_ - 1 - first_ - stepStart_ - offsetOf(point)}
                  : tile.maskAlong(along, point * team.rows.size());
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

  for (int point = 0; point < points(); point += stride) {
    Shape& position = firsts.positions.emplace_back(team.rows[0]);
    position[0] = position[0] + rowsAhead;
    position.push_back(start + (team.warp * schedule.rounds * points() + point) * schedule.lanes + team.lane * stride);
  }
  TileValues(graph, firsts, scope, memory).prefetch({graph.find(Kind::Fold)[0]});
}

void RowWalker::prefetchLaterStep(const Indices& scope) {
  if (schedule.prefetchSteps != 0)
    prefetch(stepStart_ + schedule.prefetchSteps * schedule.step(), 0, scope);
}

Combine RowWalker::combineOf(int fold, int firstOperand) {
  return [this, fold, firstOperand](const State& earlier, const State& later) {
    State result;
    llvm::ArrayRef<Val> a = earlier, b = later;
    while (!a.empty()) {
      llvm::SmallVector<Element> arguments;
      for (int operand : llvm::drop_begin(graph[fold].operands, firstOperand))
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
    if (graph[member].operands[0] == fold && graph[member].id < std::ssize(members))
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
  else if (walker.space.is(Folding::Kind::Group))
    emitGroup(walker);
  else if (walker.space.fold->segments)
    emitSegments(walker);
  else
    walker.space.is(Folding::Kind::Scan) ? emitScan(walker) : emitReduce(walker);
}

} // namespace weft::codegen

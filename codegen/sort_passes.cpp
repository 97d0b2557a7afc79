#include "codegen/sort_passes.h"

#include "codegen/tally.h"
#include "ir/fail.h"

#include <cmath>
#include <utility>

namespace weft::codegen {
namespace {

using Kind = Node::Kind;
using Nodes = std::vector<int>;
using enum ScalarOp;

Combiner sumOf(DType dtype) { return Combiner::plain(Add, Scalar::fromBits(dtype, 0)); }

/// Adds a fold of these operands, and returns its members.
Nodes fold(ElementGraph& graph, const Nodes& operands, std::optional<DType> oneMore = {}) {
  int node = graph.add({.kind = Kind::Fold, .operands = operands});
  Nodes members;
  for (int k = 0; k < std::ssize(operands) + (oneMore ? 1 : 0); ++k)
    members.push_back(graph.add({.kind = Kind::Member,
                                 .dtype = k < std::ssize(operands) ? graph[operands[k]].dtype : *oneMore,
                                 .operands = {node},
                                 .id = k}));
  return members;
}

class Planner {
public:
  Planner(Space space, const SortLimits& limits, const AddScratch& addScratch)
      : source_(std::exchange(space.graph, {})), blank_(std::move(space)), limits_(limits), addScratch_(addScratch),
        operands_(source_[source_.find(Kind::Fold)[0]].operands), inner_(blank_.rank() - 1),
        length_(blank_.extents().back()), rows_(blank_.extents().begin(), blank_.extents().end() - 1),
        row_(IndexMap::axes(inner_)) {}

  std::vector<Pass> run() {
    if (!blank_.reaches(length_, limits_.counted + 1))
      return {{"", byCounting()}};
    if (!blank_.reaches(length_, limits_.resident + 1))
      return {{"", onChip()}};
    return byDigits();
  }

private:
  Size::Substitution at(const Size& position) const { return {{toString(IndexMap::axis(inner_)), position}}; }
  Nodes operandsAt(Space& space, const Size& position) const {
    return space.transplant(source_, operands_, at(position));
  }
  int orderOf(Space& space, int key) const { return space.graph.call(blank_.fold->combiners[0].graph, {key})[0]; }
  void finish(Space& space, const Nodes& members, const Size& position) const {
    space.transplant(source_, source_.find(&Node::hasEffect), at(position), members);
    space.graph = space.graph.pruned();
  }

  /// An element's place is the number of those that go before it.
  Space byCounting() const {
    Space space = blank_;
    ElementGraph& graph = space.graph;
    Shape extents = space.extents();
    extents.push_back(length_);
    space.addAxes(extents);
    space.fold = Folding{.combiners = {sumOf(DType::I32)}, .sharesLoads = true};
    Size own = IndexMap::axis(inner_), other = IndexMap::axis(inner_ + 1);
    Nodes members = operandsAt(space, own),
          keys{orderOf(space, operandsAt(space, other)[0]), orderOf(space, members[0])};
    int tie = graph.apply(
        And, {graph.apply(Equal, keys, DType::Bool), graph.add({.kind = Kind::Holds, .provided = {own - 1 - other}})},
        DType::Bool);
    int before = graph.apply(Or, {graph.apply(Less, keys, DType::Bool), tie}, DType::Bool);
    finish(space, members, space.bind(fold(graph, {graph.apply(Cast, {before}, DType::I32)})[0]));
    graph = graph.edited([&](Node& node, ElementGraph&) {
      if (node.kind == Kind::Store)
        node.provided.push_back(-other);
    });
    return space;
  }

  /// Only keys and their positions move. The other operands are then computed where each element came from.
  Space onChip() const {
    Space space = blank_;
    Size along = IndexMap::axis(inner_);
    Nodes sorted = fold(space.graph,
                        {operandsAt(space, along)[0], space.graph.apply(Cast, {space.graph.index(along)}, DType::I32)});
    finish(space, withPayloads(space, sorted), along);
    // Payloads that are the same all along a row need no sorting.
    if (space.graph.find(Kind::Fold).empty())
      space.fold.reset();
    return space;
  }

  Nodes withPayloads(Space& space, const Nodes& keyAndPosition) const {
    Nodes members = operandsAt(space, space.bind(keyAndPosition[1]));
    members[0] = keyAndPosition[0];
    return members;
  }

  /// For each digit from the lowest: count it in each part, scan the counts, and move each element to its place.
  std::vector<Pass> byDigits() {
    constexpr int maxCarriedBytes = 16;
    int bytes = 0;
    for (int operand : operands_)
      bytes += std::max(bytesOf(source_[operand].dtype), 4);
    carriesPositions_ = bytes > maxCarriedBytes;
    counter_ = blank_.reaches(length_, INT32_MAX) ? DType::I64 : DType::I32;
    parts_ = ceilDiv(length_, limits_.part);
    counts_ = addTensor(counter_, parts_ * Folding::digits);
    ends_ = addTensor(counter_, parts_ * Folding::digits);

    std::vector<Pass> passes;
    int digits = blank_.fold->bitCount / Folding::digitBits;
    Space first = blank_;
    for (int side = 0; side < std::min(digits - 1, 2); ++side)
      for (int node : carried(first, 0))
        sides_[side].push_back(addTensor(first.graph[node].dtype, length_));
    for (int digit = 0; digit < digits; ++digit) {
      passes.push_back({fmt::format("_count{}", digit), count(digit)});
      passes.push_back({fmt::format("_scan{}", digit), scanCounts()});
      passes.push_back({fmt::format("_move{}", digit), move(digit, digit == digits - 1)});
    }
    return passes;
  }

  int addTensor(DType dtype, const Size& length) {
    Size count = blank_.inProgramSymbols(blank_.most(product(rows_) * length));
    int id = addScratch_(count * bytesOf(dtype));
    scratch_[id] = {dtype, {count}, {1}, true};
    return id;
  }

  Node access(Space& space, Kind kind, int id, const Size& length, const Size& position, Nodes operands = {}) const {
    BufferInfo& buffer = space.buffers[id] = scratch_.at(id);
    buffer.written = kind == Kind::Store;
    return {.kind = kind,
            .dtype = buffer.dtype,
            .operands = std::move(operands),
            .id = id,
            .index = linearise(row_, rows_) * length + position};
  }

  /// The count or the end of one digit in one part. A row's lie digit by digit, so that a scan gives the ends.
  Node ofDigit(Space& space, Kind kind, int id, Nodes operands = {}) const {
    return access(space, kind, id, parts_ * Folding::digits,
                  IndexMap::axis(inner_ + 1) * parts_ + IndexMap::axis(inner_), std::move(operands));
  }

  /// What a pass reads: the operands at first, and then what the pass before it wrote.
  Nodes carried(Space& space, int digit) const {
    Size along = IndexMap::axis(inner_);
    Nodes nodes;
    if (digit == 0 && carriesPositions_)
      return {operandsAt(space, along)[0], space.graph.apply(Cast, {space.graph.index(along)}, counter_)};
    if (digit == 0)
      return operandsAt(space, along);
    for (int id : sides_[(digit - 1) % 2])
      nodes.push_back(space.graph.add(access(space, Kind::Load, id, length_, along)));
    return nodes;
  }

  /// Passes differ only in this parameter and their buffers, so they can share code.
  Space passFor(int digit, Folding::Kind kind) const {
    Space space = blank_;
    space.fold->kind = kind;
    space.fold->firstBit = space.parameter("first bit", digit * Folding::digitBits);
    return space;
  }

  /// Adds one to the bin of a key's digit.
  int tally(Space& space, int key) const {
    ElementGraph& graph = space.graph;
    int bits = orderOf(space, key);
    DType dtype = graph[bits].dtype;
    // The mask spares the shift its test for a count that is too large.
    int shift = graph.apply(And,
                            {graph.apply(Cast, {graph.index(space.fold->firstBit)}, dtype),
                             graph.constant(Scalar::fromBits(dtype, 8 * bytesOf(dtype) - 1))},
                            dtype);
    Size digit = space.bind(graph.apply(Cast, {graph.apply(ShiftRight, {bits, shift}, dtype)}, DType::U8));
    return graph.add(
        {Kind::Store, counter_, Add, {graph.constant(Scalar::fromBits(counter_, 1))}, Folding::binBuffer, digit});
  }

  Space count(int digit) const {
    Space space = passFor(digit, Folding::Kind::Tally);
    tally(space, carried(space, digit)[0]);
    space.graph = space.graph.pruned();
    space.cutIntoParts(limits_.part, inner_);
    addBins(space, counter_, Folding::digits, Folding::digits,
            [&](ElementGraph& graph) { return graph.constant(Scalar::fromBits(counter_, 0)); });
    ElementGraph& after = space.fold->after;
    int bin = after.add(
        {.kind = Kind::Load, .dtype = counter_, .id = Folding::binBuffer, .index = IndexMap::axis(inner_ + 1)});
    after.add(ofDigit(space, Kind::Store, counts_, {bin}));
    return space;
  }

  Space scanCounts() const {
    Space space = blank_;
    Shape extents = rows_;
    Size length = extents.emplace_back(parts_ * Folding::digits), along = IndexMap::axis(inner_);
    space.addAxes(extents);
    space.buffers.clear();
    space.fold = Folding{Folding::Kind::Scan, {sumOf(counter_)}};
    int own = space.graph.add(access(space, Kind::Load, counts_, length, along));
    space.graph.add(access(space, Kind::Store, ends_, length, along, fold(space.graph, {own})));
    return space;
  }

  Space move(int digit, bool last) const {
    Space space = passFor(digit, limits_.combinesInOrder ? Folding::Kind::Tally : Folding::Kind::Partition);
    Nodes members = carried(space, digit);
    if (limits_.combinesInOrder)
      members.push_back(tally(space, members[0]));
    else
      members = fold(space.graph, members, counter_);
    Size place = space.bind(members.back());
    members.pop_back();
    if (last)
      finish(space, carriesPositions_ ? withPayloads(space, members) : members, place);
    for (std::size_t k = 0; !last && k < members.size(); ++k)
      space.graph.add(access(space, Kind::Store, sides_[digit % 2][k], length_, place, {members[k]}));
    space.cutIntoParts(limits_.part, inner_);
    addBins(space, counter_, Folding::digits, Folding::digits, [&](ElementGraph& graph) {
      Node earlier = ofDigit(space, Kind::Load, ends_);
      earlier.index = earlier.index - 1;
      earlier.provided = {IndexMap::axis(inner_) + IndexMap::axis(inner_ + 1) - 1};
      return graph.apply(Where,
                         {graph.add({.kind = Kind::Holds, .provided = earlier.provided}), graph.add(earlier),
                          graph.constant(Scalar::fromBits(counter_, 0))},
                         counter_);
    });
    return space;
  }

  ElementGraph source_;
  Space blank_;
  const SortLimits& limits_;
  const AddScratch& addScratch_;
  Nodes operands_;
  int inner_;
  Size length_;
  Shape rows_, row_;

  bool carriesPositions_ = false;
  DType counter_ = DType::I32;
  Size parts_;
  int counts_ = 0, ends_ = 0;
  std::array<std::vector<int>, 2> sides_;
  std::map<int, BufferInfo> scratch_;
};

} // namespace

Combiner keyOrder(DType dtype, bool nonNegative, bool descending) {
  Combiner order;
  ElementGraph& graph = order.graph;
  DType word = *findDType(Category::Unsigned, bytesOf(dtype));
  auto apply = [&](ScalarOp op, const Nodes& operands) { return graph.apply(op, operands, word); };
  auto constant = [&](std::uint64_t value) { return graph.constant(Scalar::fromBits(word, value)); };
  std::uint64_t sign = std::uint64_t{1} << (8 * bytesOf(dtype) - 1);
  int bits = apply(isFloat(dtype) ? Bitcast : Cast, {graph.add({.kind = Kind::Argument, .dtype = dtype})});
  if (isFloat(dtype)) {
    // A format with no infinity has one NaN, just above its largest number.
    Scalar infinity = Scalar::fromReal(dtype, HUGE_VAL);
    int magnitude = apply(And, {bits, constant(sign - 1)});
    int isNan = graph.apply(Greater, {magnitude, constant(std::isinf(infinity.real()) ? infinity.bits() : sign - 2)},
                            DType::Bool);
    int isNegative = graph.apply(GreaterEqual, {bits, constant(sign)}, DType::Bool);
    bits = apply(Where, {isNan, constant(sign + (sign - 1)),
                         apply(Where, {isNegative, apply(Subtract, {constant(sign), magnitude}),
                                       apply(Or, {bits, constant(sign)})})});
  } else if (isSigned(dtype) && !nonNegative) {
    bits = apply(Xor, {bits, constant(sign)});
  }
  graph.add({.kind = Kind::Output, .dtype = word, .operands = {descending ? apply(Invert, {bits}) : bits}});
  return order;
}

std::vector<Pass> planSort(Space space, const SortLimits& limits, const AddScratch& addScratch) {
  return Planner(std::move(space), limits, addScratch).run();
}

} // namespace weft::codegen

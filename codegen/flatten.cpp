#include "codegen/flatten.h"

#include "codegen/merge_reductions.h"
#include "codegen/sort_passes.h"
#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/fuse.h"
#include "passes/kernel_axes.h"

#include <llvm/Support/SaveAndRestore.h>

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

namespace {

class Flattener {
public:
  Flattener(KernelOp kernel, const Storage& storage, Space& space)
      : kernel_(kernel), storage_(storage), space_(space), graph_(space.graph), axes_(space.extents()) {}

  void run() {
    if (auto group = kernel_.yielded()[0].getDefiningOp<GroupOp>())
      return runGroup(group);
    Shape position = passes::KernelAxes::origin(space_.extents());
    for (auto [result, value] : llvm::zip(kernel_.getResults(), kernel_.yielded()))
      store(result, value, {position, {}});
    if (space_.is(Folding::Kind::Reduce))
      mergeReductions(graph_, space_.fold->combiners, emptiness());
    graph_ = graph_.finished();
    if (space_.fold)
      arrangeFold();
  }

private:
  /// A position in a tensor. It is inside the tensor wherever the conditions hold, and is not to be touched elsewhere.
  struct Site {
    Shape position, provided;
    friend bool operator==(const Site&, const Site&) = default;
  };

  void store(mlir::Value result, mlir::Value value, const Site& site) {
    mlir::Operation* op = value.getDefiningOp();
    int element = valueAt(isWrite(op) ? op->getOperand(1) : value, site);
    Node node = access(Kind::Store, result, isWrite(op) ? follow(*Indexing::of(op), site) : site);
    if (auto scatter = llvm::dyn_cast<ScatterOp>(op); scatter && !scatter.getUnique()) {
      node.op = *plainOpOf(scatter.getCombiner());
    } else if (scatter && !scatter.getCombiner().empty()) {
      Node old = node;
      old.kind = Kind::Load;
      element = evaluate(graph_, scatter.getCombiner().front(), {widened(graph_.add(old)), element})[0];
    }
    node.operands = {graph_.apply(ScalarOp::Cast, {element}, node.dtype)};
    graph_.add(std::move(node));
  }

  int widened(int node) { return graph_.apply(ScalarOp::Cast, {node}, computeType(graph_[node].dtype)); }
  int storedAt(mlir::Value tensor, const Site& site) {
    return graph_.apply(ScalarOp::Cast, {valueAt(tensor, site)}, dtypeOf(tensor));
  }
  int zero(mlir::Value like) { return graph_.constant(Scalar::fromBits(computeType(dtypeOf(like)), 0)); }

  void faultUnless(int condition, const Site& site, mlir::Operation* op) {
    int bad = graph_.apply(
        ScalarOp::And, {holds(site.provided), graph_.apply(ScalarOp::Invert, {condition}, DType::Bool)}, DType::Bool);
    if (nestedLength_ && graph_.moving(axes_.nestedAxis(), Kind::Nested)[bad])
      bad = nest(bad, Combiner::plain(ScalarOp::Or, false), *nestedLength_);
    // What an entry reads is an error only if there is an entry.
    graph_.add({.kind = Kind::Fault, .operands = {bad}, .id = *faultNumber(op), .index = faultAxis_});
  }

  IsEmpty emptiness() const {
    if (axes_.offsets())
      return [start = ends_[0], end = ends_[1]](ElementGraph& graph) {
        return graph.apply(ScalarOp::Equal, {graph.add(start), graph.add(end)}, DType::Bool);
      };
    Size length = 1;
    for (int axis : axes_.folded())
      length = length * axes_.extents()[axis];
    if (!space_.usesCount(length))
      return {};
    return [=](ElementGraph& graph) { return graph.add({.kind = Kind::Holds, .provided = {-length}}); };
  }

  void arrangeFold() {
    space_.normaliseFold(axes_.folded());
    Size along = IndexMap::axis(space_.rank() - 1);
    if (reversed_)
      space_.reindex(space_.extents(), {{toString(along), space_.extents().back() - 1 - along}});
    // What is stored once for a row is stored from the row's first position.
    if (!axes_.writesAlongFold())
      graph_ = graph_.edited([&](Node& node, ElementGraph&) {
        if (node.kind == Kind::Store)
          node.provided.push_back(-along);
      });
  }

  Node access(Kind kind, mlir::Value tensor, const Site& site) {
    int id = storage_.bufferOf(tensor);
    BufferInfo& buffer = space_.buffers.try_emplace(id, storage_.describe(tensor)).first->second;
    buffer.written |= kind == Kind::Store;
    Size address = 0;
    for (auto [coordinate, stride, size] : llvm::zip(site.position, buffer.strides, buffer.shape))
      if (size != 1)
        address = address + coordinate * stride;
    return {
        .kind = kind, .dtype = buffer.dtype, .id = id, .index = cancelRemainders(address), .provided = site.provided};
  }

  int holds(const Shape& conditions) { return graph_.add({.kind = Kind::Holds, .provided = conditions}); }

  /// Returns the node for an element, in the tensor's compute type.
  int valueAt(mlir::Value tensor, const Site& site) {
    mlir::Operation* op = tensor.getDefiningOp();
    if (!op || op->getParentOp() != kernel_)
      return widened(graph_.add(access(Kind::Load, tensor, site)));
    unsigned result = llvm::cast<mlir::OpResult>(tensor).getResultNumber();
    for (const auto& [known, nodes] : known_[op])
      if (known == site)
        return nodes[result];
    std::vector<int> nodes;
    if (auto map = llvm::dyn_cast<MapOp>(op))
      nodes = evaluate(graph_, map.body(), valuesAt(map.getInputs(), site));
    else if (foldOf(op))
      nodes = fold(op, site);
    else if (auto iota = llvm::dyn_cast<IotaOp>(op))
      nodes = {graph_.index(iota.getValue().getValue().substitute(IndexMap::at(site.position)))};
    else if (auto lookup = llvm::dyn_cast<SearchOp>(op))
      nodes = {search(lookup.getSorted(), lookup.getRight(), widened(storedAt(lookup.getKeys(), site)),
                      valuesAt(lookup.getRange(), site), site)};
    else if (auto entries = llvm::dyn_cast<ExpandOp>(op))
      nodes = expand(entries, site);
    else if (auto test = llvm::dyn_cast<CheckOp>(op))
      nodes = {check(test, site)};
    else if (llvm::isa<EmptyOp>(op))
      nodes = {zero(tensor)};
    else
      nodes = {read(*Indexing::of(op), site)};
    return known_[op].emplace_back(site, nodes).second[result];
  }

  std::vector<int> valuesAt(mlir::ValueRange tensors, const Site& site) {
    std::vector<int> nodes;
    for (mlir::Value tensor : tensors)
      nodes.push_back(valueAt(tensor, site));
    return nodes;
  }

  /// Adds a scalar body to a graph, and returns what it yields.
  std::vector<int> evaluate(ElementGraph& graph, mlir::Block& body, const std::vector<int>& arguments) {
    llvm::DenseMap<mlir::Value, int> nodes;
    nodes.insert_range(llvm::map_range(body.getArguments(), [&](mlir::BlockArgument a) {
      return std::pair<mlir::Value, int>(a, arguments[a.getArgNumber()]);
    }));
    std::function<int(mlir::Value)> nodeOf = [&](mlir::Value value) {
      if (auto constant = constantOf(value))
        return graph.constant(*constant);
      if (auto found = nodes.find(value); found != nodes.end())
        return found->second;
      if (storage_.hasLine(value))
        return graph.add({.kind = Kind::HostScalar, .dtype = dtypeOf(value), .id = storage_.lineOf(value)});
      if (auto size = value.getDefiningOp<SizeOp>())
        return graph.index(size.getValue().getValue());
      std::vector<int> operands;
      llvm::transform(value.getDefiningOp()->getOperands(), std::back_inserter(operands), nodeOf);
      int node = graph.apply(*scalarOpOf(value.getDefiningOp()), operands, dtypeOf(value));
      return nodes[value] = node;
    };
    auto nodesOf = [&](mlir::ValueRange values) {
      std::vector<int> list;
      llvm::transform(values, std::back_inserter(list), nodeOf);
      return list;
    };
    bool repeated = body.getParentOp()->hasAttr(passes::repeatedAttribute);
    for (mlir::Operation& op : body)
      if (auto row = scalarOpOf(&op)) {
        DType dtype = dtypeOf(op.getResult(0));
        std::vector<int> operands = nodesOf(op.getOperands());
        bool pinned =
            repeated && row == ScalarOp::Multiply && llvm::is_contained(body.back().getOperands(), op.getResult(0));
        nodes[op.getResult(0)] = pinned ? graph.add({Kind::Apply, dtype, *row, operands, Node::Unfused})
                                        : graph.apply(*row, operands, dtype);
      }
    return nodesOf(body.back().getOperands());
  }

  std::vector<int> fold(mlir::Operation* op, const Site& site) {
    std::optional<Shape> position = axes_.enter(op, site.position);
    if (!position)
      bug("a {} was fused into a kernel that does not run along its rows", op->getName().stripDialect().str());
    if (axes_.nests(op))
      return {nested(op, *position)};
    space_.addAxes(axes_.extents());
    auto sort = llvm::dyn_cast<SortOp>(op);
    if (!space_.fold)
      space_.fold = Folding{sort                    ? Folding::Kind::Sort
                            : llvm::isa<ScanOp>(op) ? Folding::Kind::Scan
                                                    : Folding::Kind::Reduce};
    reversed_ = !sort && foldOf(op)->reverse;
    if (axes_.offsets() && !space_.fold->segments)
      startSegments(op);
    std::vector<int> inputs, members;
    llvm::SaveAndRestore inside(faultAxis_, axes_.offsets() ? axes_.entry() : 0);
    for (mlir::Value input : membersOf(op))
      inputs.push_back(sort ? storedAt(input, {*position, {}}) : valueAt(input, {*position, {}}));
    int node =
        graph_.add({.kind = Kind::Fold, .operands = inputs, .id = static_cast<int>(space_.fold->combiners.size())});
    space_.fold->combiners.push_back(sort ? orderOf(sort) : combinerOf(op));
    for (int input : inputs)
      members.push_back(widened(graph_.add({.kind = Kind::Member,
                                            .dtype = graph_[input].dtype,
                                            .operands = {node},
                                            .id = static_cast<int>(members.size())})));
    return members;
  }

  int nest(int term, Combiner combiner, const Size& length) {
    space_.fold->combiners.push_back(std::move(combiner));
    return graph_.add({.kind = Kind::Nested,
                       .dtype = graph_[term].dtype,
                       .operands = {term},
                       .id = static_cast<int>(space_.fold->combiners.size()) - 1,
                       .index = length});
  }

  int nested(mlir::Operation* op, const Shape& position) {
    const Size& length = shapeOf(op->getOperand(0))[foldOf(op)->axes[0]];
    space_.addVariable(*(space_.nestedAxis = axes_.nestedAxis()), length);
    llvm::SaveAndRestore inside(nestedLength_, std::optional(length));
    return nest(valueAt(op->getOperand(0), {position, {}}), combinerOf(op), length);
  }

  int offsetAt(mlir::Value offsets, const Size& number) {
    return graph_.apply(ScalarOp::Cast, {valueAt(offsets, {{number}, {}})}, DType::I64);
  }

  void checkOffsets(mlir::Operation* op, mlir::Value offsets, const Size& segment, const Size& entries) {
    auto equals = [&](const Size& number, const Size& value) {
      return graph_.apply(ScalarOp::Equal, {offsetAt(offsets, number), graph_.index(value)}, DType::Bool);
    };
    faultUnless(
        graph_.apply(ScalarOp::LessEqual, {offsetAt(offsets, segment), offsetAt(offsets, segment + 1)}, DType::Bool),
        {}, op);
    faultUnless(equals(segment, 0), {{}, {-segment}}, op);
    faultUnless(equals(segment + 1, entries), {{}, {segment + 2 - shapeOf(offsets)[0]}}, op);
  }

  void startSegments(mlir::Operation* op) {
    mlir::Value offsets = axes_.offsets();
    const Size& own = axes_.segment();
    space_.fold->segments = {shapeOf(offsets)[0] - 1};
    ends_ = {access(Kind::Load, offsets, {{own}, {}}), access(Kind::Load, offsets, {{own + 1}, {}})};
    graph_.add({.kind = Kind::Segment, .operands = {offsetAt(offsets, own), offsetAt(offsets, own + 1)}, .index = own});
    if (faultNumber(op))
      checkOffsets(op, offsets, own, axes_.extents().back());
  }

  /// The kernel's axes are the segments and the entries.
  void runGroup(GroupOp op) {
    using enum ScalarOp;
    mlir::Value offsets = offsetsOf(op);
    Size segment = IndexMap::axis(0), entries = shapeOf(op.getOperand(0))[0], count = shapeOf(offsets)[0] - 1;
    space_.addAxes({count, entries});
    space_.fold =
        Folding{.kind = Folding::Kind::Group, .segments = Segments{count}, .mostKeys = op.getValue().getValue()};
    space_.fold->combiners = {op.getCombiner().empty() ? Combiner() : Combiner{graphOf(op.getCombiner().front()), {}}};
    Site entry{{IndexMap::axis(1)}, {}};
    std::vector<int> inputs, ends{offsetAt(offsets, segment), offsetAt(offsets, segment + 1)};
    {
      llvm::SaveAndRestore inside(faultAxis_, entry.position[0]);
      inputs = valuesAt(membersOf(op), entry);
      faultUnless(graph_.apply(GreaterEqual, {inputs[0], zero(op.getOperand(0))}, DType::Bool), entry, op);
    }
    int fold = graph_.add({.kind = Kind::Fold, .operands = inputs});
    auto member = [&](std::size_t k, DType dtype) {
      return graph_.add({.kind = Kind::Member, .dtype = dtype, .operands = {fold}, .id = static_cast<int>(k)});
    };
    auto write = [&](mlir::Value inner, const Site& site, int value) {
      Node node = access(Kind::Store,
                         kernel_.getResult(llvm::find(kernel_.yielded(), inner) - kernel_.yielded().begin()), site);
      node.operands = {graph_.apply(Cast, {value}, node.dtype)};
      graph_.add(std::move(node));
    };
    int distinct = member(inputs.size(), DType::I64);
    checkOffsets(op, offsets, segment, entries);
    faultUnless(graph_.apply(LessEqual, {distinct, graph_.index(space_.fold->mostKeys)}, DType::Bool), {}, op);
    if (op.starts()) {
      Size place = Segments::slot(), places = shapeOf(op.getResult(0))[0];
      space_.addVariable(place, std::nullopt);
      ends.push_back(offsetAt(op.starts(), segment));
      checkOffsets(op, op.starts(), segment, places);
      int end = graph_.apply(Add, {ends.back(), distinct}, DType::I64);
      faultUnless(graph_.apply(Equal, {end, offsetAt(op.starts(), segment + 1)}, DType::Bool), {}, op);
      for (auto [k, result] : llvm::enumerate(op.getResults()))
        write(result, {{place}, {place, places - 1 - place}}, member(k, graph_[inputs[k]].dtype));
    } else {
      write(op.getResult(0), {{segment}, {}}, distinct);
    }
    graph_.add({.kind = Kind::Segment, .operands = ends, .index = segment});
    graph_ = graph_.finished();
  }

  std::vector<int> expand(ExpandOp op, const Site& site) {
    const Size& entry = site.position[0];
    Size segment = axes_.isOwnEntry(op, site.position) ? axes_.segment() : space_.bind(segmentOf(op, site));
    int start = graph_.apply(ScalarOp::Cast, {valueAt(op.getOffsets(), {{segment}, site.provided})}, DType::I64);
    return {graph_.index(segment), graph_.apply(ScalarOp::Subtract, {graph_.index(entry), start}, DType::I64)};
  }

  int segmentOf(ExpandOp op, const Site& site) {
    std::vector<int> range;
    for (int step = 0; step < 2 && op.getNear(); ++step)
      range.push_back(
          valueAt(op.getNear(), {{floorDiv(site.position[0], ExpandOp::hintStride) + step}, site.provided}));
    Size after = space_.bind(search(op.getOffsets(), true, graph_.index(site.position[0]), range, site));
    return graph_.index(max(min(after, shapeOf(op.getOffsets())[0] - 1) - 1, 0));
  }

  ElementGraph graphOf(mlir::Block& combiner) {
    ElementGraph graph;
    std::vector<int> arguments;
    for (mlir::BlockArgument argument : combiner.getArguments())
      arguments.push_back(
          graph.add({.kind = Kind::Argument, .dtype = dtypeOf(argument), .id = static_cast<int>(arguments.size())}));
    for (auto [k, node] : llvm::enumerate(evaluate(graph, combiner, arguments)))
      graph.add({.kind = Kind::Output, .dtype = graph[node].dtype, .operands = {node}, .id = static_cast<int>(k)});
    return graph.finished();
  }

  Combiner combinerOf(mlir::Operation* op) {
    return {graphOf(op->getRegion(0).front()), foldOf(op)->identity, foldOf(op)->commutative};
  }

  Combiner orderOf(SortOp sort) {
    DType dtype = dtypeOf(sort.getOperand(0));
    int& bits = space_.fold->bitCount = sort.getValue() ? Folding::digitBits : 8 * bytesOf(dtype);
    while (bits < 8 * bytesOf(dtype) &&
           !space_.holds(atLeast(std::int64_t{1} << bits, sort.getValueAttr().getValue()), false))
      bits += Folding::digitBits;
    return keyOrder(dtype, sort.getValue().has_value(), foldOf(sort)->reverse);
  }

  int search(mlir::Value sorted, bool right, int key, const std::vector<int>& range, const Site& site) {
    const Shape& shape = shapeOf(sorted);
    Site row{llvm::ArrayRef(site.position).take_front(shape.size() - 1), site.provided};
    row.position.push_back(Node::probe());
    Node node = access(Kind::Search, sorted, row);
    node.op = right ? ScalarOp::LessEqual : ScalarOp::Less;
    node.dtype = DType::I64;
    int first = graph_.constant(std::int64_t{0}), end = graph_.index(shape.back());
    node.operands = {key, first, end};
    for (auto [operand, given] : llvm::zip(llvm::drop_begin(node.operands), range))
      operand = graph_.apply(ScalarOp::Minimum, {graph_.apply(ScalarOp::Maximum, {given, first}, DType::I64), end},
                             DType::I64);
    return graph_.add(std::move(node));
  }

  int check(CheckOp op, const Site& site) {
    int condition = valueAt(op.getCondition(), site), value = valueAt(op.getSource(), site);
    faultUnless(condition, site, op);
    return graph_.apply(ScalarOp::Where, {condition, value, zero(op)}, graph_[value].dtype);
  }

  int read(const Indexing& indexing, const Site& site) {
    Shape inside;
    Site source = follow(indexing, site, &inside);
    int fill = graph_.constant(indexing.map.fill.cast(computeType(dtypeOf(indexing.target))));
    if (source.provided == Shape{-1})
      return fill;
    int element = valueAt(indexing.target, source);
    return inside.empty() ? element : graph_.apply(ScalarOp::Where, {holds(inside), element, fill}, graph_[fill].dtype);
  }

  /// Goes through an op's index map and boundary rule to the site in its target.
  Site follow(const Indexing& indexing, const Site& site, Shape* insideOut = nullptr) {
    if (std::optional<Shape> own = axes_.throughSegment(indexing, site.position))
      return {*own, site.provided};
    const IndexMap& map = indexing.map;
    Shape operands, clamped;
    for (auto [k, index] : llvm::enumerate(indexing.indices)) {
      int node = valueAt(index, {llvm::ArrayRef(site.position).take_front(shapeOf(index).size()), site.provided});
      std::optional<Size> n = checkedExtent(indexing, IndexMap::operand(static_cast<int>(k)));
      if (n && graph_[node].kind != Kind::Index) {
        node = clamp(node, *n, site, indexing.op);
        clamped.push_back(space_.bind(node));
      }
      operands.push_back(space_.bind(node));
    }
    Size::Substitution values = IndexMap::at(site.position, operands);
    Site target{substitute(map.coordinates, values), site.provided};
    llvm::append_range(target.provided, substitute(map.provided, values));
    Shape inside;
    for (auto [c, n] : llvm::zip(target.position, shapeOf(indexing.target))) {
      if (llvm::is_contained(clamped, c))
        continue;
      c = n == 1 && map.boundary == Boundary::Unchecked
              ? 0
              : space_.facts().simplify(applyBoundary(map.boundary, limitOffset(map.boundary, c, n), n));
      if (map.boundary == Boundary::Constant || map.boundary == Boundary::Checked)
        llvm::append_range(inside, Shape{c, n - 1 - c});
      else if (map.boundary != Boundary::Unchecked && space_.usesCount(n))
        inside.push_back(n - 1);
    }
    inside = tidyConditions(inside, space_.facts());
    if (map.boundary == Boundary::Checked && !inside.empty())
      faultUnless(holds(inside), target, indexing.op);
    llvm::append_range(target.provided, inside);
    target.provided = tidyConditions(target.provided, space_.facts());
    if (insideOut)
      *insideOut = inside;
    return target;
  }

  /// If all that a checked gather does with an index is to use it as one coordinate, the extent there.
  std::optional<Size> checkedExtent(const Indexing& indexing, const Size& index) const {
    const Shape& coordinates = indexing.map.coordinates;
    const auto found = llvm::find(coordinates, index);
    if (!llvm::isa<GatherOp>(indexing.op) || indexing.map.boundary != Boundary::Checked || found == coordinates.end() ||
        llvm::count_if(coordinates, [&](const Size& c) { return c.uses(toString(index)); }) > 1)
      return std::nullopt;
    const Size& n = shapeOf(indexing.target)[found - coordinates.begin()];
    return space_.usesCount(n) ? std::nullopt : std::optional(n);
  }

  /// Reports an index that is out of range, and gives one that is not. The loads then need no branch, which would keep
  /// them from overlapping.
  int clamp(int index, const Size& n, const Site& site, mlir::Operation* op) {
    DType dtype = graph_[index].dtype, word = bytesOf(dtype) == 8 ? DType::U64 : DType::U32;
    std::int64_t highest = isSigned(dtype) ? INT32_MAX : std::int64_t{UINT32_MAX};
    int bits = graph_.apply(ScalarOp::Cast, {index}, word),
        last = graph_.apply(ScalarOp::Cast, {graph_.index(word == DType::U64 ? n - 1 : min(n - 1, highest))}, word);
    faultUnless(graph_.apply(ScalarOp::LessEqual, {bits, last}, DType::Bool), site, op);
    return graph_.apply(ScalarOp::Cast, {graph_.apply(ScalarOp::Minimum, {bits, last}, word)}, DType::I64);
  }

  /// Has the host bring a run-time offset near the tensor, with the same result, so that one 32-bit kernel serves an
  /// offset of any magnitude.
  Size limitOffset(Boundary boundary, const Size& c, const Size& n) {
    constexpr std::int64_t slack = 1024;
    Size offset = 0;
    for (const Size::Term& term : c.terms())
      if (!space_.facts().varies(Size(term)) && space_.usesRunTimeScalar(Size(term)))
        offset = offset + Size(term);
    if (offset == 0 || boundary == Boundary::Unchecked)
      return c;
    Size rest = c - offset;
    if (boundary == Boundary::Repeat || boundary == Boundary::Mirror)
      return rest + mod(offset, boundary == Boundary::Repeat ? n : n * 2 - 2);
    // Leaving a small constant out of the range lets all taps of a stencil share one limited offset.
    auto range = space_.facts().range(std::abs(rest.constant()) < slack ? rest.withoutConstant() : rest);
    return range ? rest + min(max(offset, -range->high - slack), n - range->low + slack) : c;
  }

  Size applyBoundary(Boundary boundary, const Size& c, const Size& n) {
    if (boundary == Boundary::Edge)
      return min(max(c, 0), n - 1);
    if (boundary == Boundary::Repeat)
      return mod(c, n);
    if (boundary != Boundary::Mirror)
      return c;
    Size period = n * 2 - 2;
    std::optional<Facts::Range> range = space_.facts().range(c);
    bool near =
        range && space_.holds(atLeast(range->low, -period), false) && space_.holds(atLeast(period, range->high), false);
    Size folded = near ? max(c, -c) : mod(c, period);
    return min(folded, period - folded);
  }

  KernelOp kernel_;
  const Storage& storage_;
  Space& space_;
  ElementGraph& graph_;
  passes::KernelAxes axes_;
  bool reversed_ = false;
  /// Inside a segment, the axis of the entries.
  Size faultAxis_ = 0;
  /// The loads of the segment's two offsets.
  std::array<Node, 2> ends_{};
  /// Set inside a nested reduce.
  std::optional<Size> nestedLength_;
  std::map<mlir::Operation*, std::vector<std::pair<Site, std::vector<int>>>> known_;
};

} // namespace

Space flatten(KernelOp kernel, const Storage& storage, Guards& guards) {
  Space space(iterationShape(kernel.yielded()[0].getDefiningOp()), guards, storage.scalarSymbols());
  for (CountOp count : kernel->getBlock()->getOps<CountOp>())
    if (usesSymbol(kernel, count.getSymbol()))
      space.counts[count.getSymbol().str()] = storage.bufferOf(count.getTotal());
  Flattener(kernel, storage, space).run();
  return space;
}

} // namespace weft::codegen

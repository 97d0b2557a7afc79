#include "codegen/flatten.h"

#include "codegen/merge_reductions.h"
#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/fuse.h"
#include "passes/kernel_axes.h"

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

Storage::Storage(ProgramOp program, std::span<const Layout> layouts, bool alignedScratch)
    : layouts_(layouts), argumentCount_(static_cast<int>(program.body().getNumArguments())),
      alignedScratch_(alignedScratch) {
  using Source = HostScalar::Source;
  auto add = [&](mlir::Value value, HostScalar line) {
    line.dtype = dtypeOf(value);
    lines_[value] = static_cast<int>(scalars_.size());
    scalars_.push_back(std::move(line));
  };
  for (auto [index, value, extra] :
       llvm::enumerate(program.body().getArguments(), program.getHeader().getValue().arguments))
    if (!isTensor(value)) {
      add(value, {.source = Source::Argument, .operands = {static_cast<int>(index)}});
      scalarSymbols_.insert(extra.name);
    }
  for (mlir::Operation& op : program.body()) {
    if (!isScalarOp(&op))
      continue;
    HostScalar line;
    if (auto size = llvm::dyn_cast<SizeOp>(op))
      line = {.source = Source::Size, .size = size.getValue().getValue()};
    else if (auto constant = constantOf(op.getResult(0)))
      line = {.source = Source::Constant, .constant = *constant};
    else
      line = {.source = Source::Op, .op = *scalarOpOf(&op)};
    for (mlir::Value operand : op.getOperands())
      line.operands.push_back(lineOf(operand));
    add(op.getResult(0), std::move(line));
  }
}

int Storage::bufferOf(mlir::Value tensor) const {
  auto kernel = tensor.getDefiningOp<KernelOp>();
  if (!kernel)
    return static_cast<int>(llvm::cast<mlir::BlockArgument>(tensor).getArgNumber());
  Place place = kernel.getPlacesAttr().getValue()[llvm::cast<mlir::OpResult>(tensor).getResultNumber()];
  std::array firsts{0, argumentCount_, static_cast<int>(layouts_.size())};
  return firsts[static_cast<int>(place.kind)] + place.index;
}

BufferInfo Storage::describe(mlir::Value tensor) const {
  std::size_t buffer = bufferOf(tensor);
  const Shape& shape = shapeOf(tensor);
  Layout layout = buffer < layouts_.size() ? layouts_[buffer] : Layout::dense(shape.size(), alignedScratch_);
  return {dtypeOf(tensor), shape, layout.symbolicStrides(shape, buffer), layout.aligned};
}

namespace {

class Flattener {
public:
  Flattener(KernelOp kernel, const Storage& storage, Space& space)
      : kernel_(kernel), storage_(storage), space_(space), graph_(space.graph), axes_(space.extents()) {}

  void run() {
    Shape position = passes::KernelAxes::origin(space_.extents());
    for (auto [result, value] : llvm::zip(kernel_.getResults(), kernel_.yielded())) {
      Site site{position, {}};
      int element = 0;
      if (auto update = value.getDefiningOp<UpdateOp>()) {
        element = valueAt(update.getValue(), site);
        site = follow(*Indexing::of(update), site);
      } else {
        element = valueAt(value, site);
      }
      Node store = access(Kind::Store, result, site);
      store.operands = {graph_.apply(ScalarOp::Cast, {element}, store.dtype)};
      graph_.add(std::move(store));
    }
    if (space_.fold)
      mergeReductions(graph_, space_.fold->combiners);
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
      return graph_.apply(ScalarOp::Cast, {graph_.add(access(Kind::Load, tensor, site))}, computeType(dtypeOf(tensor)));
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
      nodes = {graph_.add({.kind = Kind::Index,
                           .dtype = DType::I64,
                           .index = iota.getValue().getValue().substitute(IndexMap::at(site.position))})};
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
    auto nodeOf = [&](mlir::Value value) {
      if (auto constant = constantOf(value))
        return graph.constant(*constant);
      if (auto found = nodes.find(value); found != nodes.end())
        return found->second;
      return graph.add({.kind = Kind::HostScalar, .dtype = dtypeOf(value), .id = storage_.lineOf(value)});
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
    space_.addAxes(axes_.extents());
    std::vector<int> inputs = valuesAt(op->getOperands(), {*position, {}}), arguments, members;

    Combiner combiner{{}, foldOf(op)->identity, foldOf(op)->commutative};
    mlir::Block& body = op->getRegion(0).front();
    for (mlir::BlockArgument argument : body.getArguments())
      arguments.push_back(combiner.graph.add(
          {.kind = Kind::Argument, .dtype = dtypeOf(argument), .id = static_cast<int>(arguments.size())}));
    for (auto [k, node] : llvm::enumerate(evaluate(combiner.graph, body, arguments)))
      combiner.graph.add(
          {.kind = Kind::Output, .dtype = combiner.graph[node].dtype, .operands = {node}, .id = static_cast<int>(k)});
    combiner.graph = combiner.graph.finished();

    if (!space_.fold)
      space_.fold = Folding{llvm::isa<ScanOp>(op), {}};
    reversed_ = foldOf(op)->reverse;
    int node =
        graph_.add({.kind = Kind::Fold, .operands = inputs, .id = static_cast<int>(space_.fold->combiners.size())});
    space_.fold->combiners.push_back(std::move(combiner));
    for (int input : inputs)
      members.push_back(graph_.add({.kind = Kind::Member,
                                    .dtype = graph_[input].dtype,
                                    .operands = {node},
                                    .id = static_cast<int>(members.size())}));
    return members;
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

  Size indexValue(mlir::Value index, const Site& site) {
    int node = valueAt(index, {shapeOf(index).empty() ? Shape() : site.position, site.provided});
    if (graph_[node].kind == Kind::Index)
      return graph_[node].index;
    if (dtypeOf(index) == DType::U64)
      node = graph_.apply(ScalarOp::Minimum, {node, graph_.constant(std::uint64_t{INT64_MAX})}, DType::U64);
    graph_.add({.kind = Kind::Bind, .operands = {graph_.apply(ScalarOp::Cast, {node}, DType::I64)}, .id = node});
    space_.addBound(node);
    return Size::symbol(ElementGraph::boundSymbol(node));
  }

  /// Goes through an op's index map and boundary rule to the site in its target.
  Site follow(const Indexing& indexing, const Site& site, Shape* insideOut = nullptr) {
    const IndexMap& map = indexing.map;
    Shape operands;
    for (mlir::Value index : indexing.indices)
      operands.push_back(indexValue(index, site));
    Size::Substitution values = IndexMap::at(site.position, operands);
    Site target{substitute(map.coordinates, values), site.provided};
    llvm::append_range(target.provided, substitute(map.provided, values));
    Shape inside;
    for (auto [c, n] : llvm::zip(target.position, shapeOf(indexing.target))) {
      c = n == 1 && map.boundary == Boundary::Unchecked
              ? 0
              : space_.facts().simplify(applyBoundary(map.boundary, limitOffset(map.boundary, c, n), n));
      if (map.boundary == Boundary::Constant || map.boundary == Boundary::Checked)
        llvm::append_range(inside, Shape{c, n - 1 - c});
    }
    inside = tidyConditions(inside, space_.facts());
    if (map.boundary == Boundary::Checked && !inside.empty()) {
      int outside = graph_.apply(ScalarOp::Invert, {holds(inside)}, DType::Bool);
      int bad = graph_.apply(ScalarOp::And, {holds(target.provided), outside}, DType::Bool);
      graph_.add({.kind = Kind::Fault, .operands = {bad}, .id = faultNumber(indexing.op)});
    }
    llvm::append_range(target.provided, inside);
    target.provided = tidyConditions(target.provided, space_.facts());
    if (insideOut)
      *insideOut = inside;
    return target;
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
  std::map<mlir::Operation*, std::vector<std::pair<Site, std::vector<int>>>> known_;
};

} // namespace

Space flatten(KernelOp kernel, const Storage& storage, Guards& guards) {
  Space space(iterationShape(kernel.yielded()[0].getDefiningOp()), guards, storage.scalarSymbols());
  Flattener(kernel, storage, space).run();
  return space;
}

} // namespace weft::codegen

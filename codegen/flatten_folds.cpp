// Reduces, scans, sorts and groups become fold nodes, and give the space its inner axis.

#include "codegen/flattener.h"
#include "codegen/sort_passes.h"
#include "dialects/module.h"
#include "ir/fail.h"

#include <llvm/Support/SaveAndRestore.h>

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

IsEmpty Flattener::emptiness() const {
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

void Flattener::arrangeFold() {
  if (!space_.products)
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

std::vector<int> Flattener::fold(mlir::Operation* op, const Site& site) {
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
  Size mayBeEmpty = 0;
  for (int axis : axes_.folded())
    if (axes_.offsets() || space_.usesCount(axes_.extents()[axis]))
      mayBeEmpty = mayBeEmpty + IndexMap::axis(axis);
  llvm::SaveAndRestore inside(faultAxis_, mayBeEmpty);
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

int Flattener::nest(int term, Combiner combiner, const Size& length) {
  space_.fold->combiners.push_back(std::move(combiner));
  return graph_.add({.kind = Kind::Nested,
                     .dtype = graph_[term].dtype,
                     .operands = {term},
                     .id = static_cast<int>(space_.fold->combiners.size()) - 1,
                     .index = length});
}

int Flattener::nested(mlir::Operation* op, const Shape& position) {
  const Size& length = shapeOf(op->getOperand(0))[foldOf(op)->axes[0]];
  space_.addVariable(*(space_.nestedAxis = axes_.nestedAxis()), length);
  llvm::SaveAndRestore inside(nestedLength_, std::optional(length));
  return nest(valueAt(op->getOperand(0), {position, {}}), combinerOf(op), length);
}

int Flattener::offsetAt(mlir::Value offsets, const Size& number) {
  return cast(valueAt(offsets, {{number}, {}}), DType::I64);
}

void Flattener::checkOffsets(mlir::Operation* op, mlir::Value offsets, const Size& segment, const Size& entries) {
  auto equals = [&](const Size& number, const Size& value) {
    return graph_.apply(ScalarOp::Equal, {offsetAt(offsets, number), graph_.index(value)}, DType::Bool);
  };
  faultUnless(
      graph_.apply(ScalarOp::LessEqual, {offsetAt(offsets, segment), offsetAt(offsets, segment + 1)}, DType::Bool), {},
      op);
  faultUnless(equals(segment, 0), {{}, {-segment}}, op);
  faultUnless(equals(segment + 1, entries), {{}, {segment + 2 - shapeOf(offsets)[0]}}, op);
}

void Flattener::startSegments(mlir::Operation* op) {
  mlir::Value offsets = axes_.offsets();
  const Size& own = axes_.segment();
  space_.fold->segments = {shapeOf(offsets)[0] - 1};
  ends_ = {access(Kind::Load, offsets, {{own}, {}}), access(Kind::Load, offsets, {{own + 1}, {}})};
  graph_.add({.kind = Kind::Segment, .operands = {offsetAt(offsets, own), offsetAt(offsets, own + 1)}, .index = own});
  if (faultNumber(op))
    checkOffsets(op, offsets, own, axes_.extents().back());
}

void Flattener::runGroup(GroupOp op) {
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
    Node node =
        access(Kind::Store, kernel_.getResult(llvm::find(kernel_.yielded(), inner) - kernel_.yielded().begin()), site);
    node.operands = {cast(value, node.dtype)};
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

ElementGraph Flattener::graphOf(mlir::Block& combiner) {
  ElementGraph graph;
  std::vector<int> arguments;
  for (mlir::BlockArgument argument : combiner.getArguments())
    arguments.push_back(
        graph.add({.kind = Kind::Argument, .dtype = dtypeOf(argument), .id = static_cast<int>(arguments.size())}));
  for (auto [k, node] : llvm::enumerate(evaluate(graph, combiner, arguments)))
    graph.add({.kind = Kind::Output, .dtype = graph[node].dtype, .operands = {node}, .id = static_cast<int>(k)});
  return graph.finished();
}

Combiner Flattener::combinerOf(mlir::Operation* op) {
  return {graphOf(op->getRegion(0).front()), foldOf(op)->identity, foldOf(op)->commutative};
}

Combiner Flattener::orderOf(SortOp sort) {
  DType dtype = dtypeOf(sort.getOperand(0));
  int& bits = space_.fold->bitCount = sort.getValue() ? Folding::digitBits : 8 * bytesOf(dtype);
  while (bits < 8 * bytesOf(dtype) &&
         !space_.holds(atLeast(std::int64_t{1} << bits, sort.getValueAttr().getValue()), false))
    bits += Folding::digitBits;
  return keyOrder(dtype, sort.getValue().has_value(), foldOf(sort)->reverse);
}

} // namespace weft::codegen

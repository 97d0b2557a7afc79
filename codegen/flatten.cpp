#include "codegen/flatten.h"

#include "codegen/flattener.h"
#include "codegen/products.h"
#include "dialects/externals.h"
#include "dialects/module.h"
#include "passes/fuse.h"

#include <llvm/Support/SaveAndRestore.h>

namespace weft::codegen {

using namespace dialect;
using Kind = Node::Kind;

namespace {
Node::Origin originOf(mlir::Operation* op) { return {op->getLoc().getAsOpaquePointer()}; }
} // namespace

void Flattener::run() {
  if (auto group = kernel_.yielded()[0].getDefiningOp<GroupOp>())
    return runGroup(group);
  Shape position = passes::KernelAxes::origin(space_.extents());
  for (auto [result, value] : llvm::zip(kernel_.getResults(), kernel_.yielded()))
    store(result, value, {position, {}});
  if (space_.is(Folding::Kind::Reduce))
    mergeReductions(graph_, space_.fold->combiners, emptiness());
  graph_ = graph_.finished();
  if (graph_.find(Kind::Product).empty())
    space_.products.reset();
  if (space_.products)
    arrangeProducts(space_, axes_.plane(), space_.fold ? std::optional(axes_.entry()) : std::nullopt,
                    axes_.streamed().value_or(0));
  if (space_.fold)
    arrangeFold();
}

void Flattener::store(mlir::Value result, mlir::Value value, const Site& site) {
  mlir::Operation* op = value.getDefiningOp();
  llvm::SaveAndRestore locate(graph_.origin, originOf(op));
  int element = valueAt(isWrite(op) ? op->getOperand(1) : value, site);
  Node node = access(Kind::Store, result, isWrite(op) ? follow(*Indexing::of(op), site) : site);
  if (auto scatter = llvm::dyn_cast<ScatterOp>(op); scatter && !scatter.getUnique()) {
    node.op = *plainOpOf(scatter.getCombiner());
  } else if (scatter && !scatter.getCombiner().empty()) {
    Node old = node;
    old.kind = Kind::Load;
    element = evaluate(graph_, scatter.getCombiner().front(), {widened(graph_.add(old)), element})[0];
  }
  node.operands = {cast(element, node.dtype)};
  graph_.add(std::move(node));
}

void Flattener::faultUnless(int condition, const Site& site, mlir::Operation* op) {
  int bad = graph_.apply(ScalarOp::And,
                         {holds(site.provided), graph_.apply(ScalarOp::Invert, {condition}, DType::Bool)}, DType::Bool);
  if (nestedLength_ && graph_.moving(axes_.nestedAxis(), Kind::Nested)[bad])
    bad = nest(bad, Combiner::plain(ScalarOp::Or, false), *nestedLength_);
  // What an entry reads is an error only if there is an entry.
  graph_.add({.kind = Kind::Fault, .operands = {bad}, .id = *faultNumber(op), .index = faultAxis_});
}

Node Flattener::access(Kind kind, mlir::Value tensor, const Site& site) {
  int id = storage_.bufferOf(tensor);
  BufferInfo& buffer = space_.buffers.try_emplace(id, storage_.describe(tensor)).first->second;
  buffer.written |= kind == Kind::Store;
  Size address = 0;
  for (auto [coordinate, stride, size] : llvm::zip(site.position, buffer.strides, buffer.shape))
    if (size != 1)
      address = address + coordinate * stride;
  return {.kind = kind, .dtype = buffer.dtype, .id = id, .index = cancelRemainders(address), .provided = site.provided};
}

int Flattener::valueAt(mlir::Value tensor, const Site& site) {
  mlir::Operation* op = tensor.getDefiningOp();
  if (!op || op->getParentOp() != kernel_)
    return widened(graph_.add(access(Kind::Load, tensor, site)));
  unsigned result = llvm::cast<mlir::OpResult>(tensor).getResultNumber();
  for (const auto& [known, nodes] : known_[op])
    if (known == site)
      return nodes[result];
  llvm::SaveAndRestore locate(graph_.origin, originOf(op));
  std::vector<int> nodes;
  if (auto map = llvm::dyn_cast<MapOp>(op))
    nodes = evaluate(graph_, map.body(), valuesAt(map.getInputs(), site));
  else if (foldOf(op))
    nodes = fold(op, site);
  else if (auto product = llvm::dyn_cast<ContractOp>(op))
    nodes = {contract(product, site)};
  else if (auto iota = llvm::dyn_cast<IotaOp>(op))
    nodes = {graph_.index(iota.getValue().getValue().substitute(IndexMap::at(site.position)))};
  else if (auto lookup = llvm::dyn_cast<SearchOp>(op))
    nodes = {graph_.add(search(lookup.getSorted(), lookup.getRight(), widened(storedAt(lookup.getKeys(), site)),
                               valuesAt(lookup.getRange(), site), site))};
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

std::vector<int> Flattener::valuesAt(mlir::ValueRange tensors, const Site& site) {
  std::vector<int> nodes;
  for (mlir::Value tensor : tensors)
    nodes.push_back(valueAt(tensor, site));
  return nodes;
}

std::vector<int> Flattener::evaluate(ElementGraph& graph, mlir::Block& body, const std::vector<int>& arguments) {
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
    mlir::Operation* op = value.getDefiningOp();
    std::vector<int> operands;
    llvm::transform(op->getOperands(), std::back_inserter(operands), nodeOf);
    llvm::SaveAndRestore locate(graph.origin, originOf(op));
    if (auto call = llvm::dyn_cast<CudaOp>(op)) {
      auto callee = std::make_shared<External>(externalOf(call));
      for (mlir::OpResult result : op->getResults())
        nodes[result] = graph.add({.kind = Kind::Call,
                                   .dtype = dtypeOf(result),
                                   .operands = operands,
                                   .id = static_cast<int>(result.getResultNumber()),
                                   .callee = callee});
      return nodes[value];
    }
    int node = graph.apply(*scalarOpOf(op), operands, dtypeOf(value));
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
      llvm::SaveAndRestore locate(graph.origin, originOf(&op));
      bool pinned =
          repeated && row == ScalarOp::Multiply && llvm::is_contained(body.back().getOperands(), op.getResult(0));
      nodes[op.getResult(0)] =
          pinned ? graph.add({Kind::Apply, dtype, *row, operands, Node::Unfused}) : graph.apply(*row, operands, dtype);
    } else if (llvm::isa<CudaOp>(op)) {
      nodeOf(op.getResult(0));
    }
  return nodesOf(body.back().getOperands());
}

int Flattener::check(CheckOp op, const Site& site) {
  int condition = valueAt(op.getCondition(), site), value = valueAt(op.getSource(), site);
  faultUnless(condition, site, op);
  return graph_.apply(ScalarOp::Where, {condition, value, zero(op)}, graph_[value].dtype);
}

Space flatten(KernelOp kernel, const Storage& storage, Guards& guards) {
  Space space(iterationShape(kernel.yielded()[0].getDefiningOp()), guards, storage.scalarSymbols());
  for (CountOp count : storage.counts())
    if (usesSymbol(kernel, count.getSymbol()))
      space.counts[count.getSymbol().str()] = storage.bufferOf(count.getTotal());
  Flattener(kernel, storage, space).run();
  return space;
}

} // namespace weft::codegen

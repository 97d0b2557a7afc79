#include "passes/cone.h"

#include "ir/external.h"

#include "passes/kernel_axes.h"
#include "passes/streams.h"

namespace weft::passes {
namespace {

using namespace dialect;

constexpr std::size_t maxLeaves = 16;
constexpr std::int64_t maxCost = 10000, searchCost = 150;

bool readsWhatIsWritten(mlir::Operation* reader, mlir::Operation* update) {
  if (!llvm::isa<ViewOp>(reader) || !llvm::isa<UpdateOp>(update))
    return false;
  Indexing read = *Indexing::of(reader), write = *Indexing::of(update);
  bool folds = read.map.boundary == Boundary::Edge || read.map.boundary == Boundary::Repeat ||
               read.map.boundary == Boundary::Mirror;
  return !folds && read.domain == write.domain && read.map.coordinates == write.map.coordinates;
}

bool permutes(mlir::Operation* op) {
  auto view = llvm::dyn_cast<ViewOp>(op);
  if (!view || view.getMap().getValue().boundary != Boundary::Unchecked)
    return false;
  const Shape &shape = shapeOf(view), &source = shapeOf(view.getSource());
  return product(shape) == product(source) &&
         KernelAxes(shape).axesLeftBy(view.getMap().getValue().coordinates, source) == std::vector<int>();
}

} // namespace

mlir::Operation* overwriterOf(mlir::Value value) {
  for (mlir::OpOperand& use : value.getUses())
    if (isWrite(use.getOwner()) && use.getOperandNumber() == 0)
      return use.getOwner();
  return nullptr;
}

std::int64_t ownCost(mlir::Operation* op) {
  std::int64_t cost = llvm::isa<SearchOp>(op) ? searchCost : 0;
  op->walk([&](mlir::Operation* inner) {
    if (std::optional<ScalarOp> row = scalarOpOf(inner))
      cost += instructionCost(*row, dtypeOf(inner->getOperand(0)));
    cost += llvm::isa<CudaOp>(inner) ? externalCost : 0;
  });
  return cost;
}

bool isLookedUp(mlir::OpOperand& use) {
  mlir::Operation* op = use.getOwner();
  if (llvm::isa<SearchOp, ExpandOp>(op))
    return use.getOperandNumber() == 0;
  return offsetsOf(op) && use.getOperandNumber() >= op->getNumResults();
}

bool mustStore(mlir::Operation* op) {
  return isWrite(op) || llvm::isa<GroupOp>(op) || llvm::any_of(op->getUses(), [](mlir::OpOperand& use) {
           return llvm::isa<ReturnOp, AssignOp, CountOp>(use.getOwner()) || isLookedUp(use) ||
                  (isWrite(use.getOwner()) && use.getOperandNumber() == 0);
         });
}

llvm::DenseMap<mlir::Operation*, Cone> computeCones(mlir::Block& body) {
  llvm::DenseMap<mlir::Operation*, Cone> cones;
  // What reading each value brings in: the cone of its op, or just itself if it is stored.
  llvm::DenseMap<mlir::Value, mlir::Operation*> stored;
  for (mlir::Value argument : body.getArguments())
    stored[argument] = overwriterOf(argument);
  for (mlir::Operation& op : body) {
    if (op.getNumResults() == 0 || isScalarOp(&op))
      continue;
    Cone cone;
    cone.cost = ownCost(&op);
    cone.narrowest = bytesOf(dtypeOf(op.getResult(0)));
    auto addLeaf = [&](mlir::Value leaf) {
      if (cone.leaves.size() < maxLeaves && !llvm::is_contained(cone.leaves, leaf))
        cone.leaves.push_back(leaf);
    };
    auto addOverwrite = [&](mlir::Operation* update, bool aligned) {
      if (update && op.isBeforeInBlock(update))
        cone.overwrites.try_emplace(update, true).first->second &= aligned;
    };
    for (mlir::Value operand : llvm::SetVector<mlir::Value>(op.operand_begin(), op.operand_end())) {
      if (auto found = stored.find(operand); found != stored.end()) {
        addLeaf(operand);
        addOverwrite(found->second, found->second && readsWhatIsWritten(&op, found->second));
        continue;
      }
      const Cone& inner = cones[operand.getDefiningOp()];
      cone.cost = std::min(cone.cost + inner.cost, maxCost);
      cone.expandCost = std::min(cone.expandCost + inner.expandCost, maxCost);
      cone.folds |= inner.folds && !streamWidth(operand.getDefiningOp());
      cone.streams |= inner.streams;
      if (inner.multiplies && (llvm::isa<MapOp>(op) || permutes(&op))) {
        cone.multiplies = true;
        cone.narrowest = std::min(cone.narrowest, inner.narrowest);
      }
      llvm::for_each(inner.leaves, addLeaf);
      for (auto [update, aligned] : inner.overwrites)
        addOverwrite(update, aligned && llvm::isa<MapOp>(op));
    }
    if (llvm::isa<ExpandOp>(op))
      cone.cost = cone.expandCost = searchCost;
    if (combines(&op)) {
      std::tie(cone.folds, cone.multiplies, cone.cost, cone.expandCost) =
          std::tuple(foldOf(&op) != nullptr, llvm::isa<ContractOp>(op), 1, 0);
      cone.streams = cone.folds && streamWidth(&op);
    }
    if (llvm::isa<ContractOp>(op))
      cone.leaves = {op.getResult(0)};
    cone.multiplies &= !cone.folds;
    cones[&op] = std::move(cone);
    if (mustStore(&op))
      for (mlir::Value result : op.getResults())
        stored[result] = overwriterOf(result);
  }
  return cones;
}

} // namespace weft::passes

#include "passes/insert_copies.h"

namespace weft::passes {

using namespace dialect;

namespace {

/// Later kernels read a count from its buffer, which nothing may then overwrite.
void isolate(CountOp count) {
  mlir::Value total = count.getTotal(), first = total;
  while (isWrite(first.getDefiningOp()))
    first = first.getDefiningOp()->getOperand(0);
  if (first.getDefiningOp() && llvm::none_of(total.getUsers(), llvm::IsaPred<UpdateOp, ScatterOp, AssignOp>))
    return;
  mlir::OpBuilder builder(count);
  total.replaceUsesWithIf(createCopy(builder, count.getLoc(), total), [&](mlir::OpOperand& use) {
    return use.getOwner() == count || llvm::isa<ReturnOp>(use.getOwner());
  });
}

} // namespace

void insertCopies(ProgramOp program) {
  mlir::Block& body = program.body();
  llvm::for_each(llvm::to_vector(body.getOps<CountOp>()), isolate);
  // Inserting an op makes MLIR renumber the block, so all questions of order are asked before the first copy.
  std::vector<mlir::OpOperand*> copies;

  llvm::DenseSet<mlir::Value> assigned;
  for (AssignOp assign : llvm::to_vector(body.getOps<AssignOp>()))
    if (assign.getTarget() == assign.getValue())
      assign.erase();
    else
      assigned.insert(assign.getTarget());

  // Maps each write to the first tensor in the chain whose buffer it shares.
  llvm::DenseMap<mlir::Value, mlir::Value> owners;
  auto ownerOf = [&](mlir::Value value) { return owners.lookup_or(value, value); };
  for (mlir::Operation* update : llvm::make_filter_range(llvm::make_pointer_range(body), isWrite)) {
    mlir::Value base = update->getOperand(0);
    bool readLater = llvm::any_of(base.getUses(), [&](mlir::OpOperand& use) {
      if (use.getOwner() == update)
        return use.getOperandNumber() > 0;
      bool isTarget = llvm::isa<AssignOp>(use.getOwner()) && use.getOperandNumber() == 0;
      return !isTarget && update->isBeforeInBlock(use.getOwner());
    });
    if (readLater || (llvm::isa<mlir::BlockArgument>(base) && !assigned.contains(base)))
      copies.push_back(&update->getOpOperand(0));
    else
      owners[update->getResult(0)] = ownerOf(base);
  }

  llvm::DenseSet<mlir::Value> claimed;
  auto claim = [&](mlir::OpOperand& use, mlir::Value destination) {
    mlir::Value owner = ownerOf(use.get());
    if (llvm::isa<mlir::BlockArgument>(owner) ? owner != destination : !claimed.insert(owner).second)
      copies.push_back(&use);
  };
  for (AssignOp assign : body.getOps<AssignOp>())
    claim(assign.getValueMutable(), assign.getTarget());
  for (mlir::OpOperand& use : body.back().getOpOperands())
    claim(use, {});

  mlir::Operation* end = assigned.empty() ? &body.back() : *body.getOps<AssignOp>().begin();
  for (mlir::OpOperand* use : copies) {
    mlir::OpBuilder builder(isWrite(use->getOwner()) ? use->getOwner() : end);
    use->set(createCopy(builder, use->getOwner()->getLoc(), use->get()));
  }
}

} // namespace weft::passes

#include "passes/simplify.h"

#include "ir/evaluate.h"

#include <mlir/IR/OperationSupport.h>

#include <cmath>

namespace weft::passes {
namespace {

using namespace dialect;

bool isExactly(mlir::Value value, double number) {
  std::optional<Scalar> constant = constantOf(value);
  return constant && !isComplex(constant->dtype()) && *constant == Scalar::fromReal(constant->dtype(), number);
}

/// Returns a simpler value that is bit for bit what the op gives, if there is one.
mlir::Value foldScalar(mlir::Operation* op) {
  mlir::OpBuilder builder(op);
  DType dtype = dtypeOf(op->getResult(0));
  if (auto size = llvm::dyn_cast<SizeOp>(op); size && size.getValue().getValue().isConstant())
    return createConstant(builder, op->getLoc(), size.getValue().getValue().constant());
  std::optional<ScalarOp> row = scalarOpOf(op);
  if (!row)
    return {};
  llvm::SmallVector<Scalar, 3> constants;
  for (mlir::Value operand : op->getOperands())
    if (auto constant = constantOf(operand))
      constants.push_back(*constant);
  if (constants.size() == op->getNumOperands())
    return createConstant(builder, op->getLoc(), evaluate(*row, constants, dtype));

  mlir::Value a = op->getOperand(0), b = op->getOperands().back();
  auto multiply = [&](mlir::Value x, mlir::Value y) {
    return createScalarOp(builder, op->getLoc(), ScalarOp::Multiply, {x, y}, dtype);
  };
  auto dropIdentity = [&](double identity) {
    return isExactly(b, identity) ? a : isExactly(a, identity) ? b : nullptr;
  };
  switch (*row) {
  // x + -0.0 -> x, but x + 0.0 stays: it turns -0.0 into 0.0.
  case ScalarOp::Add: return dropIdentity(-0.0);
  case ScalarOp::Subtract: return isExactly(b, 0) ? a : nullptr;
  case ScalarOp::And: return dtype == DType::Bool ? dropIdentity(1) : nullptr;
  case ScalarOp::Multiply: return dropIdentity(1);
  // x / 4 -> x * 0.25
  case ScalarOp::Divide: {
    int exponent = 0;
    if (!isFloat(dtype) || !constantOf(b) || std::abs(std::frexp(constants[0].real(), &exponent)) != 0.5 ||
        std::abs(exponent) > 100)
      return {};
    return multiply(a, createConstant(builder, op->getLoc(), Scalar::fromReal(dtype, 1 / constants[0].real())));
  }
  case ScalarOp::Pow: return isExactly(b, 2) ? multiply(a, a) : nullptr;
  case ScalarOp::Where: return constantOf(a) ? op->getOperand(constants[0].bits() ? 1 : 2) : nullptr;
  case ScalarOp::Cast:
  case ScalarOp::Bitcast: return dtypeOf(a) == dtype ? a : nullptr;
  default: return {};
  }
}

mlir::Value foldTensor(mlir::Operation* op) {
  if (isCopy(op))
    return op->getOperand(0);
  auto view = llvm::dyn_cast<ViewOp>(op);
  bool identity = view && view.getType() == view.getSource().getType() &&
                  view.getMap().getValue().coordinates == IndexMap::axes(shapeOf(view).size());
  return identity ? view.getSource() : mlir::Value();
}

/// Moves an op out of its body if it reads only constants and scalars from outside; the host then computes it once.
void hoistIfUniform(mlir::Operation* op) {
  mlir::Operation* owner = op->getParentOp();
  auto inside = [&](mlir::Value value) { return value.getParentBlock() == op->getBlock(); };
  if (llvm::isa<ConstantOp>(op) ||
      llvm::any_of(op->getOperands(), [&](mlir::Value v) { return inside(v) && !constantOf(v); }))
    return;
  for (mlir::Value operand : op->getOperands())
    if (inside(operand))
      operand.getDefiningOp()->moveBefore(owner);
  op->moveBefore(owner);
}

struct SameOp : llvm::DenseMapInfo<mlir::Operation*> {
  using Equivalence = mlir::OperationEquivalence;
  static unsigned getHashValue(mlir::Operation* op) {
    llvm::hash_code hash = llvm::hash_combine(op->getName(), llvm::hash_combine_range(op->getOperands()));
    op->walk([&](mlir::Operation* inner) {
      hash = llvm::hash_combine(hash, inner->hashProperties(), inner->getName());
      for (mlir::Value operand : inner->getOperands())
        if (operand.getParentBlock() == op->getBlock())
          hash = llvm::hash_combine(hash, operand);
    });
    return hash;
  }
  static bool isEqual(mlir::Operation* a, mlir::Operation* b) {
    auto real = [](mlir::Operation* op) { return op != getEmptyKey() && op != getTombstoneKey(); };
    return a == b ||
           (real(a) && real(b) &&
            Equivalence::isEquivalentTo(a, b, Equivalence::IgnoreLocations | Equivalence::IgnoreDiscardableAttrs));
  }
};

bool isDead(mlir::Operation& op) {
  auto count = llvm::dyn_cast<CountOp>(op);
  if (!count)
    return op.getNumResults() > 0 && op.use_empty();
  return std::none_of(std::next(op.getIterator()), op.getBlock()->end(),
                      [&](mlir::Operation& later) { return usesSymbol(&later, count.getSymbol()); });
}

void eraseDead(mlir::Block& block) {
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isDead(op))
      op.erase();
}

void eraseUnusedInputs(MapOp map) {
  for (unsigned k = map.getNumOperands(); k-- > 0;)
    if (map.body().getArgument(k).use_empty()) {
      map.body().eraseArgument(k);
      map->eraseOperand(k);
    }
}

void eraseUnusedPayloads(SortOp sort) {
  auto used = llvm::filter_to_vector(
      sort.getResults(), [](mlir::OpResult result) { return result.getResultNumber() == 0 || !result.use_empty(); });
  if (used.size() == sort.getNumResults())
    return;
  auto operands = llvm::map_to_vector(
      used, [&](mlir::OpResult result) -> mlir::Value { return sort.getOperand(result.getResultNumber()); });
  mlir::OpBuilder builder(sort);
  auto lighter = SortOp::create(builder, sort.getLoc(), mlir::ValueRange(operands).getTypes(), operands, sort.getFold(),
                                sort.getValueAttr());
  for (auto [old, now] : llvm::zip(used, lighter.getResults()))
    old.replaceAllUsesWith(now);
}

void foldAndHoist(mlir::Block& body) {
  for (mlir::Operation& op : llvm::make_early_inc_range(body.without_terminator()))
    if (mlir::Value simpler = foldScalar(&op))
      op.getResult(0).replaceAllUsesWith(simpler);
    else
      hoistIfUniform(&op);
  eraseDead(body);
}

void mergeRepeats(mlir::Block& block) {
  llvm::DenseSet<mlir::Operation*, SameOp> seen;
  for (mlir::Operation& op : llvm::make_early_inc_range(block.without_terminator())) {
    // Each empty tensor is to be written to, and sharing one would only bring a copy.
    if (op.getNumResults() == 0 || llvm::isa<EmptyOp>(op))
      continue;
    for (mlir::Region& region : op.getRegions())
      llvm::for_each(region, mergeRepeats);
    if (auto [first, added] = seen.insert(&op); !added) {
      op.replaceAllUsesWith(*first);
      op.erase();
    }
  }
}

void dissolve(KernelOp kernel) {
  kernel.replaceAllUsesWith(kernel.yielded());
  kernel.body().back().erase();
  kernel->getBlock()->getOperations().splice(kernel->getIterator(), kernel.body().getOperations());
  kernel.erase();
}

} // namespace

void simplify(ProgramOp program) {
  mlir::Block& body = program.body();
  llvm::for_each(llvm::to_vector(body.getOps<KernelOp>()), dissolve);
  for (mlir::Operation& op : body) {
    for (mlir::Region& region : op.getRegions())
      llvm::for_each(region, foldAndHoist);
    if (auto map = llvm::dyn_cast<MapOp>(op))
      eraseUnusedInputs(map);
    if (mlir::Value simpler = isScalarOp(&op) ? foldScalar(&op) : foldTensor(&op))
      op.getResult(0).replaceAllUsesWith(simpler);
  }
  for (AssignOp assign : llvm::to_vector(body.getOps<AssignOp>()))
    assign->moveBefore(body.getTerminator());
  eraseDead(body);
  mergeRepeats(body);
  llvm::for_each(llvm::to_vector(body.getOps<SortOp>()), eraseUnusedPayloads);
  eraseDead(body);
}

} // namespace weft::passes

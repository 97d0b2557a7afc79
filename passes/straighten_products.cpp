#include "passes/straighten_products.h"

#include "passes/composer.h"
#include "passes/cone.h"
#include "passes/plain_views.h"

#include <mlir/IR/IRMapping.h>

#include <numeric>

namespace weft::passes {
namespace {

using namespace dialect;

/// A tensor that is no view, and where in it each position of some view of it lies.
struct Origin {
  mlir::Value source;
  Shape coordinates;
};

Origin originOf(mlir::Value value, Shape position, const Facts& facts) {
  constexpr int deepest = 8;
  for (int depth = 0; depth < deepest && plainView(value); ++depth) {
    position = inSource(plainView(value), position);
    llvm::transform(position, position.begin(),
                    [&](const Size& size) { return cancelRemainders(facts.simplify(size)); });
    value = plainView(value).getSource();
  }
  return {value, position};
}

/// reshape(f(a @ b)) -> f(reshape(a) @ broadcast(b)), where the reshape splits the rows.
class Unflattener {
public:
  Unflattener(ViewOp view, const Guards& guards) : view_(view), guards_(guards), shape_(shapeOf(view)) {}

  bool run() {
    const Shape &flat = shapeOf(view_.getSource()), axes = IndexMap::axes(shape_.size());
    if (flat.size() != 2 || shape_.size() < 3 || flat[1] != shape_.back() || product(flat) != product(shape_) ||
        guards_.usesCount(product(shape_)))
      return false;
    row_ = linearise(Shape(axes.begin(), axes.end() - 1), Shape(shape_.begin(), shape_.end() - 1));
    if (view_.getMap().getValue().coordinates != Shape{row_, axes.back()} || !isFromProduct(view_.getSource(), 0))
      return false;
    view_.replaceAllUsesWith(rebuilt(view_, view_.getSource()));
    return true;
  }

private:
  static bool isFromProduct(mlir::Value value, int depth) {
    constexpr int deepest = 8;
    mlir::Operation* op = value.getDefiningOp();
    if (!value.hasOneUse() || !op || op->getNumResults() != 1 || depth > deepest)
      return false;
    return llvm::isa<ContractOp>(op) ||
           (llvm::isa<MapOp>(op) &&
            llvm::any_of(op->getOperands(), [&](mlir::Value operand) { return isFromProduct(operand, depth + 1); }));
  }

  mlir::Value read(mlir::Operation* user, mlir::Value value, const Shape& shape, const Shape& position) {
    Origin origin = originOf(value, position, guards_.facts().over(shape));
    return Composer(user).read(origin.source, shape, {origin.coordinates, Boundary::Unchecked});
  }

  mlir::Value rebuilt(mlir::Operation* user, mlir::Value value) {
    Shape axes = IndexMap::axes(shape_.size());
    if (!isFromProduct(value, 0))
      return read(user, value, shape_, {row_, axes.back()});
    mlir::Operation* op = value.getDefiningOp();
    Composer composer(op);
    mlir::IRMapping operands;
    if (auto product = llvm::dyn_cast<ContractOp>(op)) {
      Shape left = shape_, right = shape_;
      left.back() = right.end()[-2] = shapeOf(product.getLhs()).back();
      mlir::Value lhs = read(op, product.getLhs(), left, {row_, axes.back()}),
                  rhs = read(op, product.getRhs(), right, {axes.end()[-2], axes.back()});
      return composer.create<ContractOp>(composer.type(dtypeOf(value), shape_), lhs, rhs, product.getTf32());
    }
    for (mlir::Value operand : op->getOperands())
      if (!operands.contains(operand))
        operands.map(operand, rebuilt(op, operand));
    mlir::Value result = mlir::OpBuilder(op).clone(*op, operands)->getResult(0);
    result.setType(composer.type(dtypeOf(value), shape_));
    return result;
  }

  ViewOp view_;
  const Guards& guards_;
  Shape shape_;
  Size row_;
};

Shape permuted(const Shape& sizes, const std::vector<int>& order) {
  Shape result;
  llvm::transform(order, std::back_inserter(result), [&](int axis) { return sizes[axis]; });
  return result;
}

std::vector<int> inOrder(const Shape& shape) {
  std::vector<int> order(shape.size());
  std::ranges::iota(order, 0);
  return order;
}

/// Whether a tensor is computed here, and nothing else has a say in how it is laid out.
bool isFreeToLayOut(mlir::Value value, const Guards& guards) {
  return llvm::isa_and_nonnull<MapOp, ContractOp, ReduceOp>(value.getDefiningOp()) &&
         !mustStore(value.getDefiningOp()) && !guards.usesCount(product(shapeOf(value)));
}

/// Has all its readers take a tensor from a buffer that has its axes in this order, and lines of this length.
void storeAs(mlir::Value value, const std::vector<int>& order, const Size& lineLength) {
  Shape own = shapeOf(value), shape = permuted(own, order);
  shape.back() = lineLength;
  IndexMap places{permuted(IndexMap::axes(own.size()), order), Boundary::Unchecked};
  places.fill = places.fill.cast(dtypeOf(value));
  auto byOrder = [](mlir::Operation* a, mlir::Operation* b) { return a->isBeforeInBlock(b); };
  Composer composer(value.getDefiningOp() ? value.getDefiningOp()->getNextNode()
                                          : *llvm::min_element(value.getUsers(), byOrder));
  TensorType type = composer.type(dtypeOf(value), shape);
  auto stored = composer.create<UpdateOp>(type, composer.create<EmptyOp>(type), value, mlir::ValueRange(),
                                          composer.attribute<IndexMapAttr>(places));
  value.replaceAllUsesExcept(composer.read(stored, own, places), stored);
}

/// Where an operand reads a computed tensor through views that no strides describe, stores that with its axes in
/// an order in which strides do.
bool storeInOrder(mlir::OpOperand& operand, const Guards& guards) {
  constexpr std::size_t mostAxes = 5;
  Shape shape = shapeOf(operand.get());
  Facts facts = guards.facts().over(shape);
  Origin origin = originOf(operand.get(), IndexMap::axes(shape.size()), facts);
  Shape own = shapeOf(origin.source);
  if (!isFreeToLayOut(origin.source, guards) || own.size() > mostAxes)
    return false;
  std::vector<int> order = inOrder(own);
  auto isStrided = [&] {
    Size address = linearise(permuted(origin.coordinates, order), permuted(own, order));
    return isLinear(cancelRemainders(facts.simplify(address)), facts);
  };
  if (isStrided())
    return false;
  // The last axis stays, so that what makes the tensor still writes whole vectors.
  do {
    if (!std::next_permutation(order.begin(), order.end() - 1))
      return false;
  } while (!isStrided());
  storeAs(origin.source, order, own.back());
  return true;
}

} // namespace

bool straightenProducts(ProgramOp program, const Guards& guards) {
  bool changed = false;
  for (ContractOp product : llvm::to_vector(program.body().getOps<ContractOp>()))
    for (mlir::OpOperand& operand : product->getOpOperands())
      changed |= storeInOrder(operand, guards);
  for (ViewOp view : llvm::to_vector(program.body().getOps<ViewOp>()))
    changed |= plainView(view) && Unflattener(view, guards).run();
  return changed;
}

void alignOperands(ProgramOp program, Guards& guards, llvm::ArrayRef<Layout> layouts) {
  constexpr int chunk = 8, longLine = 512, manyElements = 1 << 22;
  llvm::MapVector<mlir::Value, int> readers;
  for (ContractOp product : program.body().getOps<ContractOp>())
    for (mlir::Value operand : product->getOperands()) {
      while (plainView(operand))
        operand = plainView(operand).getSource();
      ++readers[operand];
    }
  auto isDenseArgument = [&](mlir::Value value) {
    auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
    return argument && layouts[argument.getArgNumber()].strides == Layout::dense(shapeOf(value).size(), true).strides &&
           llvm::all_of(value.getUsers(), llvm::IsaPred<ViewOp, ContractOp>);
  };
  for (auto [value, count] : readers) {
    const Shape& shape = shapeOf(value);
    if (count < 2 || shape.size() < 2 || bytesOf(dtypeOf(value)) != 2 ||
        !(isFreeToLayOut(value, guards) || isDenseArgument(value)) ||
        !guards.holds(atLeast(product(shape), manyElements)) || !guards.holds(atLeast(shape.back(), longLine)) ||
        guards.holds(same(mod(shape.back(), chunk), 0)))
      continue;
    storeAs(value, inOrder(shape), ceilDiv(shape.back(), chunk) * chunk);
  }
}

} // namespace weft::passes

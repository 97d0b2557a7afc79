#include "passes/plan_contracts.h"

#include "passes/composer.h"
#include "passes/streams.h"

namespace weft::passes {
namespace {

using namespace dialect;

bool fillsTiles(ContractOp contract, Guards& guards) {
  constexpr int fewElements = 64;
  Shape shape = guards.most(shapeOf(contract));
  const Size &rows = shape[shape.size() - 2], &columns = shape.back();
  // The other operand's matrices may all be one, and then their rows make one matrix too.
  auto isRepeated = [](mlir::Value operand) {
    auto view = operand.getDefiningOp<ViewOp>();
    return view && shapeOf(operand).size() > 2 && shapeOf(view.getSource()).size() == 2;
  };
  Size batch = product(std::span(shape).first(shape.size() - 2));
  Size height = isRepeated(contract.getRhs()) ? batch * rows : rows;
  return guards.holds(atLeast(min(height, columns), 2)) && guards.holds(atLeast(height * columns, fewElements + 1));
}

void replaceByReduce(ContractOp contract) {
  Composer composer(contract);
  Shape shape = shapeOf(contract), axes = IndexMap::axes(shape.size() + 1);
  int depth = static_cast<int>(shape.size());
  shape.push_back(shapeOf(contract.getLhs()).back());
  Values factors;
  for (mlir::OpOperand& operand : contract->getOpOperands())
    factors.push_back(composer.read(operand.get(), shape,
                                    {ContractOp::positionIn(operand.getOperandNumber(), axes), Boundary::Unchecked}));
  DType dtype = dtypeOf(contract), wide = computeType(dtype);
  Values terms = composer.map(shape, factors, dtype, [&](mlir::ValueRange x) {
    return Values{composer.apply(ScalarOp::Multiply, {composer.cast(x[0], wide), composer.cast(x[1], wide)})};
  });
  auto reduce = composer.create<ReduceOp>(contract.getType(), terms,
                                          composer.attribute<FoldAttr>(Fold{{depth}, {Scalar(0).cast(wide)}, true}));
  contract.replaceAllUsesWith(composer.withCombiner(reduce, [&](mlir::ValueRange a, mlir::ValueRange b) {
    return Values{composer.apply(ScalarOp::Add, {a[0], b[0]})};
  })[0]);
  contract.erase();
}

} // namespace

void planContracts(ProgramOp program, Guards& guards, const Target& target) {
  bool hasTiles = !target.isCuda() || target.sm >= 80;
  if (hasTiles)
    markStreams(program, guards);
  for (ContractOp contract : llvm::to_vector(program.body().getOps<ContractOp>()))
    if (!streamWidth(contract) && (!hasTiles || !fillsTiles(contract, guards)))
      replaceByReduce(contract);
}

} // namespace weft::passes

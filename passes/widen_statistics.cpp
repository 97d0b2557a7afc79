#include "passes/widen_statistics.h"

#include "passes/composer.h"
#include "passes/streams.h"

namespace weft::passes {
namespace {

using namespace dialect;

Shape withoutOnes(Shape shape) {
  std::erase(shape, Size(1));
  return shape;
}

/// For each tensor, the latest reduce over whole rows that it is made from by maps and views alone.
llvm::DenseMap<mlir::Value, ReduceOp> latestReductions(mlir::Block& body) {
  llvm::DenseMap<mlir::Value, ReduceOp> latest;
  for (mlir::Operation& op : body) {
    auto found = llvm::dyn_cast<ReduceOp>(op);
    if (found ? foldOf(found)->ragged : !llvm::isa<MapOp, ViewOp>(op))
      continue;
    for (mlir::Value operand : op.getOperands())
      if (ReduceOp other = latest.lookup(operand); other && (!found || found->isBeforeInBlock(other)))
        found = other;
    for (mlir::Value result : op.getResults())
      latest[result] = found;
  }
  return latest;
}

mlir::Value widen(mlir::Value statistic, const Shape& rows, const std::vector<int>& folded) {
  // Any later, and it would come after kernels that read the rows, whose own kernel it could then not join.
  if (auto view = statistic.getDefiningOp<ViewOp>())
    view->moveAfter(view->getOperand(0).getDefiningOp());
  Composer composer(statistic.getDefiningOp()->getNextNode());
  Shape position;
  IndexMap map{{}, Boundary::Unchecked};
  for (int axis = 0; axis < std::ssize(rows); ++axis)
    if (rows[axis] != 1 && !llvm::is_contained(folded, axis))
      position.push_back(IndexMap::axis(axis));
  for (auto next = position.begin(); const Size& size : shapeOf(statistic))
    map.coordinates.push_back(size == 1 ? 0 : *next++);
  mlir::Value wide = composer.read(statistic, rows, map);
  map.fill = map.fill.cast(dtypeOf(statistic));
  for (int axis : folded)
    map.provided.push_back(-IndexMap::axis(axis));
  return composer.create<ScatterOp>(statistic.getType(), composer.create<EmptyOp>(statistic.getType()), wide,
                                    mlir::ValueRange(), composer.attribute<IndexMapAttr>(map), true);
}

} // namespace

void widenStatistics(ProgramOp program, Guards& guards) {
  llvm::DenseMap<mlir::Value, ReduceOp> latest = latestReductions(program.body());
  auto alongRows = [](ReduceOp reduce) {
    Shape rows = shapeOf(reduce.getOperand(0));
    // What is written of a stream is the rows of its last contract.
    if (std::optional<Size> width = streamWidth(reduce))
      rows.back() = *width;
    return std::pair(rows, foldOf(reduce)->axes);
  };
  std::vector<std::pair<Shape, std::vector<int>>> written;
  for (mlir::Value result : program.yielded())
    if (ReduceOp reduce = latest.lookup(result); reduce && shapeOf(result) == alongRows(reduce).first)
      written.push_back(alongRows(reduce));

  for (mlir::OpOperand& use : program.body().back().getOpOperands()) {
    ReduceOp reduce = latest.lookup(use.get());
    if (!reduce || (!streamWidth(reduce) && !llvm::is_contained(written, alongRows(reduce))) ||
        llvm::any_of(use.get().getUsers(), llvm::IsaPred<CountOp>))
      continue;
    auto [rows, folded] = alongRows(reduce);
    if (shapeOf(use.get()) != rows && withoutOnes(shapeOf(use.get())) == withoutOnes(shapeOf(reduce.getResult(0))) &&
        llvm::all_of(folded, [&](int axis) { return guards.holds(atLeast(rows[axis], 1)); }))
      use.set(widen(use.get(), rows, folded));
  }
}

} // namespace weft::passes

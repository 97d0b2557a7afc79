#include "passes/padding.h"

#include "passes/composer.h"
#include "passes/plain_views.h"

namespace weft::passes {

using namespace dialect;

llvm::SmallVector<mlir::Type> padResults(ProgramOp program, const Guards& guards) {
  llvm::SmallVector<mlir::Type> types(program.yielded().getTypes());
  for (mlir::OpOperand& use : program.body().back().getOpOperands()) {
    ViewOp view = plainView(use.get());
    if (!view || view.getMap().getValue().coordinates != IndexMap::axes(shapeOf(view).size()) ||
        guards.most(shapeOf(view)) != guards.most(shapeOf(view.getSource())))
      continue;
    use.set(view.getSource());
    if (view.use_empty())
      view.erase();
  }
  return types;
}

void trimResults(ProgramOp program, mlir::TypeRange types) {
  Composer composer(&program.body().back());
  for (auto [use, type] : llvm::zip(program.body().back().getOpOperands(), types))
    if (const Shape& shape = llvm::cast<TensorType>(type).getShape(); shape != shapeOf(use.get()))
      use.set(composer.read(use.get(), shape, {IndexMap::axes(shape.size()), Boundary::Unchecked}));
}

} // namespace weft::passes

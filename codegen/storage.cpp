#include "codegen/storage.h"

namespace weft::codegen {

using namespace dialect;

Storage::Storage(ProgramOp program, const Guards& guards, std::span<const Layout> layouts, bool anyStrides,
                 bool alignedScratch)
    : guards_(guards), layouts_(layouts), argumentCount_(static_cast<int>(program.body().getNumArguments())),
      alignedScratch_(alignedScratch), counts_(program.body().getOps<CountOp>()) {
  using Source = HostScalar::Source;
  auto add = [&](mlir::Value value, HostScalar line) {
    line.dtype = dtypeOf(value);
    lines_[value] = static_cast<int>(scalars_.size());
    scalars_.push_back(std::move(line));
  };
  for (const auto& [index, value, extra] :
       llvm::enumerate(program.body().getArguments(), program.getHeader().getValue().arguments))
    if (!isTensor(value)) {
      add(value, {.source = Source::Argument, .operands = {static_cast<int>(index)}});
      scalarSymbols_.insert(extra.name);
    }
  // One that is also a tensor's size, or bounds one or a group, has size classes, as any other size has.
  auto noteSize = [&](const Size& size) {
    std::erase_if(scalarSymbols_, [&](const std::string& name) { return size.uses(name); });
  };
  program.walk([&](mlir::Operation* op) {
    if (auto group = llvm::dyn_cast<GroupOp>(op))
      noteSize(guards.most(group.getValue().getValue()));
    for (mlir::Value tensor : llvm::concat<mlir::Value>(op->getOperands(), op->getResults()))
      for (const Size& size : isTensor(tensor) ? guards.most(shapeOf(tensor)) : Shape())
        noteSize(size);
  });
  for (std::size_t buffer = 0; anyStrides && buffer < layouts.size(); ++buffer)
    for (int axis = 0; axis < maxRank; ++axis)
      scalarSymbols_.insert(Layout::strideSymbol(buffer, axis));
  for (mlir::Operation& op : program.body()) {
    if (!isScalarOp(&op) || llvm::isa<CudaOp>(op) ||
        !llvm::all_of(op.getOperands(), [&](mlir::Value operand) { return hasLine(operand); }) ||
        llvm::any_of(sizesOf(&op), [&](const Size& size) { return guards.usesCount(size); }))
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
  Shape shape = guards_.most(shapeOf(tensor));
  Layout layout = buffer < layouts_.size() ? layouts_[buffer] : Layout::dense(shape.size(), alignedScratch_);
  return {dtypeOf(tensor), shape, layout.symbolicStrides(shape, buffer), layout.aligned};
}

} // namespace weft::codegen

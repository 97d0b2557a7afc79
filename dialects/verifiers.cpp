#include "dialects/module.h"
#include "dialects/syntax.h"

#include <set>

namespace weft::dialect {
namespace {

using mlir::LogicalResult;
using mlir::success;

LogicalResult verifyIndexing(mlir::Operation* op) {
  Indexing indexing = *Indexing::of(op);
  const Shape& target = shapeOf(indexing.target);
  bool writes = llvm::isa<UpdateOp>(op);
  if (indexing.map.coordinates.size() != target.size())
    return reject(op, "gives {} coordinates for {}", indexing.map.coordinates.size(),
                  shortType(indexing.target.getType()));
  if (!writes && !indexing.map.provided.empty())
    return reject(op, "takes no `if`; only update does");
  for (mlir::Value index : indexing.indices) {
    if (!isInteger(dtypeOf(index)))
      return reject(op, "needs integer indices, not {}", dtypeOf(index));
    if (!shapeOf(index).empty() && (writes || shapeOf(index) != indexing.domain))
      return reject(op, "has an index of shape {}, but it must be []{}", toString(shapeOf(index)),
                    writes ? "" : " or " + toString(indexing.domain));
  }
  return success();
}

LogicalResult verifyYield(mlir::Operation* op, mlir::Block& body, mlir::TypeRange expected) {
  auto yield = body.empty() ? YieldOp() : llvm::dyn_cast<YieldOp>(body.back());
  if (!yield || expected.empty() || yield.getNumOperands() != expected.size())
    return reject(op, "must end by yielding {} value(s)", std::max<std::size_t>(expected.size(), 1));
  for (auto [value, type] : llvm::zip(yield.getValues(), expected))
    if (value.getType() != type)
      return reject(yield, "gives {} where {} is expected", shortType(value.getType()), shortType(type));
  return success();
}

bool isTensorOp(mlir::Operation* op) {
  return llvm::isa<MapOp, ReduceOp, ScanOp, IotaOp, ViewOp, GatherOp, UpdateOp>(op);
}

LogicalResult verifyBodyOps(mlir::Block& body, llvm::function_ref<bool(mlir::Operation*)> allowed) {
  for (mlir::Operation& op : body.without_terminator())
    if (!isScalarOp(&op) && !allowed(&op))
      return reject(&op, "cannot stand inside a {}", body.getParentOp()->getName().stripDialect().str());
  return success();
}

LogicalResult verifyFold(mlir::Operation* op) {
  const Fold& fold = *foldOf(op);
  mlir::Block& body = op->getRegion(0).front();
  llvm::SmallVector<mlir::Type> state;
  for (mlir::Value input : op->getOperands())
    state.push_back(scalarType(op->getContext(), computeType(dtypeOf(input))));
  if (failed(verifyYield(op, body, state)))
    return mlir::failure();
  if (state.size() > maxStateMembers)
    return reject(op, "has a state of {} values; the limit is {}", state.size(), maxStateMembers);
  const Shape& shape = shapeOf(op->getOperand(0));
  bool rising = std::ranges::adjacent_find(fold.axes, std::greater_equal()) == fold.axes.end();
  if (!rising || llvm::any_of(fold.axes, [&](int axis) { return axis < 0 || axis >= std::ssize(shape); }))
    return reject(op, "needs axes in rising order, from 0 to {}, not ({})", std::ssize(shape) - 1,
                  fmt::join(fold.axes, ", "));
  if (llvm::isa<ScanOp>(op) && fold.axes.size() != 1)
    return reject(op, "runs over one axis, not {}", fold.axes.size());
  return verifyBodyOps(body, [](mlir::Operation*) { return false; });
}

/// Every size that an op holds, with the names that are bound there.
std::pair<Shape, Size::Substitution> sizesOf(mlir::Operation* op) {
  Shape sizes;
  Size::Substitution bound;
  for (mlir::Value result : op->getResults())
    if (isTensor(result))
      llvm::append_range(sizes, shapeOf(result));
  if (auto size = op->getAttrOfType<SizeAttr>("value"))
    sizes.push_back(size.getValue());
  if (llvm::isa<IotaOp>(op))
    bound = IndexMap::at(shapeOf(op->getResult(0)));
  if (auto indexing = Indexing::of(op)) {
    llvm::append_range(sizes, llvm::concat<const Size>(indexing->map.coordinates, indexing->map.provided));
    bound = IndexMap::at(indexing->domain, Shape(indexing->indices.size()));
  }
  return {sizes, bound};
}

LogicalResult verifySymbols(ProgramOp program) {
  Signature signature = signatureOf(program);
  std::vector<std::string> list = signature.symbols();
  std::set<std::string> symbols(list.begin(), list.end());
  auto check = [&](mlir::Operation* op, const Shape& sizes, const Size::Substitution& bound) {
    for (const Size& size : sizes)
      if (size.anySymbol([&](const std::string& name) {
            return !symbols.contains(name) && !bound.contains(name) &&
                   failed(reject(
                       op, "uses the size {}, which is neither a dimension of an argument nor an i64 argument", name));
          }))
        return mlir::WalkResult::interrupt();
    return mlir::WalkResult::advance();
  };
  Shape declared;
  for (const Parameter& argument : signature.arguments) {
    llvm::append_range(declared, argument.shape);
    declared.push_back(argument.below.value_or(0));
  }
  for (const Condition& requirement : signature.requirements)
    declared.push_back(requirement.value);
  for (const auto& [name, value] : signature.exampleSizes)
    declared.push_back(Size::symbol(name));
  for (const std::string& name : symbols)
    if (!isIdentifier(name))
      return reject(program, "has a size named {}; use letters, digits and _ only", name);
  if (check(program, declared, {}).wasInterrupted())
    return mlir::failure();
  mlir::WalkResult result = program.walk([&](mlir::Operation* op) {
    auto [sizes, bound] = sizesOf(op);
    return check(op, sizes, bound);
  });
  return success(!result.wasInterrupted());
}

} // namespace

LogicalResult ProgramOp::verify() {
  for (const Header::Argument& argument : getHeader().getValue().arguments)
    if (!isIdentifier(argument.name))
      return reject(*this, "has an argument named %{}; use a letter or _, then letters, digits and _", argument.name);
  if (body().empty() || !llvm::isa<ReturnOp>(body().back()))
    return reject(*this, "must end with a return");
  return success();
}

LogicalResult ProgramOp::verifyRegions() {
  if (failed(verifyBodyOps(body(),
                           [](mlir::Operation* op) { return isTensorOp(op) || llvm::isa<KernelOp, AssignOp>(op); })))
    return mlir::failure();
  llvm::DenseSet<mlir::Value> assigned;
  for (AssignOp assign : body().getOps<AssignOp>())
    if (!assigned.insert(assign.getTarget()).second)
      return reject(assign, "is the second one to this argument");
  return verifySymbols(*this);
}

LogicalResult ReturnOp::verify() {
  if (getNames().size() != getValues().size())
    return reject(*this, "needs one name for each result");
  llvm::DenseSet<mlir::Attribute> seen;
  for (auto name : getNames().getAsRange<mlir::StringAttr>())
    if (!seen.insert(name).second)
      return reject(*this, "has two results named {}; rename one with `as`", name.str());
  return success();
}

LogicalResult AssignOp::verify() {
  if (!llvm::isa<mlir::BlockArgument>(getTarget()))
    return reject(*this, "can only write to an argument of the program");
  if (getTarget().getType() != getValue().getType())
    return reject(*this, "writes {} to {}", shortType(getValue().getType()), shortType(getTarget().getType()));
  return success();
}

LogicalResult MapOp::verifyRegions() {
  llvm::SmallVector<mlir::Type> expected;
  for (mlir::Value result : getResults())
    expected.push_back(scalarType(getContext(), computeType(dtypeOf(result))));
  if (failed(verifyYield(*this, body(), expected)))
    return mlir::failure();
  if (getNumOperands() + getNumResults() > maxMapOperands)
    return reject(*this, "has {} inputs and results; the limit is {}", getNumOperands() + getNumResults(),
                  maxMapOperands);
  if (body().getNumArguments() != getNumOperands())
    return reject(*this, "needs one scalar in its body for each input");
  for (mlir::Value tensor : llvm::concat<mlir::Value>(getInputs(), getResults()))
    if (shapeOf(tensor) != shapeOf(getResult(0)))
      return reject(*this, "needs equal shapes, not {} and {}", toString(shapeOf(tensor)),
                    toString(shapeOf(getResult(0))));
  return verifyBodyOps(body(), [](mlir::Operation*) { return false; });
}

LogicalResult ReduceOp::verifyRegions() { return verifyFold(*this); }

LogicalResult ScanOp::verifyRegions() { return verifyFold(*this); }

LogicalResult IotaOp::verify() { return dtypeOf(*this) == DType::I64 ? success() : reject(*this, "gives i64"); }

LogicalResult ViewOp::verify() { return verifyIndexing(*this); }

LogicalResult GatherOp::verify() {
  if (getIndices().empty())
    return reject(*this, "needs index tensors, as in `with (t = %ids : i32[n])`; without them it is a view");
  return verifyIndexing(*this);
}

LogicalResult UpdateOp::verify() {
  Boundary boundary = getMap().getValue().boundary;
  if (boundary != Boundary::Checked && boundary != Boundary::Unchecked && boundary != Boundary::Constant)
    return reject(*this, "is checked, unchecked or drop, not {}", boundary);
  if (dtypeOf(getValue()) != dtypeOf(getBase()))
    return reject(*this, "writes {} into {}", dtypeOf(getValue()), dtypeOf(getBase()));
  return verifyIndexing(*this);
}

LogicalResult KernelOp::verifyRegions() {
  if (getPlaces() && getPlacesAttr().getValue().size() != getNumResults())
    return reject(*this, "places all of its results or none");
  return success(succeeded(verifyYield(*this, body(), getResultTypes())) &&
                 succeeded(verifyBodyOps(body(), isTensorOp)));
}

} // namespace weft::dialect

#include "dialects/module.h"
#include "dialects/syntax.h"

#include <set>

namespace weft::dialect {
namespace {

using mlir::LogicalResult;
using mlir::success;

bool startsWith(const Shape& shape, llvm::ArrayRef<Size> start) {
  return llvm::ArrayRef(shape).take_front(start.size()) == start;
}

LogicalResult verifyIndexing(mlir::Operation* op) {
  Indexing indexing = *Indexing::of(op);
  const Shape& target = shapeOf(indexing.target);
  bool writes = isWrite(op);
  if (indexing.map.coordinates.size() != target.size())
    return reject(op, "gives {} coordinates for {}", indexing.map.coordinates.size(),
                  shortType(indexing.target.getType()));
  if (!writes && !indexing.map.provided.empty())
    return reject(op, "takes no `if`; only update and scatter do");
  for (mlir::Value index : indexing.indices) {
    if (!isInteger(dtypeOf(index)))
      return reject(op, "needs integer indices, not {}", dtypeOf(index));
    if (llvm::isa<UpdateOp>(op) && !shapeOf(index).empty())
      return reject(op, "has an index of shape {}, but it must be []; scatter takes others", toString(shapeOf(index)));
    if (!startsWith(indexing.domain, shapeOf(index)))
      return reject(op, "has an index of shape {}, but it must be {} or its leading axes", toString(shapeOf(index)),
                    toString(indexing.domain));
  }
  if (!writes)
    return success();
  Boundary boundary = indexing.map.boundary;
  if (boundary != Boundary::Checked && boundary != Boundary::Unchecked && boundary != Boundary::Constant)
    return reject(op, "is checked, unchecked or drop, not {}", boundary);
  if (dtypeOf(op->getOperand(1)) != dtypeOf(indexing.target))
    return reject(op, "writes {} into {}", dtypeOf(op->getOperand(1)), dtypeOf(indexing.target));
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
  return llvm::isa<MapOp, IotaOp, EmptyOp, CheckOp, SearchOp, ExpandOp, GroupOp, ContractOp>(op) || foldOf(op) ||
         Indexing::of(op);
}

LogicalResult verifyBodyOps(mlir::Block& body, llvm::function_ref<bool(mlir::Operation*)> allowed) {
  for (mlir::Operation& op : body.without_terminator())
    if (!isScalarOp(&op) && !allowed(&op))
      return reject(&op, "cannot stand inside a {}", body.getParentOp()->getName().stripDialect().str());
  return success();
}

LogicalResult verifyOffsets(mlir::Operation* op, mlir::Value offsets) {
  if (isInteger(dtypeOf(offsets)) && shapeOf(offsets).size() == 1)
    return success();
  return reject(op, "needs integer offsets with one axis, not {}", shortType(offsets.getType()));
}

LogicalResult verifyAxes(mlir::Operation* op) {
  const Fold& fold = *foldOf(op);
  if (op->getNumResults() == 0 || op->getNumResults() > maxStateMembers)
    return reject(op, "has a state of {} values; the limit is {}", op->getNumResults(), maxStateMembers);
  const Shape& shape = shapeOf(op->getOperand(0));
  bool rising = std::ranges::adjacent_find(fold.axes, std::greater_equal()) == fold.axes.end();
  if (!rising || llvm::any_of(fold.axes, [&](int axis) { return axis < 0 || axis >= std::ssize(shape); }))
    return reject(op, "needs axes in rising order, from 0 to {}, not ({})", std::ssize(shape) - 1,
                  fmt::join(fold.axes, ", "));
  if ((!llvm::isa<ReduceOp>(op) || fold.ragged) && fold.axes.size() != 1)
    return reject(op, "runs over one axis, not {}", fold.axes.size());
  return fold.ragged ? verifyOffsets(op, offsetsOf(op)) : success();
}

LogicalResult verifyCombiner(mlir::Operation* op, std::size_t firstResult = 0) {
  mlir::Block& body = op->getRegion(0).front();
  auto state = llvm::map_to_vector(op->getResults().drop_front(firstResult), [&](mlir::Value result) {
    return scalarType(op->getContext(), computeType(dtypeOf(result)));
  });
  return success(succeeded(verifyYield(op, body, state)) &&
                 succeeded(verifyBodyOps(body, [](mlir::Operation*) { return false; })));
}

/// The names that an op binds in its own sizes.
Size::Substitution namesBoundBy(mlir::Operation* op) {
  if (auto indexing = Indexing::of(op))
    return IndexMap::at(indexing->domain, Shape(indexing->indices.size()));
  return IndexMap::at(llvm::isa<IotaOp>(op) ? shapeOf(op->getResult(0)) : Shape());
}

LogicalResult verifySymbols(ProgramOp program) {
  Signature signature = signatureOf(program);
  std::vector<std::string> list = signature.symbols();
  std::set<std::string> symbols(std::from_range, list);
  auto check = [&](mlir::Operation* op, const Shape& sizes, const Size::Substitution& bound) {
    for (const Size& size : sizes)
      if (size.anySymbol([&](const std::string& name) {
            return !symbols.contains(name) && !bound.contains(name) &&
                   failed(reject(
                       op,
                       "uses the size {}, which is not a dimension of an argument, an i64 argument or an earlier count",
                       name));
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
    mlir::WalkResult checked = check(op, sizesOf(op), namesBoundBy(op));
    if (auto count = llvm::dyn_cast<CountOp>(op); count && !symbols.insert(count.getSymbol().str()).second)
      return mlir::WalkResult(reject(op, "names {}, which is already a size", count.getSymbol().str()));
    return checked;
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
  if (failed(verifyBodyOps(
          body(), [](mlir::Operation* op) { return isTensorOp(op) || llvm::isa<KernelOp, AssignOp, CountOp>(op); })))
    return mlir::failure();
  llvm::DenseSet<mlir::Value> assigned;
  for (AssignOp assign : body().getOps<AssignOp>())
    if (!assigned.insert(assign.getTarget()).second)
      return reject(assign, "is the second one to this argument");
  for (CountOp count : body().getOps<CountOp>())
    if (usesSymbol(&body().back(), count.getSymbol()) && !llvm::is_contained(yielded(), count.getTotal()))
      return reject(&body().back(),
                    "gives a tensor whose shape uses the count {}, so it must give that count's i64[] too",
                    count.getSymbol().str());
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

LogicalResult ReduceOp::verifyRegions() {
  return success(succeeded(verifyAxes(*this)) && succeeded(verifyCombiner(*this)));
}

LogicalResult ScanOp::verifyRegions() {
  return success(succeeded(verifyAxes(*this)) && succeeded(verifyCombiner(*this)));
}

LogicalResult SortOp::verify() {
  if (failed(verifyAxes(*this)))
    return mlir::failure();
  DType keys = dtypeOf(getOperand(0));
  if (isComplex(keys) || (getValue() && !isInteger(keys)))
    return reject(*this, "needs {} keys, not {}", getValue() ? "integer" : "real", keys);
  return success();
}

LogicalResult SearchOp::verify() {
  const Shape& sorted = shapeOf(getSorted());
  if (sorted.empty() || !startsWith(shapeOf(getKeys()), llvm::ArrayRef(sorted).drop_back()))
    return reject(*this, "looks along the last axis of {}, so the keys {} must start with its other axes",
                  toString(sorted), toString(shapeOf(getKeys())));
  if (isComplex(dtypeOf(getKeys())) || dtypeOf(getKeys()) != dtypeOf(getSorted()))
    return reject(*this, "needs one real dtype, not {} and {}", dtypeOf(getSorted()), dtypeOf(getKeys()));
  for (mlir::Value end : getRange())
    if (end.getType() != getType())
      return reject(*this, "needs a range of {}, not {}", shortType(getType()), shortType(end.getType()));
  return success();
}

LogicalResult ContractOp::verify() {
  Shape shape = shapeOf(getResult());
  bool fits = shape.size() >= 2 && shapeOf(getLhs()).size() == shape.size() && dtypeOf(getLhs()) == dtypeOf(getRhs());
  if (fits)
    shape.push_back(shapeOf(getLhs()).back());
  if (!fits || shapeOf(getLhs()) != positionIn(0, shape) || shapeOf(getRhs()) != positionIn(1, shape))
    return reject(*this, "needs [..., m, k] and [..., k, n] of one dtype, not {} and {}", shortType(getLhs().getType()),
                  shortType(getRhs().getType()));
  if (!canGive(dtypeOf(getLhs()), dtypeOf(getResult())))
    return reject(*this, "cannot give {} from {}", dtypeOf(getResult()), dtypeOf(getLhs()));
  return success();
}

Size ExpandOp::hintCount(int stride) { return floorDiv(shapeOf(getSegment())[0], stride) + 2; }

int ExpandOp::hintStride() {
  return getNear() && shapeOf(getNear()) == Shape{hintCount(coarseStride)} ? coarseStride : fineStride;
}

LogicalResult ExpandOp::verify() {
  if (shapeOf(getSegment()).size() != 1)
    return reject(*this, "gives one axis");
  auto hints = TensorType::get(getContext(), DType::I64, {hintCount(hintStride())});
  if (getNear() && getNear().getType() != hints)
    return reject(*this, "needs {} after `near`, not {}", shortType(hints), shortType(getNear().getType()));
  return verifyOffsets(*this, getOffsets());
}

LogicalResult GroupOp::verifyRegions() {
  const Shape& entries = shapeOf(getOperand(0));
  if (dtypeOf(getOperand(0)) != DType::I32 || entries.size() != 1 || shapeOf(getResult(0)).size() != 1)
    return reject(*this, "takes i32 keys along one axis and gives one axis, not {} and {}",
                  shortType(getOperand(0).getType()), toString(shapeOf(getResult(0))));
  if (values().size() > maxStateMembers)
    return reject(*this, "has a state of {} values; the limit is {}", values().size(), maxStateMembers);
  for (mlir::Value input : values())
    if (shapeOf(input) != entries)
      return reject(*this, "needs a value for each key, not {}", shortType(input.getType()));
  if (starts() && (!isInteger(dtypeOf(starts())) || shapeOf(starts()) != shapeOf(offsetsOf(*this))))
    return reject(*this, "needs as many integer offsets after `into` as after `in`, not {}",
                  shortType(starts().getType()));
  return success(succeeded(verifyOffsets(*this, offsetsOf(*this))) &&
                 (getCombiner().empty() || succeeded(verifyCombiner(*this, 1))));
}

LogicalResult CountOp::verify() {
  if (dtypeOf(getTotal()) != DType::I64 || !shapeOf(getTotal()).empty())
    return reject(*this, "takes i64[], not {}", shortType(getTotal().getType()));
  return isIdentifier(getSymbol()) ? success() : reject(*this, "needs a name of letters, digits and _");
}

LogicalResult CheckOp::verify() {
  if (dtypeOf(getCondition()) != DType::Bool || shapeOf(getCondition()) != shapeOf(getSource()))
    return reject(*this, "needs a condition of bool{}, not {}", toString(shapeOf(getSource())),
                  shortType(getCondition().getType()));
  return success();
}

LogicalResult IotaOp::verify() { return dtypeOf(*this) == DType::I64 ? success() : reject(*this, "gives i64"); }

LogicalResult ViewOp::verify() { return verifyIndexing(*this); }

LogicalResult GatherOp::verify() {
  if (getIndices().empty())
    return reject(*this, "needs index tensors, as in `with (t = %ids : i32[n])`; without them it is a view");
  return verifyIndexing(*this);
}

LogicalResult UpdateOp::verify() { return verifyIndexing(*this); }

LogicalResult ScatterOp::verifyRegions() {
  if (failed(verifyIndexing(*this)))
    return mlir::failure();
  Indexing indexing = *Indexing::of(*this);
  Shape axes = IndexMap::axes(indexing.domain.size());
  for (const Size& size : llvm::concat<const Size>(indexing.map.coordinates, indexing.map.provided))
    for (const Size& axis : llvm::drop_begin(axes, indexing.entryRank()))
      if (!getUnique() && indexing.usesEntry(size) && size.uses(toString(axis)))
        return reject(*this,
                      "mixes an index with an axis that the indices lack; give them that axis, or promise `unique`");
  return getCombiner().empty() ? success() : verifyCombiner(*this);
}

LogicalResult KernelOp::verifyRegions() {
  if (getPlaces() && getPlacesAttr().getValue().size() != getNumResults())
    return reject(*this, "places all of its results or none");
  return success(succeeded(verifyYield(*this, body(), getResultTypes())) &&
                 succeeded(verifyBodyOps(body(), isTensorOp)));
}

} // namespace weft::dialect

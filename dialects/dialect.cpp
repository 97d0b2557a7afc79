#include "dialects/dialect.h"

#include "ir/evaluate.h"
#include "ir/fail.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include <weft_dialect.cpp.inc>
#define GET_TYPEDEF_CLASSES
#include <weft_types.cpp.inc>
#define GET_ATTRDEF_CLASSES
#include <weft_attrs.cpp.inc>
#define GET_OP_CLASSES
#include <weft_ops.cpp.inc>

namespace weft::dialect {

void WeftDialect::initialize() {
  addTypes<
#define GET_TYPEDEF_LIST
#include <weft_types.cpp.inc>
      >();
  addAttributes<
#define GET_ATTRDEF_LIST
#include <weft_attrs.cpp.inc>
      >();
  addOperations<
#define GET_OP_LIST
#include <weft_ops.cpp.inc>
      >();
  addScalarOps();
}

mlir::Attribute WeftDialect::parseAttribute(mlir::DialectAsmParser& parser, mlir::Type /*type*/) const {
  parser.emitError(parser.getNameLoc(), "weft ops are written in their own syntax, not in the generic form");
  return {};
}

void WeftDialect::printAttribute(mlir::Attribute attribute, mlir::DialectAsmPrinter& printer) const {
  printer << attribute.getAbstractAttribute().getName().drop_front(getNamespace().size() + 1);
}

mlir::Type scalarType(mlir::MLIRContext* context, DType dtype) {
  mlir::Builder builder(context);
  switch (dtype) {
  case DType::Bool: return builder.getI1Type();
  case DType::F8E4M3: return mlir::Float8E4M3FNType::get(context);
  case DType::F8E5M2: return mlir::Float8E5M2Type::get(context);
  case DType::F16: return builder.getF16Type();
  case DType::BF16: return builder.getBF16Type();
  case DType::F32: return builder.getF32Type();
  case DType::F64: return builder.getF64Type();
  case DType::C64:
  case DType::C128: return mlir::ComplexType::get(scalarType(context, realType(dtype)));
  default:
    return mlir::IntegerType::get(context, 8 * bytesOf(dtype),
                                  isSigned(dtype) ? mlir::IntegerType::Signless : mlir::IntegerType::Unsigned);
  }
}

std::optional<DType> scalarDType(mlir::Type type) {
  if (type.isF32())
    return DType::F32;
  for (const DTypeInfo& row : dtypeTable)
    if (scalarType(type.getContext(), row.dtype) == type)
      return row.dtype;
  return std::nullopt;
}

DType dtypeOf(mlir::Value value) {
  if (auto tensor = llvm::dyn_cast<TensorType>(value.getType()))
    return tensor.getDtype();
  return scalarDType(value.getType()).value_or(DType::Bool);
}

bool isScalarOp(mlir::Operation* op) { return llvm::isa<ConstantOp, SizeOp, CudaOp>(op) || scalarOpOf(op); }

std::optional<Scalar> constantOf(mlir::Value value) {
  auto constant = value.getDefiningOp<ConstantOp>();
  return constant ? std::optional(constant.getValue().getValue()) : std::nullopt;
}

mlir::Value createConstant(mlir::OpBuilder& builder, mlir::Location location, const Scalar& value) {
  mlir::MLIRContext* context = builder.getContext();
  return ConstantOp::create(builder, location, scalarType(context, value.dtype()), ScalarAttr::get(context, value));
}

MapOp createMap(mlir::OpBuilder& builder, mlir::Location location, mlir::ValueRange inputs, mlir::TypeRange results) {
  auto map = MapOp::create(builder, location, results, inputs);
  mlir::Block& body = map.getRegion().emplaceBlock();
  for (mlir::Value input : inputs)
    body.addArgument(scalarType(builder.getContext(), computeType(dtypeOf(input))), location);
  return map;
}

mlir::Value createCopy(mlir::OpBuilder& builder, mlir::Location location, mlir::Value tensor) {
  MapOp map = createMap(builder, location, tensor, tensor.getType());
  auto inside = mlir::OpBuilder::atBlockEnd(&map.body());
  YieldOp::create(inside, location, map.body().getArguments());
  return map.getResult(0);
}

bool isCopy(mlir::Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  return map && map.getNumResults() == 1 && llvm::equal(map.getOperandTypes(), map.getResultTypes()) &&
         map.yielded()[0] == map.body().getArgument(0);
}

const Fold* foldOf(mlir::Operation* op) {
  return llvm::isa<ReduceOp, ScanOp, SortOp>(op) ? &op->getAttrOfType<FoldAttr>("fold").getValue() : nullptr;
}

Shape withoutAxes(const Shape& shape, llvm::ArrayRef<int> axes) {
  Shape kept;
  for (auto [axis, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(axes, static_cast<int>(axis)))
      kept.push_back(size);
  return kept;
}

mlir::Value offsetsOf(mlir::Operation* op) {
  if (auto expand = llvm::dyn_cast<ExpandOp>(op))
    return expand.getOffsets();
  return llvm::isa<GroupOp>(op) || (foldOf(op) && foldOf(op)->ragged) ? op->getOperands().back() : nullptr;
}

Shape reducedShape(Shape shape, const Fold& fold, mlir::Value offsets) {
  if (!fold.ragged)
    return withoutAxes(shape, fold.axes);
  for (auto [axis, size] : llvm::enumerate(shape))
    if (llvm::is_contained(fold.axes, static_cast<int>(axis)))
      size = product(shapeOf(offsets)) - 1;
  return shape;
}

std::optional<ScalarOp> plainOpOf(mlir::Region& combiner) {
  if (combiner.empty() || combiner.front().getOperations().size() != 2)
    return std::nullopt;
  mlir::Block& body = combiner.front();
  std::optional<ScalarOp> op = scalarOpOf(&body.front());
  bool plain = op && llvm::equal(body.back().getOperands(), body.front().getResults()) &&
               std::ranges::is_permutation(llvm::to_vector_of<mlir::Value>(body.front().getOperands()),
                                           llvm::to_vector_of<mlir::Value>(body.getArguments()));
  return plain && identityOf(*op, dtypeOf(body.getArgument(0))) ? op : std::nullopt;
}

std::optional<Indexing> Indexing::of(mlir::Operation* op) {
  if (isWrite(op))
    return Indexing{op, op->getAttrOfType<IndexMapAttr>("map").getValue(), op->getOperand(0),
                    op->getOperands().drop_front(2), shapeOf(op->getOperand(1))};
  if (auto view = llvm::dyn_cast<ViewOp>(op))
    return Indexing{op, view.getMap().getValue(), view.getSource(), op->getOperands().drop_front(), shapeOf(view)};
  if (auto gather = llvm::dyn_cast<GatherOp>(op))
    return Indexing{op, gather.getMap().getValue(), gather.getSource(), gather.getIndices(), shapeOf(gather)};
  return std::nullopt;
}

void Indexing::setMap(const IndexMap& replacement) const {
  op->setAttr("map", IndexMapAttr::get(op->getContext(), replacement));
}

std::size_t Indexing::entryRank() const {
  std::size_t rank = 0;
  for (mlir::Value index : indices)
    rank = std::max(rank, shapeOf(index).size());
  return rank;
}

bool Indexing::usesEntry(const Size& size) const {
  Size::Substitution names = IndexMap::at(Shape(entryRank()), Shape(indices.size()));
  return size.anySymbol([&](const std::string& name) { return names.contains(name); });
}

const Shape& iterationShape(mlir::Operation* op) {
  return shapeOf(isWrite(op) ? op->getOperand(1) : llvm::isa<GroupOp>(op) ? op->getOperand(0) : op->getResult(0));
}

bool ContractOp::canGive(DType operands, DType result) {
  return !(isFloat(operands) && bytesOf(operands) == 1) && promote(operands, result) == result &&
         (info(operands).category == info(result).category || (isInteger(operands) && isInteger(result)));
}

Shape ContractOp::positionIn(unsigned operand, Shape position) {
  position[position.size() - 2 - operand] = position.back();
  position.pop_back();
  return position;
}

std::int64_t GroupOp::mostKeys(llvm::ArrayRef<DType> values) {
  // Each slot has up to three words beside its values, and a quarter of the slots stay free.
  constexpr unsigned tableBytes = 64 << 10;
  unsigned slotBytes = 12;
  for (DType dtype : values)
    slotBytes += bytesOf(computeType(dtype));
  return std::bit_floor(tableBytes / slotBytes) / 4 * 3;
}

Shape sizesOf(mlir::Operation* op) {
  Shape sizes;
  for (mlir::Value value : llvm::concat<mlir::Value>(op->getOperands(), op->getResults()))
    if (isTensor(value))
      llvm::append_range(sizes, shapeOf(value));
  if (auto size = op->getAttrOfType<SizeAttr>("value"))
    sizes.push_back(size.getValue());
  if (auto indexing = Indexing::of(op))
    llvm::append_range(sizes, llvm::concat<const Size>(indexing->map.coordinates, indexing->map.provided));
  return sizes;
}

bool usesSymbol(mlir::Operation* op, std::string_view symbol) {
  llvm::SetVector<mlir::Operation*> reached;
  op->walk([&](mlir::Operation* inner) { reached.insert(inner); });
  for (std::size_t next = 0; next < reached.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
    if (llvm::any_of(sizesOf(reached[next]), [&](const Size& size) { return size.uses(symbol); }))
      return true;
    for (mlir::Value operand : reached[next]->getOperands())
      if (!isTensor(operand) && operand.getDefiningOp())
        reached.insert(operand.getDefiningOp());
  }
  return false;
}

void addCounts(ProgramOp program, Guards& guards) {
  for (CountOp count : program.body().getOps<CountOp>())
    guards.addCount(count.getSymbol().str(), count.getValue().getValue());
}

void substituteSizes(ProgramOp program, const Size::Substitution& values) {
  if (values.empty())
    return;
  mlir::MLIRContext* context = program.getContext();
  auto retype = [&](mlir::Value value) {
    if (isTensor(value))
      value.setType(TensorType::get(context, dtypeOf(value), substitute(shapeOf(value), values)));
  };
  llvm::for_each(program.body().getArguments(), retype);
  program.walk([&](mlir::Operation* op) {
    llvm::for_each(op->getResults(), retype);
    if (auto size = op->getAttrOfType<SizeAttr>("value"))
      op->setAttr("value", SizeAttr::get(context, size.getValue().substitute(values)));
    if (auto indexing = Indexing::of(op)) {
      IndexMap map = indexing->map;
      map.coordinates = substitute(map.coordinates, values);
      map.provided = substitute(map.provided, values);
      indexing->setMap(map);
    }
  });
  Header header = program.getHeader().getValue();
  for (Condition& requirement : header.requirements)
    requirement.value = requirement.value.substitute(values);
  std::erase_if(header.requirements,
                [](const Condition& c) { return c.value.isConstant() && c.passes(c.value.constant()); });
  for (Header::Argument& argument : header.arguments)
    if (argument.below)
      argument.below = argument.below->substitute(values);
  std::erase_if(header.exampleSizes, [&](const auto& entry) { return values.contains(entry.first); });
  program.setHeaderAttr(HeaderAttr::get(context, header));
}

std::string describe(mlir::Location location) {
  auto file = location->findInstanceOf<mlir::FileLineColLoc>();
  return file ? fmt::format("{}:{}", file.getFilename().str(), file.getLine()) : "";
}

std::string userOpAt(mlir::Location location) {
  auto named = llvm::dyn_cast<mlir::NameLoc>(location);
  return named ? named.getName().str() : "";
}

std::string suffix(mlir::Location location) {
  std::string place = describe(location);
  return place.empty() ? place : " (" + place + ")";
}

} // namespace weft::dialect

#include "ops/linalg/importer.h"

#include "ops/folds.h"

#include <weft/elementwise.h>

#include <llvm/Support/ScopedPrinter.h>
#include <mlir/Dialect/Affine/IR/AffineOps.h>
#include <mlir/Dialect/Complex/IR/Complex.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>
#include <mlir/IR/TypeUtilities.h>

namespace weft::ops {
namespace {

using mlir::func::FuncOp;

constexpr std::size_t maxDepth = 64;
constexpr std::int64_t maxOps = 1'000'000;

std::string placeOf(mlir::Location location) {
  auto file = location->findInstanceOf<mlir::FileLineColLoc>();
  return file ? fmt::format("{}:{}:{}: ", file.getFilename().str(), file.getLine(), file.getColumn()) : "";
}

FuncOp entryOf(mlir::Block& top, std::string_view fileName) {
  auto found = llvm::filter_to_vector(top.getOps<FuncOp>(), [](FuncOp f) { return f.isPublic() && !f.isExternal(); });
  if (auto* main = llvm::find_if(found, [](FuncOp f) { return f.getName() == "main"; }); main != found.end())
    return *main;
  if (found.size() != 1)
    fail("{}: expected exactly one weft.program or public func.func, or one named @main", fileName);
  return found[0];
}

/// The parser keeps where an argument's name is, but not the name.
std::string nameOf(mlir::BlockArgument argument, llvm::ArrayRef<llvm::StringRef> lines) {
  auto place = llvm::dyn_cast<mlir::FileLineColLoc>(argument.getLoc());
  llvm::StringRef text =
      place && place.getLine() - 1 < lines.size() ? lines[place.getLine() - 1].substr(place.getColumn() - 1) : "";
  std::string name = text.consume_front("%") ? text.take_until([](char c) { return c == ':' || c == ' '; }).str() : "";
  return dialect::isIdentifier(name) ? name : fmt::format("arg{}", argument.getArgNumber());
}

/// Frontends check that sizes agree with `cf.assert`.
std::optional<Condition> conditionOf(const Importer& in, mlir::Value test) {
  auto compare = test.getDefiningOp<mlir::arith::CmpIOp>();
  std::optional<Size> a, b;
  if (!compare || !(a = in[compare.getLhs()].asSize()) || !(b = in[compare.getRhs()].asSize()))
    return std::nullopt;
  switch (compare.getPredicate()) {
    using enum mlir::arith::CmpIPredicate;
  case eq: return same(*a, *b);
  case ne: return same(*a, *b).negated();
  case slt: return below(*a, *b);
  case sle: return atLeast(*b, *a);
  case sgt: return below(*b, *a);
  case sge: return atLeast(*a, *b);
  default: return std::nullopt;
  }
}

} // namespace

void allowUpstreamDialects(mlir::MLIRContext& context) {
  mlir::DialectRegistry registry;
  registry.insert<mlir::affine::AffineDialect, mlir::arith::ArithDialect, mlir::cf::ControlFlowDialect,
                  mlir::complex::ComplexDialect, mlir::func::FuncDialect, mlir::linalg::LinalgDialect,
                  mlir::math::MathDialect, mlir::scf::SCFDialect, mlir::tensor::TensorDialect>();
  context.appendDialectRegistry(registry);
}

Program importLinalg(mlir::Block& top, std::string_view text, std::string_view fileName) {
  FuncOp entry = entryOf(top, fileName);
  llvm::SmallVector<llvm::StringRef> lines;
  llvm::StringRef(text).ltrim("\xEF\xBB\xBF").split(lines, '\n');
  Builder builder(entry.getName().str());
  Importer in(builder);
  in.open(entry);
  std::vector<Tensor> arguments;
  for (mlir::BlockArgument argument : entry.getArguments()) {
    std::string name = nameOf(argument, lines);
    DType dtype = in.dtypeOf(argument.getType());
    auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(argument.getType());
    Shape shape;
    for (std::int64_t size : tensor ? tensor.getShape() : llvm::ArrayRef<std::int64_t>())
      shape.push_back(size >= 0 ? Size(size)
                                : Size::symbol(Trace::current().unusedName(fmt::format("{}_{}", name, shape.size()))));
    Tensor input = tensor ? builder.input(name, dtype, shape) : builder.scalar(name, dtype);
    arguments.push_back(tensor || input.asSize() ? input : astype(input, dtype));
  }
  if (!entry.getBody().hasOneBlock())
    in.unsupported("with branches");
  return builder.finish(in.import(entry.front(), arguments));
}

Importer::Importer(Builder& builder) {
  builder.setLocator([this]() -> std::pair<std::string, unsigned> {
    auto file = open_.back()->getLoc()->findInstanceOf<mlir::FileLineColLoc>();
    return {file ? file.getFilename().str() : "", file ? file.getLine() : 0};
  });
}

Tensor Importer::operator[](mlir::Value value) const {
  auto found = values_.find(value);
  if (found == values_.end())
    unsupported("with this use of a running result");
  return found->second;
}

Tensor Importer::operator[](mlir::OpFoldResult value) const {
  auto operand = llvm::dyn_cast<mlir::Value>(value);
  return operand ? (*this)[operand] : Tensor(*mlir::getConstantIntValue(value));
}

std::vector<Tensor> Importer::operator[](mlir::ValueRange values) const {
  std::vector<Tensor> tensors;
  for (mlir::Value value : values)
    tensors.push_back((*this)[value]);
  return tensors;
}

Size Importer::sizeOf(const Tensor& value) const {
  if (!value.asSize())
    unsupported("with a size that depends on data");
  return *value.asSize();
}

Shape Importer::sizesOf(llvm::ArrayRef<mlir::OpFoldResult> values) const {
  Shape sizes;
  for (mlir::OpFoldResult value : values)
    sizes.push_back(sizeOf((*this)[value]));
  return sizes;
}

DType Importer::dtypeOf(mlir::Type type) const {
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  mlir::Type element = tensor && !tensor.getEncoding() ? tensor.getElementType() : type;
  if (element.isSignedInteger())
    element = mlir::IntegerType::get(type.getContext(), element.getIntOrFloatBitWidth());
  std::optional<DType> dtype = element.isIndex() ? DType::I64 : dialect::scalarDType(element);
  if (!dtype)
    unsupported(fmt::format("on {}", llvm::to_string(type)));
  return *dtype;
}

void Importer::unsupported(std::string_view what) const {
  fail("{}{}{}{} is not supported", placeOf(open_.back()->getLoc()), open_.back()->getName().getStringRef().str(),
       what.empty() ? "" : " ", what);
}

void Importer::require(const Condition& condition, std::string_view otherwise) const {
  if (!decide(condition))
    fail("{}{}: {}", placeOf(open_.back()->getLoc()), open_.back()->getName().getStringRef().str(), otherwise);
}

void Importer::open(mlir::Operation* op) {
  open_.push_back(op);
  if (open_.size() > maxDepth || ++imported_ > maxOps)
    unsupported(fmt::format("more than {} calls deep, or after {} ops,", maxDepth, maxOps));
}

std::vector<Tensor> Importer::import(mlir::Block& block, const std::vector<Tensor>& arguments) {
  for (auto [argument, value] : llvm::zip(block.getArguments(), arguments))
    bind(argument, value);
  for (mlir::Operation& op : block.without_terminator())
    import(&op);
  return (*this)[mlir::ValueRange(block.back().getOperands())];
}

void Importer::import(mlir::Operation* op) {
  open(op);
  for (mlir::Type type : op->getOperandTypes())
    dtypeOf(type);
  std::optional<std::vector<Tensor>> results = resultsOf(op);
  if (!results)
    unsupported();
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *results)) {
    if (auto type = llvm::dyn_cast<mlir::RankedTensorType>(result.getType()))
      for (auto [declared, size] : llvm::zip(type.getShape(), value.shape()))
        require(declared < 0 ? Condition() : same(size, declared), "the sizes do not give the result's type");
    bind(result, converted(value, dtypeOf(result.getType())));
  }
  open_.pop_back();
}

std::optional<std::vector<Tensor>> Importer::resultsOf(mlir::Operation* op) {
  if (auto call = llvm::dyn_cast<mlir::func::CallOp>(op)) {
    auto callee = llvm::find_if(open_.front()->getBlock()->getOps<FuncOp>(),
                                [&](FuncOp f) { return f.getName() == call.getCallee(); });
    if (callee == open_.front()->getBlock()->getOps<FuncOp>().end() || !(*callee).getBody().hasOneBlock())
      unsupported("of a function with branches or no body");
    return import((*callee).front(), (*this)[mlir::ValueRange(call.getOperands())]);
  }
  if (auto assertion = llvm::dyn_cast<mlir::cf::AssertOp>(op)) {
    std::optional<Condition> condition = conditionOf(*this, assertion.getArg());
    if (!condition)
      unsupported("of anything but a comparison of sizes");
    require(*condition, assertion.getMsg());
    return std::vector<Tensor>();
  }
  if (std::optional<Tensor> result = importTensor(*this, op))
    return std::vector{*result};
  if (std::optional<Tensor> result = importScalar(*this, op, (*this)[mlir::ValueRange(op->getOperands())]))
    return std::vector{*result};
  return importStructured(*this, op);
}

} // namespace weft::ops

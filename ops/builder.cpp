#include "ops/aliases.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Verifier.h>

namespace weft {

using namespace dialect;

Tensor::Tensor(const Scalar& value) : state_(std::make_shared<State>(value.dtype(), true, value)) {}

Tensor::Tensor(const Size& size) {
  *this = size.isConstant() ? Tensor(Scalar(size.constant())) : Tensor(std::make_shared<State>(DType::I64, true, size));
}

DType Tensor::dtype() const { return state_->dtype; }

Shape Tensor::shape() const {
  if (!state_->cell())
    return {};
  Trace& trace = Trace::current();
  trace.checkOwner(*this);
  Shape shape = state_->steps.empty() ? shapeOf(state_->cell()->value) : state_->steps.back().shape;
  llvm::transform(shape, shape.begin(), [&](const Size& size) { return trace.resolve(size); });
  return shape;
}

int Tensor::rank() const { return static_cast<int>(shape().size()); }

bool Tensor::isScalar() const { return !state_->cell(); }

std::optional<Size> Tensor::asSize() const {
  if (const auto* size = std::get_if<Size>(&state_->source))
    return *size;
  const auto* literal = std::get_if<Scalar>(&state_->source);
  bool fits = literal && (isSigned(dtype()) || (isUnsigned(dtype()) && literal->integer() >= 0));
  return fits ? std::optional(Size(literal->integer())) : std::nullopt;
}

std::optional<Scalar> Tensor::asLiteral() const {
  const auto* literal = std::get_if<Scalar>(&state_->source);
  return literal ? std::optional(*literal) : std::nullopt;
}

std::optional<int> Tensor::asArgument() const {
  Trace::current().checkOwner(*this);
  return state_->cell() && state_->steps.empty() ? state_->cell()->argument : std::nullopt;
}

std::string Trace::unusedName(std::string_view wanted) const {
  std::string stem(wanted);
  std::ranges::replace_if(stem, [](char c) { return !llvm::isAlnum(c); }, '_');
  if (!isIdentifier(stem))
    stem.insert(0, "_");
  std::string name = stem;
  for (std::size_t n = names_.size(); names_.contains(name); ++n)
    name = fmt::format("{}_{}", stem, n);
  return name;
}

std::string Trace::freshName(std::string_view wanted) { return *names_.insert(unusedName(wanted)).first; }

mlir::Value Trace::addArgument(const std::string& name, mlir::Type type) {
  header_.arguments.push_back({name});
  return program_->body().addArgument(type, builder_.getUnknownLoc());
}

Builder::Builder(std::string name) : trace_(std::make_unique<Trace>(std::move(name))) {}
Builder::~Builder() = default;

void Builder::pause() { trace_->leave(); }
void Builder::resume() { trace_->enter(); }

bool Builder::isActive() { return Trace::currentOrNull() != nullptr; }

void Builder::setLocator(std::function<std::pair<std::string, unsigned>()> locator) {
  trace_->locator_ = std::move(locator);
}

Tensor Builder::input(std::string_view name, DType dtype, const Shape& shape) {
  Trace& trace = *trace_;
  if (shape.size() > maxRank)
    fail("{} has {} axes; the limit is {}", name, shape.size(), maxRank);
  for (const Size& size : shape)
    if (auto symbol = size.asSymbol(); symbol && trace.symbols_.insert(*symbol).second) {
      trace.names_.insert(*symbol);
      trace.dimensions_.emplace(*symbol, trace.dimensions_.size());
      trace.withoutExample_.insert(*symbol);
      trace.guards_.addSymbol(*symbol, 0, 0);
    }
  Tensor tensor = trace.wrap(trace.addArgument(trace.freshName(name), trace.type(dtype, shape)));
  tensor.state().cell()->argument = trace.header_.arguments.size() - 1;
  trace.cells_.push_back(std::get<std::shared_ptr<ops::Cell>>(tensor.state().source));
  return tensor;
}

Tensor Builder::input(std::string_view name, const Argument& example) {
  Trace& trace = *trace_;
  if (const auto* value = std::get_if<Scalar>(&example)) {
    Tensor tensor = scalar(name, value->dtype());
    if (value->dtype() == DType::I64) {
      trace.withoutExample_.erase(trace.header_.arguments.back().name);
      trace.guards_.addSymbol(trace.header_.arguments.back().name, value->integer(), std::nullopt);
    }
    return tensor;
  }
  const auto& buffer = std::get<Buffer>(example);
  Shape shape;
  for (std::int64_t size : buffer.shape()) {
    std::string symbol = trace.freshName(fmt::format("n{}", trace.dimensions_.size()));
    trace.symbols_.insert(symbol);
    trace.dimensions_.emplace(symbol, trace.dimensions_.size());
    trace.guards_.addSymbol(symbol, size, 0);
    shape.push_back(Size::symbol(symbol));
  }
  return input(name, buffer.dtype, shape);
}

Tensor Builder::scalar(std::string_view name, DType dtype) {
  Trace& trace = *trace_;
  std::string unique = trace.freshName(name);
  mlir::Value value = trace.addArgument(unique, scalarType(trace.context(), dtype));
  if (dtype == DType::I64) {
    trace.symbols_.insert(unique);
    trace.withoutExample_.insert(unique);
    return Size::symbol(unique);
  }
  return trace.wrapScalar(ops::convert(trace, value, computeType(dtype)), dtype, true);
}

Program Builder::finish(const std::vector<Tensor>& results) {
  Trace& trace = *trace_;
  if (Trace::currentOrNull() != &trace)
    fail("this builder has finished, or another one on this thread is still open");
  llvm::SmallVector<mlir::Value> values;
  llvm::SmallVector<mlir::Attribute> names;
  for (const Tensor& result : results) {
    names.push_back(trace.builder_.getStringAttr(fmt::format("out{}", values.size())));
    values.push_back(ops::read(trace, result));
  }
  for (const auto& [name, total] : trace.counts_) {
    auto uses = [&](mlir::Value value) {
      return llvm::any_of(shapeOf(value), [&](const Size& size) { return size.uses(name); });
    };
    if (llvm::any_of(values, uses) && !llvm::is_contained(values, total)) {
      names.push_back(trace.builder_.getStringAttr(name));
      values.push_back(total);
    }
  }
  for (const auto& cell : trace.cells_)
    if (mlir::Value argument = trace.program_->body().getArgument(*cell->argument); cell->value != argument)
      AssignOp::create(trace.builder_, cell->value.getLoc(), argument, cell->value);
  ReturnOp::create(trace.builder_, trace.location_, values, trace.builder_.getArrayAttr(names));
  trace.finished_ = true;

  trace.header_.requirements = trace.guards_.recorded();
  trace.program_->setHeaderAttr(HeaderAttr::get(trace.context(), trace.header_));
  trace.settle();
  expectSuccess(trace.context(), Error::Kind::BadInput, [&] { return mlir::verify(*trace.program_); });
  return freeze(*trace.program_);
}

} // namespace weft

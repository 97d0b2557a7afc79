#include "codegen/kernel.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/TypeUtilities.h>

namespace weft::codegen {
namespace {

namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;

llvm::SmallVector<mlir::Value> unwrap(llvm::ArrayRef<Val> values) {
  return llvm::map_to_vector(values, [](Val value) { return value.value(); });
}

} // namespace

Kernel::Kernel(mlir::ModuleOp module, const std::string& name)
    : builder_(mlir::OpBuilder::atBlockEnd(module.getBody())), location_(module.getLoc()) {
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(module.getContext()), {});
  function_ = LLVM::LLVMFuncOp::create(builder_, location_, name, type);
  function_.setNoUnwind(true);
  builder_.setInsertionPointToStart(function_.addEntryBlock(builder_));
}

std::vector<KernelArgument> Kernel::finish() {
  create<LLVM::ReturnOp>(mlir::ValueRange());
  auto types = llvm::to_vector(function_.front().getArgumentTypes());
  function_.setFunctionType(LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(builder_.getContext()), types));
  for (auto [position, argument] : llvm::enumerate(arguments_))
    if (argument.kind == KernelArgument::Kind::TensorMap)
      function_.setArgAttrs(position,
                            {{"llvm.byval", mlir::TypeAttr::get(LLVM::LLVMArrayType::get(builder_.getI8Type(), 128))},
                             {"llvm.align", builder_.getI64IntegerAttr(64)},
                             {"nvvm.grid_constant", builder_.getUnitAttr()}});
  return std::move(arguments_);
}

mlir::Type Kernel::typeOf(DType dtype, int lanes) {
  mlir::Type type = builder_.getIntegerType(dtype == DType::Bool ? 1 : 8 * bytesOf(dtype));
  if (dtype == DType::F32 || dtype == DType::F64)
    type = dtype == DType::F32 ? builder_.getF32Type() : builder_.getF64Type();
  return lanes ? mlir::VectorType::get({lanes}, type) : type;
}

/// Constants and parameters go at the start of the function, where every later use can see them.
mlir::Value Kernel::atEntry(llvm::function_ref<mlir::Value()> make) {
  mlir::OpBuilder::InsertionGuard guard(builder_);
  if (prologueEnd_)
    builder_.setInsertionPointAfter(prologueEnd_);
  else
    builder_.setInsertionPointToStart(&function_.front());
  mlir::Value value = make();
  if (mlir::Operation* op = value.getDefiningOp())
    prologueEnd_ = op;
  return value;
}

Val Kernel::constant(const Scalar& value, int lanes) {
  mlir::Value& known = constants_[{value, lanes}];
  if (!known) {
    mlir::Type type = typeOf(value.dtype());
    llvm::APInt bits(type.getIntOrFloatBitWidth(), value.bits());
    mlir::TypedAttr attribute;
    if (auto real = llvm::dyn_cast<mlir::FloatType>(type))
      attribute = builder_.getFloatAttr(type, llvm::APFloat(real.getFloatSemantics(), bits));
    else
      attribute = builder_.getIntegerAttr(type, bits);
    if (lanes)
      attribute = mlir::DenseElementsAttr::get(mlir::VectorType::get({lanes}, type),
                                               llvm::ArrayRef<mlir::Attribute>(attribute));
    known = atEntry([&] { return create<mlir::arith::ConstantOp>(attribute).getResult(); });
  }
  return {*this, known, value.dtype()};
}

Val Kernel::laneNumbers(DType dtype, int lanes) {
  auto numbers = llvm::map_to_vector(llvm::seq(lanes), [&](int lane) { return llvm::APInt(8 * bytesOf(dtype), lane); });
  auto attribute = mlir::DenseElementsAttr::get(llvm::cast<mlir::VectorType>(typeOf(dtype, lanes)), numbers);
  return {*this, atEntry([&] { return create<mlir::arith::ConstantOp>(attribute).getResult(); }), dtype};
}

Val Kernel::pack(llvm::ArrayRef<Val> scalars) {
  mlir::Value vector = create<LLVM::PoisonOp>(typeOf(scalars[0].dtype(), static_cast<int>(scalars.size())));
  for (auto [lane, scalar] : llvm::enumerate(scalars))
    vector = create<LLVM::InsertElementOp>(vector, scalar.value(), constant(Scalar(lane).cast(DType::I32)).value());
  return {*this, vector, scalars[0].dtype()};
}

mlir::Value Kernel::hostValue(const KernelArgument& argument, mlir::Type type) {
  for (auto [known, value] : llvm::zip(arguments_, parameters_))
    if (value.getType() == type && known == argument)
      return value;
  arguments_.push_back(argument);
  return parameters_.emplace_back(atEntry([&] { return addParameter(arguments_.size() - 1, type); }));
}

Val Kernel::parameter(const KernelArgument& argument, DType dtype) {
  if (dtype == DType::Bool)
    return parameter(argument, DType::U8).to(DType::Bool);
  return {*this, hostValue(argument, typeOf(dtype)), dtype};
}

mlir::Value Kernel::pointer(const KernelArgument& argument) { return hostValue(argument, pointerType()); }

int Kernel::addLocal(std::int64_t bytes) {
  int id = -1 - static_cast<int>(locals_.size());
  locals_.push_back(atEntry([&] { return allocateLocal(id, bytes); }));
  return id;
}

mlir::Value Kernel::addVariable(Val like) {
  mlir::Value one = word(1).value();
  return atEntry([&] {
    return create<LLVM::AllocaOp>(LLVM::LLVMPointerType::get(builder_.getContext()), like.value().getType(), one)
        .getResult();
  });
}

Variables::Variables(Kernel& kernel, const Vals& initial)
    : like_(initial), places_(llvm::map_to_vector(initial, [&](Val value) { return kernel.addVariable(value); })) {
  set(initial);
}

Vals Variables::get() const {
  Vals values;
  for (auto [like, place] : llvm::zip(like_, places_))
    values.emplace_back(like.kernel(), like.kernel().create<LLVM::LoadOp>(like.value().getType(), place), like.dtype());
  return values;
}

void Variables::set(const Vals& values) const {
  for (auto [value, place] : llvm::zip_equal(values, places_))
    value.kernel().create<LLVM::StoreOp>(value.value(), place);
}

mlir::Value Kernel::buffer(int id) {
  return id < 0 ? locals_[-1 - id] : pointer({.kind = KernelArgument::Kind::Buffer, .index = id});
}

Val Kernel::load(DType dtype, mlir::Value address, int lanes) {
  return {*this, create<LLVM::LoadOp>(typeOf(dtype, lanes), address, bytesOf(dtype) * std::max(lanes, 1)), dtype};
}

void Kernel::store(Val value, mlir::Value address) {
  create<LLVM::StoreOp>(value.value(), address, bytesOf(value.dtype()) * std::max(value.lanes(), 1));
}

Val Kernel::atomic(ScalarOp op, Val value, mlir::Value address) {
  using Op = LLVM::AtomicBinOp;
  bool sign = isSigned(value.dtype());
  const std::map<ScalarOp, Op> ops{{ScalarOp::Add, Op::add},
                                   {ScalarOp::And, Op::_and},
                                   {ScalarOp::Or, Op::_or},
                                   {ScalarOp::Xor, Op::_xor},
                                   {ScalarOp::Maximum, sign ? Op::max : Op::umax},
                                   {ScalarOp::Minimum, sign ? Op::min : Op::umin}};
  return {*this,
          create<LLVM::AtomicRMWOp>(ops.at(op), address, value.value(), LLVM::AtomicOrdering::monotonic, "device",
                                    bytesOf(value.dtype())),
          value.dtype()};
}

Val Kernel::compareExchange(Val expected, Val value, mlir::Value address) {
  constexpr auto relaxed = LLVM::AtomicOrdering::monotonic;
  mlir::Value both = create<LLVM::AtomicCmpXchgOp>(address, expected.value(), value.value(), relaxed, relaxed, "block",
                                                   bytesOf(value.dtype()));
  return {*this, create<LLVM::ExtractValueOp>(both, 0), value.dtype()};
}

Vals Kernel::assembly(const std::string& code, llvm::StringRef constraints, llvm::ArrayRef<mlir::Value> operands,
                      llvm::ArrayRef<DType> results) {
  auto types = llvm::map_to_vector(results, [&](DType dtype) { return typeOf(dtype); });
  if (types.size() > 1)
    types = {LLVM::LLVMStructType::getLiteral(builder_.getContext(), types)};
  auto op = create<LLVM::InlineAsmOp>(types, operands, code, constraints, /*has_side_effects=*/true,
                                      /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None,
                                      LLVM::AsmDialectAttr(), mlir::ArrayAttr());
  Vals values;
  for (auto [k, dtype] : llvm::enumerate(results))
    values.emplace_back(*this, results.size() > 1 ? create<LLVM::ExtractValueOp>(op.getRes(), k) : op.getRes(), dtype);
  return values;
}

mlir::Value Kernel::advance(mlir::Value base, DType element, Val offset) {
  mlir::Type result =
      offset.lanes() ? mlir::VectorType::get({offset.lanes()}, mlir::getElementTypeOrSelf(base)) : base.getType();
  mlir::Type bytes = LLVM::LLVMArrayType::get(builder_.getI8Type(), bytesOf(element));
  return create<LLVM::GEPOp>(result, bytes, base, mlir::ValueRange(offset.value()));
}

Vals Kernel::wrap(mlir::ValueRange values, const Vals& like) {
  Vals result;
  for (auto [value, model] : llvm::zip(values, like))
    result.emplace_back(*this, value, model.dtype());
  return result;
}

void Kernel::when(Val condition, llvm::function_ref<void()> then, llvm::function_ref<void()> otherwise) {
  auto branch = create<scf::IfOp>(condition.value(), static_cast<bool>(otherwise));
  builder_.setInsertionPointToStart(branch.thenBlock());
  then();
  if (otherwise) {
    builder_.setInsertionPointToStart(branch.elseBlock());
    otherwise();
  }
  builder_.setInsertionPointAfter(branch);
}

Vals Kernel::choose(Val condition, llvm::function_ref<Vals()> then, llvm::function_ref<Vals()> otherwise) {
  // The result types are known only once a branch is built, so the branches move to a second op.
  auto draft = create<scf::IfOp>(mlir::TypeRange(), condition.value(), false, false);
  Vals values;
  for (auto [region, body] : {std::pair(&draft.getThenRegion(), then), std::pair(&draft.getElseRegion(), otherwise)}) {
    builder_.createBlock(region);
    values = body();
    create<scf::YieldOp>(unwrap(values));
  }
  builder_.setInsertionPointAfter(draft);
  auto branch = create<scf::IfOp>(mlir::ValueRange(unwrap(values)).getTypes(), condition.value(), false, false);
  branch.getThenRegion().takeBody(draft.getThenRegion());
  branch.getElseRegion().takeBody(draft.getElseRegion());
  draft.erase();
  return wrap(branch.getResults(), values);
}

void Kernel::loop(Val begin, Val end, const Operand& step, llvm::function_ref<void(Val)> body) {
  Val stride = step.value ? step.value : constant(step.literal.cast(begin.dtype()));
  auto op = create<scf::ForOp>(begin.value(), end.value(), stride.value());
  builder_.setInsertionPointToStart(op.getBody());
  body({*this, op.getInductionVar(), begin.dtype()});
  builder_.setInsertionPointAfter(op);
}

Vals Kernel::accumulate(Val begin, Val end, const Operand& step, Vals state, llvm::function_ref<Vals(Val, Vals)> body) {
  state.push_back(begin);
  state = repeatWhile(
      state, [&](const Vals& now) { return now.back() < end; },
      [&](const Vals& now) {
        Vals next = body(now.back(), {now.begin(), now.end() - 1});
        next.push_back(now.back() + step);
        return next;
      });
  state.pop_back();
  return state;
}

Vals Kernel::repeatWhile(const Vals& initial, llvm::function_ref<Val(const Vals&)> test,
                         llvm::function_ref<Vals(const Vals&)> step) {
  auto values = unwrap(initial);
  auto op = create<scf::WhileOp>(mlir::ValueRange(values).getTypes(), values);
  llvm::SmallVector<mlir::Location> locations(values.size(), op.getLoc());
  mlir::Block* before = builder_.createBlock(&op.getBefore(), {}, op.getResultTypes(), locations);
  create<scf::ConditionOp>(test(wrap(before->getArguments(), initial)).value(), before->getArguments());
  mlir::Block* after = builder_.createBlock(&op.getAfter(), {}, op.getResultTypes(), locations);
  create<scf::YieldOp>(unwrap(step(wrap(after->getArguments(), initial))));
  builder_.setInsertionPointAfter(op);
  return wrap(op.getResults(), initial);
}

LLVM::LLVMFuncOp Kernel::declare(const std::string& name, mlir::Type result, mlir::ValueRange operands) {
  auto module = function_->getParentOfType<mlir::ModuleOp>();
  auto declaration = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!declaration) {
    auto top = mlir::OpBuilder::atBlockBegin(module.getBody());
    auto type = LLVM::LLVMFunctionType::get(result, llvm::to_vector(operands.getTypes()));
    declaration = LLVM::LLVMFuncOp::create(top, module.getLoc(), name, type);
    declaration.setPassthroughAttr(top.getStrArrayAttr({"nounwind", "willreturn"}));
  }
  return declaration;
}

Val Kernel::call(const std::string& callee, llvm::ArrayRef<Val> operands) {
  auto values = unwrap(operands);
  return {*this, create<LLVM::CallOp>(declare(callee, values[0].getType(), values), values).getResult(),
          operands[0].dtype()};
}

Val Kernel::callExternal(const External& callee, llvm::ArrayRef<Val> operands, int result) {
  auto bitsOf = [](DType dtype) {
    return dtype == DType::Bool ? dtype : *findDType(Category::Unsigned, bytesOf(dtype));
  };
  auto words = llvm::map_to_vector(operands, [&](Val x) { return x.as(bitsOf(x.dtype())).to(DType::U64).value(); });
  llvm::SmallVector<mlir::Type> types(callee.results.size(), typeOf(DType::U64));
  bool several = types.size() > 1;
  LLVM::LLVMFuncOp declaration = declare(
      callee.symbol, several ? LLVM::LLVMStructType::getLiteral(builder_.getContext(), types) : types[0], words);
  declaration.setMemoryEffectsAttr(
      LLVM::MemoryEffectsAttr::get(builder_.getContext(), llvm::SmallVector(6, LLVM::ModRefInfo::NoModRef)));
  mlir::Value all = create<LLVM::CallOp>(declaration, words).getResult();
  DType dtype = callee.results[result];
  return Val(*this, several ? create<LLVM::ExtractValueOp>(all, result) : all, DType::U64).to(bitsOf(dtype)).as(dtype);
}

} // namespace weft::codegen

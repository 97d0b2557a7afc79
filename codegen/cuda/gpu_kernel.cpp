#include "codegen/cuda/gpu_kernel.h"

#include "ir/fail.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace weft::codegen::cuda {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

Vals toWords(const Vals& values) {
  Vals words;
  for (Val value : values) {
    Val bits = value.dtype() == DType::Bool ? value : value.as(*findDType(Category::Unsigned, bytesOf(value.dtype())));
    words.push_back(bits.to(DType::U32));
    if (bytesOf(value.dtype()) == 8)
      words.push_back((bits >> 32).to(DType::U32));
  }
  return words;
}

std::size_t wordCount(const Vals& values) {
  return values.size() + llvm::count_if(values, [](Val value) { return bytesOf(value.dtype()) == 8; });
}

Vals fromWords(llvm::ArrayRef<Val> words, const Vals& like) {
  Vals values;
  for (Val model : like) {
    DType dtype = model.dtype();
    Val bits = words.consume_front().to(*findDType(Category::Unsigned, bytesOf(dtype)));
    if (bytesOf(dtype) == 8)
      bits = bits | words.consume_front().to(DType::U64) << 32;
    values.push_back(dtype == DType::Bool ? bits.to(dtype) : bits.as(dtype));
  }
  return values;
}

GpuKernel::GpuKernel(mlir::ModuleOp module, const std::string& name, const Target& target, int threads)
    : Kernel(module, name), sm_(target.sm) {
  function()->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), builder().getUnitAttr());
  function()->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), builder().getDenseI32ArrayAttr({threads}));
  if (overlapsLaunches(target)) {
    // The next kernel on the stream may be set up while this one runs; each waits for the last before touching memory.
    instruction("griddepcontrol.wait");
  }
}

Val GpuKernel::threadIndex() { return {*this, create<NVVM::ThreadIdXOp>(typeOf(DType::U32)), DType::U32}; }
Val GpuKernel::blockIndex() { return {*this, create<NVVM::BlockIdXOp>(typeOf(DType::U32)), DType::U32}; }

Val GpuKernel::blockCount() { return {*this, create<NVVM::GridDimXOp>(typeOf(DType::U32)), DType::U32}; }

void GpuKernel::instruction(std::string_view name, mlir::ValueRange operands) {
  create<LLVM::CallIntrinsicOp>(builder().getStringAttr("llvm.nvvm." + std::string(name)), operands);
}

void GpuKernel::barrier() { instruction("barrier.cta.sync.aligned.all", word(0).value()); }

void GpuKernel::setCluster(int blocks) {
  function()->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(), builder().getDenseI32ArrayAttr({blocks, 1, 1}));
}

void GpuKernel::setResidentBlocks(int blocks) {
  if (blocks)
    function()->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), builder().getI32IntegerAttr(blocks));
}

void GpuKernel::clusterBarrier() {
  instruction("barrier.cluster.arrive.aligned");
  instruction("barrier.cluster.wait.aligned");
}

mlir::Value GpuKernel::inBlock(mlir::Value address, Val block) {
  auto type =
      LLVM::LLVMPointerType::get(builder().getContext(), static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  return create<NVVM::MapaOp>(type, address, block.to(DType::U32).value());
}

/// Kernels that have an array of the same number and size name the same variable, so that equal ones are seen to be.
mlir::Value GpuKernel::allocateLocal(int id, std::int64_t bytes) {
  constexpr std::int64_t largestDeclared = 36 << 10;
  if (bytes > largestDeclared && std::exchange(largeBytes_, bytes) != 0)
    bug("a kernel has two large arrays on the chip");
  bytes = bytes > largestDeclared ? 0 : bytes;
  std::string name = fmt::format("shared{}_{}", -id, bytes);
  auto module = function()->getParentOfType<mlir::ModuleOp>();
  auto variable = module.lookupSymbol<LLVM::GlobalOp>(name);
  if (mlir::OpBuilder outside(function()); !variable)
    variable = LLVM::GlobalOp::create(
        outside, function().getLoc(), LLVM::LLVMArrayType::get(outside.getI8Type(), bytes), false,
        bytes ? LLVM::Linkage::Internal : LLVM::Linkage::External, name, mlir::Attribute(),
        bytes ? Layout::vectorBytes : swizzledBytes, static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  return create<LLVM::AddressOfOp>(variable);
}

Vals GpuKernel::shuffle(Shuffle mode, const Vals& values, Val operand) {
  return fromWords(llvm::map_to_vector(toWords(values), [&](Val word) { return shuffle(mode, word, operand); }),
                   values);
}

Val GpuKernel::ballot(Val flag) {
  auto vote = create<LLVM::CallIntrinsicOp>(typeOf(DType::U32), builder().getStringAttr("llvm.nvvm.vote.ballot.sync"),
                                            mlir::ValueRange{word(~0U).value(), flag.value()});
  return {*this, vote.getResult(0), DType::U32};
}

/// A vote for each bit is faster than the match instruction, whose time grows with the number of different values.
/// Written like this, ptxas moves all the bits to predicates at once, which LLVM's spelling of the tests prevents.
Val GpuKernel::lanesWithSameByte(Val value) {
  std::string code = "// same byte\n\t{ .reg .pred set; .reg .b32 bit, votes; mov.b32 $0, -1;";
  for (int bit = 0; bit < 8; ++bit)
    code += fmt::format("\n\tand.b32 bit, $1, {}; setp.ne.u32 set, bit, 0; vote.sync.ballot.b32 votes, set, -1; @!set "
                        "not.b32 votes, votes; and.b32 $0, $0, votes;",
                        1 << bit);
  return assembly(code + " }", "=&r,r", value.value(), DType::U32)[0];
}

Val GpuKernel::lanesBelow() { return (word(1U) << (threadIndex() & (warpSize - 1))) - 1; }

// It moves nothing across a signal to the profiler.
void GpuKernel::issueLoads() { instruction("pm.event.mask", constant(Scalar::fromBits(DType::U16, 1)).value()); }

void GpuKernel::warpBarrier() { instruction("bar.warp.sync", word(~0U).value()); }

Val GpuKernel::shuffle(Shuffle mode, Val word, Val operand) {
  static constexpr std::array kinds{NVVM::ShflKind::bfly, NVVM::ShflKind::up, NVVM::ShflKind::idx};
  auto number = [&](int value) { return constant(Scalar(value).cast(DType::I32)).value(); };
  return {*this,
          create<NVVM::ShflOp>(word.value().getType(), number(-1), word.value(), operand.to(DType::U32).value(),
                               number(mode == Shuffle::Below ? 0 : 31), kinds[static_cast<int>(mode)],
                               mlir::UnitAttr()),
          word.dtype()};
}

Val GpuKernel::loadOnce(DType dtype, mlir::Value address) {
  Vals words = assembly("// load once\n\tld.global.nc.L1::no_allocate.v4.b32 {$0, $1, $2, $3}, [$4];", "=r,=r,=r,=r,l",
                        address, llvm::SmallVector(4, DType::U32));
  mlir::Type type = typeOf(dtype, Layout::vectorBytes / bytesOf(dtype));
  return {*this, create<LLVM::BitcastOp>(type, pack(words).value()), dtype};
}

Val GpuKernel::loadRelaxed(DType dtype, mlir::Value address) {
  return {*this,
          create<LLVM::LoadOp>(typeOf(dtype), address, bytesOf(dtype), false, false, false, false,
                               LLVM::AtomicOrdering::monotonic, "device"),
          dtype};
}

void GpuKernel::storeRelaxed(Val value, mlir::Value address) {
  create<LLVM::StoreOp>(value.value(), address, bytesOf(value.dtype()), false, false, false,
                        LLVM::AtomicOrdering::monotonic, "device");
}

mlir::Value GpuKernel::tensorMap(int number) {
  return hostValue({.kind = KernelArgument::Kind::TensorMap, .index = number},
                   LLVM::LLVMPointerType::get(builder().getContext()));
}

mlir::Value GpuKernel::addParameter(std::size_t /*slot*/, mlir::Type type) {
  return function().front().addArgument(type, function().getLoc());
}

mlir::Type GpuKernel::pointerType() {
  return LLVM::LLVMPointerType::get(builder().getContext(), static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));
}

Val GpuKernel::library(std::string_view name, llvm::ArrayRef<Val> operands) {
  return call(fmt::format("__nv_{}{}", name, operands[0].dtype() == DType::F32 ? "f" : ""), operands);
}

Val GpuKernel::fast(Fast function, Val x) {
  auto pure = [&](llvm::StringRef code, llvm::StringRef constraints) {
    auto op = create<LLVM::InlineAsmOp>(typeOf(DType::F32), x.value(), code, constraints, /*has_side_effects=*/false,
                                        /*is_align_stack=*/false, LLVM::tailcallkind::TailCallKind::None,
                                        LLVM::AsmDialectAttr(), mlir::ArrayAttr());
    return Val(*this, op.getRes(), DType::F32);
  };
  if (function == Fast::RoughTanh)
    return pure("// tanh\n\ttanh.approx.f32 $0, $1;", "=f,f");
  if (function == Fast::FromE4M3)
    return sm_ < 89 ? Val()
                    : pure("// widen e4m3\n\t{ .reg .b32 pair; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 pair, $1; "
                           "mov.b32 {low, high}, pair; cvt.f32.f16 $0, low; }",
                           "=f,h");
  static constexpr std::array names{"llvm.nvvm.ex2.approx", "llvm.nvvm.ex2.approx.ftz", "llvm.nvvm.rcp.approx.ftz.f",
                                    "llvm.nvvm.rsqrt.approx.f"};
  return intrinsic(names[static_cast<int>(function)], {x});
}

bool GpuKernel::converts(DType narrow) const { return narrow == DType::F16 || (narrow == DType::BF16 && sm_ >= 80); }

} // namespace weft::codegen::cuda

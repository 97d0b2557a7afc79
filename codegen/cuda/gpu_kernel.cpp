#include "codegen/cuda/gpu_kernel.h"

#include "ir/fail.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

#include <numeric>

namespace weft::codegen::cuda {

namespace LLVM = mlir::LLVM;
namespace NVVM = mlir::NVVM;

GpuKernel::GpuKernel(mlir::ModuleOp module, const std::string& name, const Target& target,
                     int threads)
    : Kernel(module, name), sm_(target.sm) {
  function()->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), builder().getUnitAttr());
  function()->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), builder().getDenseI32ArrayAttr({threads}));
  if (overlapsLaunches(target)) {
    // The next kernel on the stream may be set up while this one runs; each waits for the last before touching memory.
    create<LLVM::CallIntrinsicOp>(builder().getStringAttr("llvm.nvvm.griddepcontrol.wait"), mlir::ValueRange());
  }
}

Val GpuKernel::threadIndex() { return {*this, create<NVVM::ThreadIdXOp>(typeOf(DType::U32)), DType::U32}; }
Val GpuKernel::blockIndex() { return {*this, create<NVVM::BlockIdXOp>(typeOf(DType::U32)), DType::U32}; }

void GpuKernel::barrier() {
  create<LLVM::CallIntrinsicOp>(builder().getStringAttr("llvm.nvvm.barrier.cta.sync.aligned.all"),
                                constant(Scalar(0).cast(DType::I32)).value());
}

void GpuKernel::setCluster(int blocks) {
  function()->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(), builder().getDenseI32ArrayAttr({blocks, 1, 1}));
}

void GpuKernel::clusterBarrier() {
  for (const char* name : {"llvm.nvvm.barrier.cluster.arrive.aligned", "llvm.nvvm.barrier.cluster.wait.aligned"})
    create<LLVM::CallIntrinsicOp>(builder().getStringAttr(name), mlir::ValueRange());
}

mlir::Value GpuKernel::inBlock(mlir::Value address, Val block) {
  auto type = LLVM::LLVMPointerType::get(builder().getContext(), static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
  return create<NVVM::MapaOp>(type, address, block.to(DType::U32).value());
}

int GpuKernel::addShared(std::int64_t bytes) {
  int id = -1 - static_cast<int>(shared_.size());
  mlir::OpBuilder outside(function());
  shared_[id] = LLVM::GlobalOp::create(
      outside, function().getLoc(), LLVM::LLVMArrayType::get(outside.getI8Type(), bytes), false,
      LLVM::Linkage::Internal, fmt::format("{}_shared{}", function().getName().str(), -id), mlir::Attribute(),
      Layout::vectorBytes, static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared));
  return id;
}

Val GpuKernel::shuffle(Shuffle mode, Val word, Val operand) {
  static constexpr std::array kinds{NVVM::ShflKind::bfly, NVVM::ShflKind::up, NVVM::ShflKind::idx};
  auto number = [&](int value) { return constant(Scalar(value).cast(DType::I32)).value(); };
  return {*this, create<NVVM::ShflOp>(word.value().getType(), number(-1), word.value(), operand.to(DType::U32).value(),
                                      number(mode == Shuffle::Below ? 0 : 31), kinds[static_cast<int>(mode)], mlir::UnitAttr()), word.dtype()};
}

Val GpuKernel::loadRelaxed(DType dtype, mlir::Value address) {
  return {*this, create<LLVM::LoadOp>(typeOf(dtype), address, bytesOf(dtype), false, false, false, false, LLVM::AtomicOrdering::monotonic, "device"), dtype};
}

void GpuKernel::storeRelaxed(Val value, mlir::Value address) {
  create<LLVM::StoreOp>(value.value(), address, bytesOf(value.dtype()), false, false, false, LLVM::AtomicOrdering::monotonic, "device");
}

Val GpuKernel::fetchAndIncrement(mlir::Value address) {
  mlir::Value one = constant(Scalar::fromBits(DType::U32, 1)).value();
  return {*this, create<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add, address, one, LLVM::AtomicOrdering::monotonic, "device", 4), DType::U32};
}

mlir::Value GpuKernel::buffer(int id) {
  return id < 0 ? create<LLVM::AddressOfOp>(shared_.at(id)) : Kernel::buffer(id);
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
  static constexpr std::array names{"llvm.nvvm.ex2.approx", "llvm.nvvm.ex2.approx.ftz", "llvm.nvvm.rcp.approx.ftz.f",
                                    "llvm.nvvm.rsqrt.approx.f"};
  return intrinsic(names[static_cast<int>(function)], {x});
}

bool GpuKernel::converts(DType narrow) const { return narrow == DType::F16 || (narrow == DType::BF16 && sm_ >= 80); }

namespace {

/// Elements `first` to `first + count` of a run, moved by one instruction.
struct Chunk {
  std::int64_t first;
  int count;
};

/// The widest aligned chunk around `offset` that `usable` accepts.
Chunk widestChunk(const Indices& indices, const Run& run, std::int64_t offset, llvm::function_ref<bool(Chunk)> usable) {
  int widest = indices.space().buffers.at(run.buffer).aligned ? Layout::vectorBytes / bytesOf(run.dtype) : 1;
  for (int count = std::gcd(widest, run.base.commonFactor()); count > 1; count /= 2)
    if (Chunk chunk{offset - floorRemainder(offset, count), count}; usable(chunk))
      return chunk;
  return {offset, 1};
}

auto within(auto& run, Chunk chunk) {
  return llvm::make_range(run.elements.lower_bound(chunk.first), run.elements.lower_bound(chunk.first + chunk.count));
}

} // namespace

void GpuMemory::load(Indices& indices, Run& run, std::int64_t offset) {
  Kernel& k = indices.kernel();
  // Elements between the ends of a run are in the buffer too, so a chunk may have gaps.
  Chunk chunk = widestChunk(indices, run, offset, [&](Chunk c) {
    return c.first >= run.elements.begin()->first && c.first + c.count - 1 <= run.elements.rbegin()->first &&
           llvm::range_size(within(run, c)) > 1;
  });
  DType part = realType(run.dtype);
  int parts = isComplex(run.dtype) ? 2 : 1, lanes = chunk.count * parts == 1 ? 0 : chunk.count * parts;
  mlir::Value address = indices.address(run.buffer, run.dtype, run.base + chunk.first);
  auto fetch = [&] {
    bool invariant = !indices.space().buffers.at(run.buffer).written;
    return Vals{{k,
                 k.create<LLVM::LoadOp>(k.typeOf(part, lanes), address, chunk.count * bytesOf(run.dtype), false, false,
                                        invariant),
                 part}};
  };
  auto zeros = [&] { return Vals{k.constant(Scalar::fromBits(part, 0), lanes)}; };
  Val data = (run.provided.empty() ? fetch() : k.choose(indices.holds(run.provided), fetch, zeros))[0];
  for (auto& [position, element] : within(run, chunk)) {
    int lane = static_cast<int>(position - chunk.first) * parts;
    element = {data[lane], parts == 2 ? data[lane + 1] : Val()};
  }
}

void GpuMemory::store(Indices& indices, const Run& run) {
  Kernel& k = indices.kernel();
  std::vector<std::tuple<Val, mlir::Value, int>> pieces;
  for (auto next = run.elements.begin(); next != run.elements.end();) {
    Chunk chunk = widestChunk(indices, run, next->first,
                              [&](Chunk c) { return std::cmp_equal(llvm::range_size(within(run, c)), c.count); });
    Vals parts;
    for (const auto& [position, element] : within(run, chunk))
      for (int part = 0; part < element.parts(); ++part)
        parts.push_back(element.part(part));
    pieces.emplace_back(parts.size() == 1 ? parts[0] : k.pack(parts),
                        indices.address(run.buffer, run.dtype, run.base + chunk.first),
                        chunk.count * bytesOf(run.dtype));
    std::advance(next, chunk.count);
  }
  auto write = [&] {
    for (auto [data, address, alignment] : pieces)
      k.create<LLVM::StoreOp>(data.value(), address, alignment);
  };
  if (run.provided.empty())
    write();
  else
    k.when(indices.holds(run.provided), write);
}

} // namespace weft::codegen::cuda

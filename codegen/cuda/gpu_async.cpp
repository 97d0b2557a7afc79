#include "codegen/cuda/gpu_async.h"

#include "ir/fail.h"

#include <mlir/Dialect/LLVMIR/NVVMDialect.h>

namespace weft::codegen::cuda {
namespace {

namespace LLVM = mlir::LLVM;

mlir::Value asWord(GpuKernel& k, mlir::Value address) {
  return k.create<LLVM::PtrToIntOp>(k.typeOf(DType::U32), address);
}

/// The operands of one piece of assembly. Its results come first.
class Operands {
public:
  Operands(std::size_t results, char constraint)
      : next_(results), constraints_(results, fmt::format("={}", constraint)) {}

  /// Gives the results their values before the assembly runs.
  void tie(llvm::ArrayRef<Val> values) {
    for (auto [k, value] : llvm::enumerate(values))
      add(value.value(), std::to_string(k));
  }
  /// Returns how the assembly names it.
  std::string add(mlir::Value value, std::string constraint) {
    values_.push_back(value);
    constraints_.push_back(std::move(constraint));
    return fmt::format("${}", next_++);
  }
  std::string addList(llvm::ArrayRef<Val> words) {
    return fmt::format("{{{}}}",
                       fmt::join(llvm::map_to_vector(words, [&](Val word) { return add(word.value(), "r"); }), ", "));
  }
  static std::string results(std::size_t count) {
    return fmt::format("{{${}}}", fmt::join(llvm::to_vector(llvm::seq(count)), ", $"));
  }
  Vals emit(GpuKernel& k, const std::string& code, std::size_t results, DType dtype) {
    return k.assembly(code, fmt::format("{},~{{memory}}", fmt::join(constraints_, ",")), values_,
                      llvm::SmallVector(results, dtype));
  }

private:
  std::size_t next_;
  std::vector<std::string> constraints_;
  llvm::SmallVector<mlir::Value> values_;
};

} // namespace

void Barrier::initialise(int arrivals) {
  k_.instruction("mbarrier.init.shared", {address_, k_.word(arrivals).value()});
}

void Barrier::arrive() {
  k_.create<LLVM::CallIntrinsicOp>(k_.typeOf(DType::U64),
                                   k_.builder().getStringAttr("llvm.nvvm.mbarrier.arrive.shared"), address_);
}

void Barrier::arriveIn(Val block) {
  k_.instruction("mbarrier.arrive.scope.cta.space.cluster", {k_.inBlock(address_, block), k_.word(1).value()});
}

void Barrier::arriveExpecting(int bytes) {
  k_.create<LLVM::CallIntrinsicOp>(
      k_.typeOf(DType::U64), k_.builder().getStringAttr("llvm.nvvm.mbarrier.arrive.expect.tx.scope.cta.space.cta"),
      mlir::ValueRange{address_, k_.word(bytes).value()});
}

void Barrier::arriveAfterCopies() { k_.instruction("cp.async.mbarrier.arrive.noinc.shared", address_); }

/// With the loop in the assembly, LLVM sees no branch in the midst of a product that is under way.
void Barrier::wait(Val parity) {
  k_.assembly(fmt::format("// wait for a phase\n\t{{ .reg .pred done; again: mbarrier.{}_wait.parity.shared.b64 done, "
                          "[$0], $1; @!done bra again; }}",
                          k_.sm() >= 90 ? "try" : "test"),
              "r,r,~{memory}", {asWord(k_, address_), parity.value()});
}

void Barrier::fetch(mlir::Value to, int tensorMap, const std::array<Val, 3>& coordinates, int blocks) {
  auto inCluster =
      LLVM::LLVMPointerType::get(to.getContext(), static_cast<unsigned>(mlir::NVVM::NVVMMemorySpace::SharedCluster));
  llvm::SmallVector<mlir::Value> operands{k_.create<LLVM::AddrSpaceCastOp>(inCluster, to), address_,
                                          k_.tensorMap(tensorMap)};
  for (Val coordinate : coordinates)
    operands.push_back(coordinate.to(DType::I32).value());
  // The blocks, a cache policy, whether each of those two counts, and a group of blocks that only later GPUs have.
  for (const Scalar& value : {Scalar::fromBits(DType::U16, (1 << blocks) - 1), Scalar(std::int64_t{0}),
                              Scalar(blocks > 1), Scalar(false), Scalar::fromBits(DType::U32, 0)})
    operands.push_back(k_.constant(value).value());
  k_.instruction("cp.async.bulk.tensor.g2s.tile.3d", operands);
}

void copyChunk(GpuKernel& kernel, mlir::Value to, mlir::Value from, Val bytes) {
  kernel.instruction("cp.async.cg.shared.global.16.s", {to, from, bytes.to(DType::U32).value()});
}

void fenceSharedMemory(GpuKernel& kernel) { kernel.instruction("fence.proxy.async.shared_cta"); }

void setRegisters(GpuKernel& kernel, int count, bool more) {
  kernel.instruction(more ? "setmaxnreg.inc.sync.aligned.u32" : "setmaxnreg.dec.sync.aligned.u32",
                     kernel.word(count).value());
}

void meetAt(GpuKernel& kernel, Val number, int threads, bool waits) {
  kernel.instruction(waits ? "barrier.cta.sync.aligned.count" : "barrier.cta.arrive.aligned.count",
                     {number.to(DType::U32).value(), kernel.word(threads).value()});
}

Val isChosen(GpuKernel& kernel) {
  return kernel.assembly("// choose a lane\n\t{ .reg .pred own; elect.sync _|own, -1; selp.u32 $0, 1, 0, own; }", "=r",
                         {}, DType::U32)[0] > 0;
}

/// A shuffle keeps the assembler from reading the block's place in its cluster anew for each use.
Val chunkNumber(GpuKernel& kernel, mlir::Value address) {
  return kernel.shuffle(GpuKernel::Shuffle::Lane, Val(kernel, asWord(kernel, address), DType::U32) >> 4 & 0x3fff,
                        kernel.word(0));
}

/// The fields count in 16 bytes: the start, the panels' distance, and that of eight lines. The top one is the swizzle.
Val describeTile(Val chunk, int leading) {
  Kernel& k = chunk.kernel();
  Val words = k.pack({chunk + (leading << 12), k.word(swizzledBytes >> 4 | 1 << 30)});
  return {k, k.create<LLVM::BitcastOp>(k.typeOf(DType::U64), words.value()), DType::U64};
}

Vals startGroupProduct(GpuKernel& kernel, const GroupProduct& product, const Vals& sums) {
  std::size_t count = product.columns / 2;
  bool isHeld = product.steps[0].first.size() > 1;
  Operands operands(count, 'f');
  operands.tie(sums);
  std::string code = fmt::format("// group product: {} {} {} {:d} {:d} {:d} {:d}\n\twgmma.fence.sync.aligned;",
                                 product.dtype, product.columns, product.steps.size(), !sums.empty(), isHeld,
                                 product.leftIsTransposed, product.rightIsTransposed);
  for (auto [k, step] : llvm::enumerate(product.steps)) {
    std::string left = isHeld ? operands.addList(step.first) : operands.add(step.first[0].value(), "l");
    code += fmt::format("\n\twgmma.mma_async.sync.aligned.m64n{0}k16.f32.{1}.{1} {2}, {3}, {4}, {5:d}, 1, 1, {6}{7:d};",
                        product.columns, product.dtype, Operands::results(count), left,
                        operands.add(step.second.value(), "l"), k > 0 || !sums.empty(),
                        isHeld ? "" : fmt::format("{:d}, ", product.leftIsTransposed), product.rightIsTransposed);
  }
  return operands.emit(kernel, code + "\n\twgmma.commit_group.sync.aligned;", count, DType::F32);
}

/// The sums pass through the assembly, or LLVM would be free to use them before it.
Vals awaitGroupProducts(GpuKernel& kernel, int pending, const Vals& sums) {
  if (sums.empty()) {
    kernel.instruction("wgmma.wait_group.sync.aligned", kernel.constant(std::int64_t{pending}).value());
    return {};
  }
  Operands operands(sums.size(), 'f');
  operands.tie(sums);
  return operands.emit(
      kernel,
      fmt::format("// await group products: {0} {1}\n\twgmma.wait_group.sync.aligned {0};", pending, sums.size()),
      sums.size(), DType::F32);
}

Vals loadMatrices(GpuKernel& kernel, mlir::Value address, bool transposed) {
  Operands operands(4, 'r');
  std::string code =
      fmt::format("// load matrices: {:d}\n\tldmatrix.sync.aligned.m8n8.x4{}.shared.b16 {}, [{}];", transposed,
                  transposed ? ".trans" : "", Operands::results(4), operands.add(asWord(kernel, address), "r"));
  return operands.emit(kernel, code, 4, DType::U32);
}

Vals multiplyMatrices(GpuKernel& kernel, DType dtype, llvm::ArrayRef<Val> left, llvm::ArrayRef<Val> right,
                      llvm::ArrayRef<Val> sums) {
  Operands operands(4, 'f');
  operands.tie(sums);
  std::string a = operands.addList(left), b = operands.addList(right);
  return operands.emit(
      kernel,
      fmt::format("// multiply matrices: {0}\n\tmma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32 {1}, {2}, {3}, {1};",
                  dtype, Operands::results(4), a, b),
      4, DType::F32);
}

Vals multiplyDoubles(GpuKernel& kernel, llvm::ArrayRef<Val> left, Val right, llvm::ArrayRef<Val> sums) {
  Operands operands(4, 'd');
  operands.tie(sums);
  for (Val value : {left[0], left[1], right})
    operands.add(value.value(), "d");
  std::string_view code =
      kernel.sm() >= 90
          ? "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {$0, $1, $2, $3}, {$8, $9}, {$10}, {$0, $1, $2, $3};"
          : "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$0, $1}, {$8}, {$10}, {$0, $1};\n\t"
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {$2, $3}, {$9}, {$10}, {$2, $3};";
  return operands.emit(kernel, fmt::format("// multiply doubles\n\t{}", code), 4, DType::F64);
}

} // namespace weft::codegen::cuda

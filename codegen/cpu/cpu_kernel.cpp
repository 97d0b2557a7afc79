#include "codegen/cpu/cpu_kernel.h"

#include "ir/fail.h"

namespace weft::codegen::cpu {
namespace {

bool has(const Target& target, std::string_view feature) {
  return (target.features + ",").contains(fmt::format("+{},", feature));
}

} // namespace

int vectorBytesOf(const Target& target) {
  if (has(target, "avx512bw"))
    return 64;
  return has(target, "avx2") ? 32 : 16;
}

Val slice(Val source, int first, int count, int step) {
  return pickLanes(source, source,
                   llvm::map_to_vector(llvm::seq(count), [&](int lane) { return first + lane * step; }));
}

CpuKernel::CpuKernel(mlir::ModuleOp module, const std::string& name, const Target& target)
    : Kernel(module, name), vectorBytes_(vectorBytesOf(target)), hasF16c_(has(target, "f16c")) {
  function().front().addArguments({pointerType(), typeOf(DType::I64), typeOf(DType::I64)},
                                  llvm::SmallVector(3, function().getLoc()));
}

mlir::Value CpuKernel::addParameter(std::size_t slot, mlir::Type type) {
  mlir::Value address = create<mlir::LLVM::GEPOp>(pointerType(), typeOf(DType::I64), function().front().getArgument(0),
                                                  llvm::ArrayRef<mlir::LLVM::GEPArg>{static_cast<std::int32_t>(slot)});
  return create<mlir::LLVM::LoadOp>(type, address, 8);
}

mlir::Value CpuKernel::allocateLocal(int /*id*/, std::int64_t bytes) {
  mlir::Value count = create<mlir::LLVM::ConstantOp>(typeOf(DType::I64), bytes);
  return create<mlir::LLVM::AllocaOp>(pointerType(), typeOf(DType::U8), count, 2 * vectorBytes_);
}

void CpuKernel::forEachTask(Indices& indices, const Size& tasks, llvm::function_ref<void(Val)> body) {
  auto argument = [&](int number) { return Val(*this, function().front().getArgument(number), DType::I64); };
  loop(argument(1), indices.space().usesCount(tasks) ? minimum(argument(2), indices.exact(tasks)) : argument(2), 1,
       body);
}

Val CpuKernel::library(std::string_view name, llvm::ArrayRef<Val> operands) {
  if (name == "fmod")
    return operands[0] % operands[1];
  DType dtype = operands[0].dtype();
  int width = vectorBytes_ / bytesOf(dtype), lanes = std::max(operands[0].lanes(), operands.back().lanes());
  // The x86-64 vector function ABI names the register width b (SSE), d (AVX2) or e (AVX-512).
  std::string callee = fmt::format("_ZGV{}N{}{}_{}{}", "bde"[vectorBytes_ / 32], width,
                                   std::string(operands.size(), 'v'), name, dtype == DType::F32 ? "f" : "");
  // Scalars go through the vector function too, so that a value has the same bits whether or not it is broadcast.
  Vals pieces;
  for (int first = 0; first < std::max(lanes, 1); first += width)
    pieces.push_back(call(callee, llvm::map_to_vector(operands, [&](Val x) {
                            return x.lanes() ? slice(x, first, width) : x.splat(width);
                          })));
  for (; pieces.size() > 1; pieces.erase(pieces.begin(), pieces.begin() + 2))
    pieces.push_back(pickLanes(pieces[0], pieces[1], llvm::to_vector(llvm::seq(2 * pieces[0].lanes()))));
  return lanes ? slice(pieces[0], 0, lanes) : pieces[0][0];
}

Shape coordinatesOfTask(Indices& indices, Val task, Shape counts) {
  for (Size& count : counts)
    count = indices.facts().simplify(max(count, 1));
  return delinearise(indices.bind("task", task.to(indices.dtype()), Facts::Range{0, product(counts) - 1}), counts);
}

} // namespace weft::codegen::cpu

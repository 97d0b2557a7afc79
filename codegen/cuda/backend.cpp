#include "codegen/backend.h"

#include "codegen/cuda/externals.h"
#include "codegen/cuda/fold_team.h"
#include "codegen/cuda/map_emitter.h"
#include "codegen/cuda/product_emitter.h"
#include "codegen/cuda/ptx_mends.h"
#include "codegen/llvm_lowering.h"
#include "ir/fail.h"

#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/Linker/Linker.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Transforms/IPO/Internalize.h>

// NVIDIA's math library, as LLVM bitcode. It is empty in a build made without the CUDA toolkit.
asm(".pushsection .rodata\n.balign 16\nweftLibdevice:\n"
#ifdef WEFT_LIBDEVICE
    ".incbin \"" WEFT_LIBDEVICE "\"\n"
#endif
    "weftLibdeviceEnd:\n.popsection");
extern "C" [[gnu::visibility("hidden")]] const char weftLibdevice[], weftLibdeviceEnd[]; // NOLINT(*-avoid-c-arrays)

namespace weft::codegen {
namespace {

constexpr std::size_t maxParameters = 32764 / 8;
constexpr unsigned inlineLimit = 200;

/// The oldest PTX that knows the architecture; 8.1 (CUDA 12.1) brought large parameter lists.
int ptxVersion(int sm) {
  if (sm <= 90)
    return 81;
  return sm == 100 || sm == 120 ? 87 : 90;
}

std::vector<KernelArgument> finish(Kernel& kernel) {
  std::vector<KernelArgument> arguments = kernel.finish();
  if (arguments.size() > maxParameters)
    fail("a kernel needs {} parameters; a GPU takes {}", arguments.size(), maxParameters);
  return arguments;
}

/// `ptxas` crashes on a kernel whose warps hand over registers and also call a function. Such a kernel does without.
void keepRegistersAroundCalls(llvm::Function& kernel) {
  llvm::SmallVector<llvm::CallInst*> handovers;
  bool calls = false;
  for (llvm::Instruction& instruction : llvm::instructions(kernel))
    if (auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction)) {
      auto* code = llvm::dyn_cast<llvm::InlineAsm>(call->getCalledOperand());
      calls |= code ? code->getAsmString().contains("\tcall") : !call->getIntrinsicID();
      if (call->getCalledOperand()->getName().contains("setmaxnreg"))
        handovers.push_back(call);
    }
  for (llvm::CallInst* handover : calls ? handovers : decltype(handovers)())
    handover->eraseFromParent();
}

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(const Target& target) : target_(target) {
    static std::once_flag registered;
    std::call_once(registered, [] {
      LLVMInitializeNVPTXTargetInfo();
      LLVMInitializeNVPTXTarget();
      LLVMInitializeNVPTXTargetMC();
      LLVMInitializeNVPTXAsmPrinter();
    });
    machine_ = makeMachine("nvptx64-nvidia-cuda", architectureOf(target), fmt::format("+ptx{}", ptxVersion(target.sm)));
  }

  Emitted emitMap(Space& space, mlir::ModuleOp module, const std::string& name) override {
    cuda::MapSchedule schedule = cuda::scheduleMap(space);
    cuda::GpuKernel kernel(module, name, target_, schedule.threads);
    cuda::emitMapKernel(kernel, space, schedule);
    return {Launch{name, schedule.blocks, schedule.threads, 0, finish(kernel)}, schedule.description,
            schedule.wideIndices};
  }

  SortLimits sortLimits(Space& space) override { return cuda::sortLimits(space, target_); }

  FoldSchedule scheduleFold(Space& space) override { return cuda::scheduleFold(space, target_); }

  Emitted emitFold(Space& space, const FoldSchedule& schedule, mlir::ModuleOp module, const std::string& name,
                   const std::function<int(const Size&)>& zeroed) override {
    cuda::FoldGrid grid(space, schedule);
    int board = schedule.lookBackLevels ? zeroed(grid.boardWords) : 0;
    bool wide = space.needsWideIndices(grid.blocks * grid.teamsPerBlock);
    cuda::GpuKernel kernel(module, name, target_, grid.maxThreads);
    cuda::emitFoldKernel(kernel, space, schedule, grid, board, wide);
    return {Launch{name, grid.blocks, grid.threads, 0, finish(kernel), kernel.largeBytes()}, schedule.description,
            wide};
  }

  std::variant<Emitted, std::vector<Pass>> emitProducts(Space& space, mlir::ModuleOp module, const std::string& name,
                                                        const AddScratch& addScratch) override {
    cuda::ProductSchedule schedule = cuda::scheduleProducts(space, target_);
    if (schedule.partLength)
      return splitProducts(space, *schedule.partLength, addScratch);
    if (schedule.storedFactor)
      return storeFactor(space, *schedule.storedFactor, addScratch);
    bool wide = space.needsWideIndices(schedule.items * 2);
    cuda::GpuKernel kernel(module, name, target_, schedule.threads());
    cuda::emitProductKernel(kernel, space, schedule, wide);
    return Emitted{Launch{name, schedule.items * schedule.cluster, schedule.threads(), 0, finish(kernel),
                          kernel.largeBytes(), schedule.tensorMaps, schedule.cluster},
                   schedule.description, wide};
  }

  llvm::TargetMachine& machine() override { return *machine_; }

  Image image(llvm::Module& module, const std::vector<External>& externals) override {
    linkLibdevice(module);
    inlineExternals(module, externals, target_);
    llvm::for_each(module, keepRegistersAroundCalls);
    std::string ptx = emitFile(module, *machine_, llvm::CodeGenFileType::AssemblyFile);
    return {cuda::mendForAssembler(ptx)};
  }

private:
  void linkLibdevice(llvm::Module& module) {
    auto needed =
        llvm::find_if(module, [](const llvm::Function& function) { return function.getName().starts_with("__nv_"); });
    if (needed == module.end())
      return;
    llvm::StringRef bitcode(weftLibdevice, weftLibdeviceEnd - weftLibdevice);
    if (bitcode.empty())
      failDevice("{} on a GPU needs libdevice, but this Weft was built without the CUDA toolkit",
                 needed->getName().drop_front(5).str());
    auto library = llvm::cantFail(llvm::getLazyBitcodeModule({bitcode, "libdevice"}, module.getContext()));
    library->setTargetTriple(module.getTargetTriple());
    library->setDataLayout(module.getDataLayout());
    // Without this, libdevice's functions take their square roots approximately.
    module.addModuleFlag(llvm::Module::Override, "nvvm-reflect-prec-sqrt", 1);
    auto hide = [](llvm::Module& linked, const llvm::StringSet<>& added) {
      llvm::internalizeModule(linked, [&](const llvm::GlobalValue& value) { return !added.contains(value.getName()); });
    };
    if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded, hide))
      bug("libdevice does not link");
    // A copy of a large function, such as sin, for each of a thread's elements would multiply the time to compile.
    for (llvm::Function& function : module)
      if (function.getName().starts_with("__nv_") && function.getInstructionCount() > inlineLimit &&
          function.getNumUses() > 1) {
        function.removeFnAttr(llvm::Attribute::AlwaysInline);
        function.addFnAttr(llvm::Attribute::NoInline);
      }
    optimise(module, *machine_);
  }

  Target target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

} // namespace

std::unique_ptr<Backend> makeCudaBackend(const Target& target) { return std::make_unique<CudaBackend>(target); }

} // namespace weft::codegen

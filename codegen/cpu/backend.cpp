#include "codegen/backend.h"

#include "codegen/cpu/fold_schedule.h"
#include "codegen/cpu/fold_team.h"
#include "codegen/cpu/image.h"
#include "codegen/cpu/map_emitter.h"
#include "codegen/cpu/product_emitter.h"
#include "codegen/llvm_lowering.h"
#include "ir/fail.h"

#include <llvm/Support/TargetSelect.h>
#include <llvm/TargetParser/Host.h>

namespace weft::codegen {
namespace {

/// A kernel that combines into places in no fixed order would race, so it claims no work and runs on one thread.
Size workOf(const Space& space) {
  if (!space.is(Folding::Kind::Tally) && !space.graph.find(&Node::combines).empty())
    return 0;
  return space.positions() * space.graph.cost();
}

class CpuBackend final : public Backend {
public:
  explicit CpuBackend(const Target& target) : target_(target) {
    static std::once_flag registered;
    std::call_once(registered, [] {
      LLVMInitializeX86TargetInfo();
      LLVMInitializeX86Target();
      LLVMInitializeX86TargetMC();
      LLVMInitializeX86AsmPrinter();
    });
    // Where LLVM takes a gather to be slow, it gives each masked lane a branch, which is slower still.
    machine_ = makeMachine("x86_64-unknown-linux-gnu", target.processor, target.features + ",+fast-gather");
  }

  Emitted emitMap(Space& space, mlir::ModuleOp module, const std::string& name) override {
    cpu::MapSchedule schedule = cpu::scheduleMap(space, cpu::vectorBytesOf(target_));
    cpu::CpuKernel kernel(module, name, target_);
    cpu::emitMapKernel(kernel, space, schedule);
    return {Launch{name, product(schedule.blocks), 1, workOf(space), kernel.finish()}, schedule.description,
            schedule.wideIndices};
  }

  SortLimits sortLimits(Space& /*space*/) override {
    return {.counted = 256, .resident = 0, .part = 65536, .combinesInOrder = true};
  }

  FoldSchedule scheduleFold(Space& space) override { return cpu::scheduleFold(space, cpu::vectorBytesOf(target_)); }

  Emitted emitFold(Space& space, const FoldSchedule& schedule, mlir::ModuleOp module, const std::string& name,
                   const std::function<int(const Size&)>& /*zeroed*/) override {
    bool wide = space.needsWideIndices(0);
    cpu::CpuKernel kernel(module, name, target_);
    Size tasks = cpu::emitFoldKernel(kernel, space, schedule, wide);
    return {Launch{name, tasks, 1, workOf(space), kernel.finish()}, schedule.description, wide};
  }

  std::variant<Emitted, std::vector<Pass>> emitProducts(Space& space, mlir::ModuleOp module, const std::string& name,
                                                        const AddScratch& addScratch) override {
    cpu::ProductSchedule schedule = cpu::scheduleProducts(space, cpu::vectorBytesOf(target_));
    if (schedule.partLength)
      return splitProducts(space, *schedule.partLength, addScratch);
    bool wide = space.needsWideIndices(0);
    cpu::CpuKernel kernel(module, name, target_);
    Size tasks = cpu::emitProductKernel(kernel, space, schedule, wide);
    ProductGraph products(space);
    Size work = product(products.batch) * products.rows * products.columns * (products.depthLength + products.values);
    return Emitted{Launch{name, tasks, 1, work, kernel.finish()}, schedule.description, wide};
  }

  llvm::TargetMachine& machine() override { return *machine_; }

  Image image(llvm::Module& module, const std::vector<External>& /*externals*/) override {
    return cpu::linkImage(emitFile(module, *machine_, llvm::CodeGenFileType::ObjectFile));
  }

private:
  Target target_;
  std::unique_ptr<llvm::TargetMachine> machine_;
};

} // namespace

std::unique_ptr<Backend> makeCpuBackend(const Target& target) { return std::make_unique<CpuBackend>(target); }

Target cpuLevelTarget(int level) {
  // LLVM knows a level's features by its name. These are the ones that emitters ask about.
  static constexpr std::array features{"", "+avx2,+f16c", "+avx2,+f16c,+avx512bw"};
  return {.processor = fmt::format("x86-64-v{}", level), .features = features.at(level - 2)};
}

Target hostCpuTarget() {
  std::set<std::string> features;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    features.insert((feature.second ? "+" : "-") + feature.first().str());
  return {.processor = llvm::sys::getHostCPUName().str(), .features = fmt::format("{}", fmt::join(features, ","))};
}

} // namespace weft::codegen

#include "codegen/llvm_lowering.h"

#include "dialects/module.h"
#include "ir/fail.h"

#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/OptBisect.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/IPO/AlwaysInliner.h>
#include <llvm/Transforms/IPO/GlobalDCE.h>
#include <llvm/Transforms/InstCombine/InstCombine.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/LICM.h>
#include <llvm/Transforms/Scalar/LoopPassManager.h>
#include <llvm/Transforms/Scalar/LoopRotation.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/Dialect/LLVMIR/NVVMDialect.h>
#include <mlir/Dialect/LLVMIR/Transforms/Passes.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>
#include <mlir/Transforms/DialectConversion.h>

namespace weft::codegen {
namespace {

class ChosenPasses final : public llvm::OptPassGate {
public:
  explicit ChosenPasses(bool gpu) : gpu_(gpu) {}
  bool isEnabled() const override { return true; }
  bool shouldRunPass(llvm::StringRef name, llvm::StringRef /*unit*/) const override {
    // A GPU gets only instruction selection and what that needs. The emitter has already shared addresses and widened
    // accesses, the driver optimises the PTX again, and the other passes take two thirds of LLVM's time.
    if (gpu_)
      return name.starts_with("nvptx") || name == "infer-address-spaces";
    // A kernel's selects depend on its data, so branches in their place would be mispredicted.
    return name != "x86-cmov-conversion";
  }

private:
  bool gpu_;
};

} // namespace

void registerKernelDialects(mlir::DialectRegistry& registry) {
  registry.insert<mlir::arith::ArithDialect, mlir::scf::SCFDialect, mlir::cf::ControlFlowDialect>();
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
}

void loadKernelDialects(mlir::MLIRContext& context) {
  if (context.getLoadedDialect<mlir::NVVM::NVVMDialect>())
    return;
  mlir::DialectRegistry registry;
  registerKernelDialects(registry);
  context.appendDialectRegistry(registry);
  for (llvm::StringRef name : registry.getDialectNames())
    context.getOrLoadDialect(name);
}

std::unique_ptr<llvm::TargetMachine> makeMachine(const std::string& triple, const std::string& processor,
                                                 const std::string& features) {
  std::string error;
  const llvm::Target* target = llvm::TargetRegistry::lookupTarget(llvm::Triple(triple), error);
  if (!target)
    bug("{}", error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      target->createTargetMachine(llvm::Triple(triple), processor, features, options, llvm::Reloc::PIC_));
}

void addLineTables(mlir::ModuleOp module) {
  // A string in PTX ends at a quote, escaped or not.
  mlir::AttrTypeReplacer unquote;
  unquote.addReplacement([](mlir::FileLineColLoc place) {
    std::string file = place.getFilename().str();
    std::ranges::replace(file, '"', '\'');
    return mlir::FileLineColLoc::get(place.getContext(), file, place.getLine(), place.getColumn());
  });
  unquote.recursivelyReplaceElementsIn(module, /*replaceAttrs=*/false, /*replaceLocs=*/true);
  mlir::PassManager passes(module.getContext());
  passes.addPass(mlir::LLVM::createDIScopeForLLVMFuncOpPass({mlir::LLVM::DIEmissionKind::DebugDirectivesOnly}));
  dialect::expectSuccess(module.getContext(), Error::Kind::Internal, [&] { return passes.run(module); });
}

LlvmContext::LlvmContext() {
  context_->setDiagnosticHandlerCallBack([](const llvm::DiagnosticInfo* diagnostic, void* /*unused*/) {
    if (diagnostic->getSeverity() != llvm::DS_Error)
      return;
    std::string text;
    llvm::raw_string_ostream stream(text);
    llvm::DiagnosticPrinterRawOStream printer(stream);
    diagnostic->print(printer);
    llvm::report_fatal_error(llvm::Twine(text));
  });
}

LlvmContext::~LlvmContext() {
  if (dialect::isUnwindingLlvm())
    std::ignore = context_.release();
}

llvm::Module* LlvmContext::translate(mlir::ModuleOp module, llvm::TargetMachine& machine) {
  mlir::MLIRContext* mlirContext = module.getContext();
  mlir::LLVMTypeConverter types(mlirContext);
  mlir::RewritePatternSet patterns(mlirContext);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget target(*mlirContext);
  target.addLegalDialect<mlir::NVVM::NVVMDialect>();
  target.addLegalOp<mlir::ModuleOp>();
  // MLIR's folders would turn `x + 0.0` into `x` in places; LLVM folds what is safe.
  mlir::ConversionConfig config{.allowPatternRollback = false,
                                .foldingMode = mlir::DialectConversionFoldingMode::Never};

  std::unique_ptr<llvm::Module> result;
  dialect::expectSuccess(mlirContext, Error::Kind::Internal, [&] {
    if (succeeded(mlir::applyFullConversion(module, target, std::move(patterns), config)))
      result = mlir::translateModuleToLLVMIR(module, *context_, "weft");
    return mlir::success(result != nullptr);
  });
  result->setTargetTriple(machine.getTargetTriple());
  result->setDataLayout(machine.createDataLayout());
  return result.release();
}

// Kernels arrive tiled, unrolled and vectorised, so a few clean-up passes do what -O3 would, in a fraction of the time.
void optimise(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);

  llvm::ModulePassManager passes;
  builder.invokePipelineStartEPCallbacks(passes, llvm::OptimizationLevel::O2);
  passes.addPass(llvm::AlwaysInlinerPass());
  passes.addPass(llvm::GlobalDCEPass());
  llvm::FunctionPassManager each;
  each.addPass(llvm::SROAPass(llvm::SROAOptions::ModifyCFG));
  each.addPass(llvm::EarlyCSEPass(/*UseMemorySSA=*/true));
  each.addPass(llvm::SimplifyCFGPass());
  each.addPass(llvm::InstCombinePass());
  llvm::LoopPassManager loopPasses;
  loopPasses.addPass(llvm::LoopRotatePass());
  loopPasses.addPass(llvm::LICMPass(llvm::LICMOptions()));
  each.addPass(llvm::createFunctionToLoopPassAdaptor(std::move(loopPasses), /*UseMemorySSA=*/true));
  each.addPass(llvm::SimplifyCFGPass());
  passes.addPass(llvm::createModuleToFunctionPassAdaptor(std::move(each)));
  passes.run(module, modules);
}

std::string emitFile(llvm::Module& module, llvm::TargetMachine& machine, llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  auto abandonOrDelete = [](llvm::legacy::PassManager* held) {
    if (!dialect::isUnwindingLlvm())
      delete held;
  };
  std::unique_ptr<llvm::legacy::PassManager, decltype(abandonOrDelete)> passes(new llvm::legacy::PassManager);
  if (machine.addPassesToEmitFile(*passes, stream, nullptr, type))
    bug("LLVM cannot emit code for {}", machine.getTargetTriple().str());
  ChosenPasses gate(machine.getTargetTriple().isNVPTX());
  llvm::OptPassGate& usual = module.getContext().getOptPassGate();
  module.getContext().setOptPassGate(gate);
  passes->run(module);
  module.getContext().setOptPassGate(usual);
  return std::string(bytes);
}

std::string print(const llvm::Module& module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

} // namespace weft::codegen

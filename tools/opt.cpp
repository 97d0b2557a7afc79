// `weft-opt`: MLIR's opt driver with Weft's dialect and passes, for looking at one pass at a time.

#include "codegen/llvm_lowering.h"
#include "dialects/module.h"
#include "passes/fuse.h"
#include "passes/hint_expands.h"
#include "passes/insert_copies.h"
#include "passes/plan_buffers.h"
#include "passes/plan_contracts.h"
#include "passes/resolve_indices.h"
#include "passes/simplify.h"
#include "passes/sort_scatters.h"
#include "passes/specialise.h"
#include "passes/straighten_products.h"

#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>

namespace weft {
namespace {

using dialect::ProgramOp;

/// Questions about sizes are answered from the program's `sizes(...)`.
Guards exampleGuards(ProgramOp program) {
  Signature signature = dialect::signatureOf(program);
  for (const std::string& symbol : signature.symbols())
    signature.exampleSizes.emplace(symbol, Signature::defaultSize);
  Guards guards(signature.exampleSizes);
  dialect::addCounts(program, guards);
  return guards;
}

class ProgramPass : public mlir::PassWrapper<ProgramPass, mlir::OperationPass<mlir::ModuleOp>> {
public:
  using Body = void (*)(ProgramOp);
  explicit ProgramPass(Body body) : body_(body) {}

  void runOnOperation() override {
    for (ProgramOp program : getOperation().getOps<ProgramOp>())
      try {
        body_(program);
      } catch (const Error& error) {
        mlir::emitError(program.getLoc(), error.what());
        signalPassFailure();
      }
  }

private:
  Body body_;
};

void add(const char* flag, const char* help, ProgramPass::Body body) {
  mlir::PassPipelineRegistration<>(
      flag, help, [body](mlir::OpPassManager& passes) { passes.addPass(std::make_unique<ProgramPass>(body)); });
}

void specialise(ProgramOp program) {
  Guards guards = exampleGuards(program);
  passes::specialise(program, guards);
  for (const Condition& guard : guards.recorded())
    mlir::emitRemark(program.getLoc(), "guard: " + toString(guard));
}

void resolveIndices(ProgramOp program) {
  Guards guards = exampleGuards(program);
  passes::resolveIndices(program, guards);
}

void straightenProducts(ProgramOp program) {
  Guards guards = exampleGuards(program);
  passes::specialise(program, guards);
  passes::straightenProducts(program, guards);
  passes::simplify(program);
}

void sortScatters(ProgramOp program) {
  Guards guards = exampleGuards(program);
  passes::sortScatters(program, guards, Target{90});
  passes::simplify(program);
}

void planContracts(ProgramOp program) {
  Guards guards = exampleGuards(program);
  passes::planContracts(program, guards, Target{90});
}

void insertCopies(ProgramOp program) {
  passes::simplify(program);
  passes::insertCopies(program);
}

void fuse(ProgramOp program) {
  insertCopies(program);
  Guards guards = exampleGuards(program);
  passes::fuse(program, guards);
  for (const Report::Refusal& refusal : passes::refusalsIn(program))
    mlir::emitRemark(program.getLoc(), "not fused: " + refusal.op + ": " + refusal.reason);
}

void planBuffers(ProgramOp program) {
  fuse(program);
  for (const Size& bytes : passes::planBuffers(program, exampleGuards(program)))
    mlir::emitRemark(program.getLoc(), "scratch: " + toString(bytes));
}

} // namespace
} // namespace weft

int main(int count, char** words) {
  weft::add("weft-specialise", "Settle what the example sizes decide", weft::specialise);
  weft::add("weft-resolve-indices", "Turn gathers by positions into views", weft::resolveIndices);
  weft::add("weft-simplify", "Fold constants; remove dead and repeated ops", weft::passes::simplify);
  weft::add("weft-straighten-products", "Take reshapes out of the way of products", weft::straightenProducts);
  weft::add("weft-sort-scatters", "Sort the scatters that a GPU cannot do in place", weft::sortScatters);
  weft::add("weft-hint-expands", "Give each expand a coarse search that narrows its own",
            [](weft::dialect::ProgramOp program) { weft::passes::hintExpands(program); });
  weft::add("weft-plan-contracts", "Stream chained products; turn thin ones into reductions", weft::planContracts);
  weft::add("weft-insert-copies", "Simplify, then copy what one buffer cannot serve", weft::insertCopies);
  weft::add("weft-fuse", "Insert copies, then gather ops into kernels", weft::fuse);
  weft::add("weft-plan-buffers", "Fuse, then place each stored tensor", weft::planBuffers);
  mlir::DialectRegistry registry;
  registry.insert<weft::dialect::WeftDialect>();
  weft::codegen::registerKernelDialects(registry);
  return mlir::asMainReturnCode(mlir::MlirOptMain(count, words, "Runs Weft's passes on MLIR text.\n", registry));
}

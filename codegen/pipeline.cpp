// The whole compiler, in order.

#include "codegen/pipeline.h"

#include "codegen/launches.h"
#include "codegen/llvm_lowering.h"
#include "codegen/survey.h"
#include "dialects/externals.h"
#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/fuse.h"
#include "passes/hint_expands.h"
#include "passes/insert_copies.h"
#include "passes/padding.h"
#include "passes/plan_buffers.h"
#include "passes/plan_contracts.h"
#include "passes/resolve_indices.h"
#include "passes/simplify.h"
#include "passes/sort_scatters.h"
#include "passes/specialise.h"
#include "passes/straighten_products.h"
#include "passes/widen_statistics.h"

#include <llvm/Transforms/Utils/Cloning.h>
#include <mlir/IR/Verifier.h>

namespace weft::codegen {
namespace {

using namespace dialect;

std::string asComment(std::string_view text) {
  std::string comment;
  for (llvm::StringRef line : llvm::split(text, '\n'))
    comment += "//llvm " + line.str() + "\n";
  return comment;
}

Compiled compile(const Request& request, Guards& guards) {
  Compiled result;
  Variant& variant = result.variant;
  Context context;
  auto dump = [&](Stage stage, auto render) {
    if (llvm::is_contained(request.dumps, stage))
      result.dumps[stage] = render();
  };
  auto reach = [&](Stage stage, mlir::Operation* op) {
    expectSuccess(context.get(), Error::Kind::Internal, [&] { return mlir::verify(op); });
    dump(stage, [&] { return dialect::print(op); });
  };

  OwnedProgram program = parseProgram(context.get(), request.text, "");
  dump(Stage::Input, [&] { return dialect::print(*program); });
  if (!request.target.isCuda())
    refuseExternals(*program, "on a CPU");
  // Faults are numbered before any op is removed, so that the numbers are the signature's.
  numberFaults(*program);

  // Sizes come first: one that is zero can make ops equal or dead.
  passes::specialise(*program, guards);
  passes::resolveIndices(*program, guards);
  passes::simplify(*program);
  // What these add often repeats, as when two scatters have the same indices.
  bool changed = passes::straightenProducts(*program, guards);
  changed |= passes::sortScatters(*program, guards, request.target);
  if (passes::hintExpands(*program) || changed)
    passes::simplify(*program);
  // Its marks say which ops read each other, so no op may merge with another after it.
  passes::planContracts(*program, guards, request.target);
  if (request.target.isCuda())
    passes::alignOperands(*program, guards, request.layouts);
  reach(Stage::Simplified, *program);

  // Copies go in before fusion so that they fuse with what they copy; buffers are planned after it, when it is known
  // which tensors are stored at all.
  passes::widenStatistics(*program, guards);
  auto resultTypes = passes::padResults(*program, guards);
  passes::insertCopies(*program);
  passes::fuse(*program, guards);
  variant.scratchBytes = passes::planBuffers(*program, guards);
  passes::trimResults(*program, resultTypes);
  reach(Stage::Fused, *program);

  std::unique_ptr<Backend> backend =
      request.target.isCuda() ? makeCudaBackend(request.target) : makeCpuBackend(request.target);
  loadKernelDialects(*context.get());
  mlir::OwningOpRef module = mlir::ModuleOp::create(program->getLoc());
  Storage storage(*program, guards, request.layouts, request.isGeneral, request.target.isCuda());
  variant.layouts = request.layouts;
  variant.isGeneral = request.isGeneral;
  Launches launches(*backend, *module, guards, variant, result.report);
  for (KernelOp kernel : program->body().getOps<KernelOp>()) {
    std::size_t first = variant.launches.size();
    launches.add(kernel, storage);
    result.kernels.emplace_back(first, variant.launches.size(), placesOf(kernel, storage, guards));
  }
  reach(Stage::Kernel, *module);

  if (request.lineTables && request.target.isCuda())
    addLineTables(*module);
  LlvmContext llvmContext;
  llvm::Module* code = llvmContext.translate(*module, backend->machine());
  optimise(*code, backend->machine());
  dump(Stage::Llvm, [&] { return print(*code); });
  std::string trailer = request.embedLlvm && request.target.isCuda() ? asComment(print(*code)) : "";
  if (!request.target.isCuda())
    dump(Stage::Asm,
         [&] { return emitFile(*llvm::CloneModule(*code), backend->machine(), llvm::CodeGenFileType::AssemblyFile); });
  variant.image = backend->image(*code, externalsOf(*program));
  if (request.target.isCuda())
    dump(Stage::Ptx, [&] { return variant.image.bytes; });
  variant.image.bytes += trailer;

  variant.guards = guards.recorded();
  variant.scalars = storage.scalars();
  result.report.tensors = tensorsOf(*program, result.kernels, guards);
  result.report.refusals = passes::refusalsIn(*program);
  for (const Condition& guard : variant.guards)
    result.report.guards.push_back(toString(guard));
  for (const Size& bytes : variant.scratchBytes)
    result.report.scratchBytes += guards.example(bytes);
  return result;
}

} // namespace

Compiled compile(const Request& request) {
  Guards guards(request.example);
  try {
    return compile(request, guards);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::BadInput)
      throw;
    throw Refused(error, guards.recorded());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    bug("{}", error.what());
  }
}

} // namespace weft::codegen

#include "codegen/launches.h"

#include "codegen/split_fold.h"
#include "codegen/split_segments.h"
#include "codegen/survey.h"
#include "codegen/tally.h"
#include "dialects/module.h"

namespace weft::codegen {
namespace {

using namespace dialect;

mlir::Operation* mainOp(KernelOp kernel) {
  auto found =
      llvm::find_if(kernel.body(), [](mlir::Operation& op) { return foldOf(&op) || llvm::isa<ContractOp>(op); });
  return found == kernel.body().end() ? kernel.yielded()[0].getDefiningOp() : &*found;
}

} // namespace

void Launches::add(KernelOp kernel, const Storage& storage) {
  scalarSymbols_ = storage.scalarSymbols();
  nextScratch_ = firstScratch_;
  mlir::Operation* root = kernel.yielded()[0].getDefiningOp();
  if (product(llvm::isa<GroupOp>(root) ? shapeOf(root->getResult(0)) : iterationShape(root)) == 0 ||
      llvm::isa<EmptyOp>(root))
    return;
  // Functions take their location from the module, and keep it for all that no one op accounts for.
  module_->setLoc(mainOp(kernel)->getLoc());
  Space space = flatten(kernel, storage, guards_);
  if (!space.fold && !space.products)
    tallyIfCrowded(space);
  std::size_t first = report_.kernels.size();
  if (space.is(Folding::Kind::Sort))
    emit(planSort(space, backend_.sortLimits(space), [&](const Size& bytes) { return addScratch(bytes); }),
         symbolName(kernel), describeOps(kernel, guards_));
  else
    emit(space, symbolName(kernel), describeOps(kernel, guards_));
  for (std::size_t later = first + 1; later < report_.kernels.size(); ++later)
    report_.kernels[later].continues = true;
}

void Launches::emit(const std::vector<Pass>& passes, const std::string& name, const Report::Kernel& about) {
  for (const Pass& pass : passes)
    emit(pass.space, name + pass.suffix, about);
}

std::string Launches::share(const std::string& name) {
  using Equivalence = mlir::OperationEquivalence;
  auto function = llvm::cast<mlir::LLVM::LLVMFuncOp>(module_.getBody()->back());
  std::size_t hash = 0;
  function.getBody().walk([&](mlir::Operation* op) {
    hash =
        llvm::hash_combine(hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                                          Equivalence::ignoreHashValue, Equivalence::IgnoreLocations));
  });
  for (auto [key, earlier] : llvm::make_range(functions_.equal_range(hash)))
    if (llvm::equal(earlier->getDiscardableAttrs(), function->getDiscardableAttrs()) &&
        Equivalence::isRegionEquivalentTo(&earlier.getBody(), &function.getBody(), Equivalence::IgnoreLocations)) {
      function.erase();
      return earlier.getName().str();
    }
  functions_.emplace(hash, function);
  return name;
}

int Launches::addScratch(const Size& bytes) {
  std::size_t slot = nextScratch_++;
  if (slot == variant_.scratchBytes.size())
    variant_.scratchBytes.push_back(bytes);
  if (sizesHeld_.emplace(slot, toString(bytes)).second)
    variant_.scratchBytes[slot] = max(variant_.scratchBytes[slot], bytes);
  return static_cast<int>(variant_.layouts.size() + slot);
}

int Launches::addZeroed(const Size& words, const std::string& name) {
  int id = addScratch(words * 8);
  Space space({words}, guards_, scalarSymbols_);
  space.buffers[id] = {DType::I64, {words}, {1}, true, true};
  space.graph.add({.kind = Node::Kind::Store,
                   .dtype = DType::I64,
                   .operands = {space.graph.constant(0)},
                   .id = id,
                   .index = IndexMap::axis(0)});
  emit(space, name + "_clear", {{}, {}, {"clear"}, {}});
  return id;
}

void Launches::emit(Space space, const std::string& name, const Report::Kernel& about) {
  Emitted emitted;
  if (space.products) {
    auto outcome = backend_.emitProducts(space, module_, name, [&](const Size& bytes) { return addScratch(bytes); });
    if (const auto* passes = std::get_if<std::vector<Pass>>(&outcome))
      return emit(*passes, name, about);
    emitted = std::get<Emitted>(outcome);
    emitted.schedule = "contract, " + emitted.schedule;
  } else if (!space.fold) {
    emitted = backend_.emitMap(space, module_, name);
  } else if (FoldSchedule schedule = backend_.scheduleFold(space); schedule.partLength) {
    return emit((space.fold->segments ? splitSegments : splitFold)(
                    space, schedule, [&](const Size& bytes) { return addScratch(bytes); }),
                name, about);
  } else {
    emitted = backend_.emitFold(space, schedule, module_, name, [&](const Size& words) {
      return addZeroed(space.inProgramSymbols(space.most(words)), name);
    });
    static constexpr std::array kinds{"reduce, ", "scan, ", "sort, ", "partition, ", "group, ", "tally, "};
    emitted.schedule = kinds[static_cast<int>(space.fold->kind)] + emitted.schedule;
  }
  Launch& launch = variant_.launches.emplace_back(std::move(emitted.launch));
  for (Size* size : {&launch.blocks, &launch.threads, &launch.work})
    *size = space.inProgramSymbols(space.most(*size));
  for (TensorMap& map : launch.tensorMaps)
    for (Size* size : {&map.length, &map.count, &map.stride})
      *size = space.inProgramSymbols(*size);
  launch.kernel = share(name);
  report_.kernels.push_back({name,
                             emitted.schedule,
                             about.ops,
                             about.locations,
                             guards_.example(launch.blocks),
                             bytesMoved(space, guards_),
                             emitted.wideIndices ? 64 : 32,
                             {},
                             {},
                             space.products ? about.operations : 0,
                             about.productType});
}

} // namespace weft::codegen

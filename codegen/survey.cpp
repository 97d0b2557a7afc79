#include "codegen/survey.h"

#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/fuse.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/Transforms/RegionUtils.h>

namespace weft::codegen {

using namespace dialect;

namespace {

std::vector<std::int64_t> largestShape(mlir::Value tensor, const Guards& guards) {
  std::vector<std::int64_t> sizes;
  for (const Size& size : guards.most(shapeOf(tensor)))
    sizes.push_back(guards.example(size));
  return sizes;
}

} // namespace

std::string symbolName(KernelOp kernel) {
  constexpr std::size_t mostOps = 4, longestOp = 24;
  struct Named {
    std::string name;
    int weight;
  };
  std::vector<Named> ops;
  kernel.body().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    std::optional<ScalarOp> row = scalarOpOf(op);
    if (llvm::isa<ConstantOp, SizeOp, YieldOp, MapOp>(op) || (row && !llvm::isa<MapOp>(op->getParentOp())))
      return;
    int weight = llvm::isa<ViewOp, IotaOp>(op) || row == ScalarOp::Cast ? 0
                 : row                                                  ? instructionCost(*row, DType::F32)
                                                                        : 100;
    std::string name = userOpAt(op->getLoc());
    name = (name.empty() ? op->getName().stripDialect().str() : name).substr(0, longestOp);
    auto known = std::ranges::find(ops, name, &Named::name);
    if (known == ops.end())
      ops.push_back({name, weight});
    else
      known->weight = std::max(known->weight, weight);
  });
  while (ops.size() > mostOps)
    ops.erase(std::ranges::min_element(ops, {}, &Named::weight));
  std::string name = "weft_" + kernel.getLabel().str();
  for (const Named& op : ops)
    name += "_" + op.name;
  std::ranges::replace_if(name, [](char c) { return !llvm::isAlnum(c); }, '_');
  return name;
}

Report::Kernel describeOps(KernelOp kernel, const Guards& guards) {
  llvm::SetVector<std::string, std::vector<std::string>, std::set<std::string>> ops, locations;
  kernel.body().walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    if (llvm::isa<ConstantOp, YieldOp>(op) || (llvm::isa<MapOp>(op) && !isCopy(op)))
      return;
    ops.insert(isCopy(op) ? "copy" : op->getName().stripDialect().str());
    if (std::string place = describe(op->getLoc()); !place.empty())
      locations.insert(place);
  });
  Report::Kernel about{{}, {}, ops.takeVector(), locations.takeVector()};
  for (ContractOp contract : kernel.body().getOps<ContractOp>()) {
    Size terms = guards.most(product(shapeOf(contract)) * shapeOf(contract.getLhs()).back());
    about.operations += 2 * guards.example(terms);
    about.productType = dtypeOf(contract.getLhs());
  }
  return about;
}

std::int64_t bytesMoved(const Space& space, const Guards& guards) {
  std::map<std::pair<int, Node::Kind>, std::int64_t> accesses;
  for (const Node& node : space.graph.nodes())
    if (node.touchesMemory() && node.id >= 0)
      ++accesses[{node.id, node.kind}];
  std::int64_t total = 0,
               positions = space.products ? INT32_MAX : guards.example(space.inProgramSymbols(space.positions()));
  for (auto [key, count] : accesses) {
    const BufferInfo& buffer = space.buffers.at(key.first);
    total += std::min(guards.example(product(buffer.shape)), positions * count) * bytesOf(buffer.dtype);
  }
  return total;
}

std::vector<FusedKernel::Stored> placesOf(KernelOp kernel, const Storage& storage, const Guards& guards) {
  std::vector<FusedKernel::Stored> places;
  for (mlir::Value result : kernel.getResults())
    places.emplace_back(storage.bufferOf(result), largestShape(result, guards));
  return places;
}

std::vector<Report::Tensor> tensorsOf(ProgramOp program, std::span<const FusedKernel> kernels, const Guards& guards) {
  Signature signature = signatureOf(program);
  llvm::MapVector<mlir::Value, Report::Tensor> tensors;
  auto add = [&](mlir::Value value) -> Report::Tensor& {
    tensors[value].type = fmt::format("{}[{}]", dtypeOf(value), fmt::join(largestShape(value, guards), ", "));
    return tensors[value];
  };
  for (auto [value, parameter] : llvm::zip(program.body().getArguments(), signature.arguments))
    if (isTensor(value))
      add(value).name = parameter.name;
  for (auto [kernel, fused] : llvm::zip(program.body().getOps<KernelOp>(), kernels)) {
    if (fused.first == fused.end)
      continue;
    llvm::SetVector<mlir::Value> read;
    mlir::getUsedValuesDefinedAbove(kernel.getRegion(), kernel.getRegion(), read);
    for (mlir::Value value : read)
      if (tensors.contains(value))
        tensors[value].readers.push_back(fused.first);
    for (auto [result, inner, place] :
         llvm::zip(kernel.getResults(), kernel.yielded(), kernel.getPlacesAttr().getValue())) {
      Report::Tensor& tensor = add(result);
      tensor.writer = fused.end - 1;
      tensor.reason = passes::whyNotFused(inner.getDefiningOp());
      if (place.kind != Place::Kind::Scratch)
        tensor.name = (place.kind == Place::Kind::Result ? signature.results : signature.arguments)[place.index].name;
    }
  }
  auto listed = llvm::make_second_range(tensors);
  return {listed.begin(), listed.end()};
}

} // namespace weft::codegen

#include "passes/weigher.h"

#include "dialects/module.h"
#include "passes/streams.h"

#include <fmt/format.h>
#include <llvm/ADT/SmallPtrSet.h>

namespace weft::passes {
namespace {

using namespace dialect;

// These bound the time that a kernel takes to compile.
constexpr std::size_t maxCopies = 256;
constexpr std::int64_t maxRepeatedCost = 600;

constexpr int fewestSharing = 8, mostSharing = 128;

// The model that weighs recomputing against storing, in instructions.
constexpr std::int64_t costOfByte = 8;
constexpr std::int64_t costOfLaunch = 32'000'000;
constexpr std::int64_t costHiddenByMemory = 24;

std::int64_t readersOf(const std::vector<Demand>& demands) {
  return llvm::SmallPtrSet<Group*, 4>(llvm::from_range,
                                      llvm::map_range(demands, [](const Demand& d) { return d.group; }))
      .size();
}

bool broadcasts(mlir::Operation* op) {
  auto view = llvm::dyn_cast<ViewOp>(op);
  return view && llvm::any_of(KernelAxes::origin(shapeOf(view)), [&](const Size& axis) {
           return axis != 0 && llvm::none_of(view.getMap().getValue().coordinates,
                                             [&](const Size& size) { return size.uses(toString(axis)); });
         });
}

/// Whether a stream reads a mask or a bias. Stored, that would be as large as the scores, and hide its ranges.
bool isScoreSized(const Demand& demand, const Cone& cone) {
  const KernelAxes& axes = demand.group->axes;
  bool isMatrix = axes.streamed() && llvm::is_contained(demand.position, axes.entry()) &&
                  std::ssize(demand.position) - llvm::count(demand.position, 0) > 1;
  return axes.streamed() && (isMatrix || cone.cost <= 4 * costHiddenByMemory);
}

/// Whether an op takes a step or two from one tensor, which is narrower or has other readers, and so is the one to
/// store.
bool isBetterCutBefore(mlir::Operation* op, const std::vector<Demand>& demands) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map || map.getNumResults() != 1 || map.getNumOperands() == 0 || !llvm::all_equal(map.getOperands()) ||
      ownCost(op) > 2 || demands.size() > maxCopies ||
      llvm::any_of(demands, [](const Demand& demand) { return demand.staging.has_value(); }))
    return false;
  int growth = bytesOf(dtypeOf(map.getResult(0))) - bytesOf(dtypeOf(map.getOperand(0)));
  return growth > 0 || (growth == 0 && !llvm::all_equal(map.getOperand(0).getUsers()));
}

/// Whether an op chooses between tensors, as a concatenation does. Each product that reads it must then compute it.
bool joins(mlir::Operation* op) {
  return llvm::isa<MapOp>(op) &&
         llvm::count_if(op->getOperands(), [](mlir::Value operand) { return isFloat(dtypeOf(operand)); }) > 1;
}

bool uses(const Demand& demand, const Size& axis) {
  return llvm::any_of(demand.position, [&](const Size& coordinate) {
    return coordinate.anySymbol([&](const std::string& name) { return name == toString(axis) || name[0] == '~'; });
  });
}

Size costAt(const Cone& cone, const Demand& demand) {
  const KernelAxes& axes = demand.group->axes;
  if (demand.staging)
    return *demand.staging * (cone.cost + 2);
  if (!axes.offsets())
    return product(axes.extents()) * cone.cost;
  if (!uses(demand, axes.entry()))
    return product(demand.group->shape) * cone.cost;
  // An entry belongs to one segment, and a thread shares its values between a few columns.
  Size places = 1, columns = 1;
  for (auto [axis, extent] : llvm::zip(IndexMap::axes(axes.extents().size()), axes.extents()))
    if (Size& part = uses(demand, axis) ? places : columns; axis != axes.segment())
      part = part * extent;
  return places * ceilDiv(columns, 4) * (cone.cost - cone.expandCost);
}

} // namespace

bool takesEpilogue(mlir::Operation* op, const Demand& demand) {
  const Shape& shape = shapeOf(op->getResult(0));
  if (auto view = llvm::dyn_cast<ViewOp>(op))
    return demand.staging || view.getMap().getValue().coordinates.size() != shape.size() ||
           demand.group->axes.axesLeftBy(demand.position, shape);
  return !demand.staging && !demand.group->collides && demand.group->axes.hasPlaceForProduct(demand.position, shape);
}

std::string Weigher::whyNotRecompute(mlir::Operation* op, const std::vector<Demand>& demands) {
  if (combines(op))
    return whyNotFold(op, demands);
  // The tensors inside a stream are too large to store.
  if (streamWidth(op))
    return {};
  const Cone& cone = cones_.at(op);
  if (cone.multiplies && !llvm::all_of(demands, [&](const Demand& demand) { return takesEpilogue(op, demand); }))
    return isBetterCutBefore(op, demands) || (hasGrown(op, demands) && whyNotCheap(op, demands).empty())
               ? ""
               : "it ends the epilogue of a product that its consumer's kernel cannot hold";
  if (llvm::any_of(demands, [](const Demand& demand) { return demand.staging.has_value(); })) {
    if (movesOrMasks(op) && demands.size() <= maxCopies && (readersOf(demands) == 1 || !joins(op)))
      return {};
    return cone.folds ? "it follows a reduction, and is an operand of a product" : whyNotCheap(op, demands);
  }
  if (!cone.folds && llvm::all_of(demands, [&](const Demand& demand) { return isScoreSized(demand, cone); }))
    return {};
  // If anything is to be stored, it is the smaller tensor.
  if (broadcasts(op) && demands.size() <= maxCopies)
    return {};
  // What follows a reduction is computed once for its row, not for each element that it is broadcast to.
  if (cone.folds && demands.size() == 1)
    return {};
  std::int64_t repeatedCost = cone.cost * std::ssize(demands);
  if (demands.size() > maxCopies || (demands.size() > 1 && repeatedCost > maxRepeatedCost))
    return fmt::format("it would be recomputed in {} places", demands.size());
  if (cone.cost == 0 || (readersOf(demands) == 1 && (cone.streams || repeatedCost <= costHiddenByMemory)))
    return {};
  return whyNotCheap(op, demands);
}

/// Whether a product's epilogue was narrower at some point, as it is in a normalisation's gradient.
bool Weigher::hasGrown(mlir::Operation* op, const std::vector<Demand>& demands) {
  const Cone& cone = cones_.at(op);
  return cone.narrowest < bytesOf(dtypeOf(op->getResult(0))) && cone.cost * std::ssize(demands) <= maxRepeatedCost &&
         llvm::none_of(demands, [](const Demand& demand) { return demand.staging.has_value(); });
}

/// Whether an op leaves an operand of a product something that can be copied from memory as it is.
bool Weigher::movesOrMasks(mlir::Operation* op) {
  auto map = llvm::dyn_cast<MapOp>(op);
  if (!map)
    return Indexing::of(op) || llvm::isa<IotaOp, CheckOp>(op);
  DType dtype = dtypeOf(op->getResult(0));
  if (dtype == DType::Bool || dtype == DType::I64 || dtype == DType::I32)
    return cones_.at(op).cost <= 2 * costHiddenByMemory && !cones_.at(op).folds;
  return llvm::all_of(map.body(), [](mlir::Operation& inner) {
    return !llvm::isa<CudaOp>(inner) && scalarOpOf(&inner).value_or(ScalarOp::Where) == ScalarOp::Where;
  });
}

std::string Weigher::whyNotCheap(mlir::Operation* op, const std::vector<Demand>& demands) {
  const Cone& cone = cones_.at(op);
  std::int64_t copies = readersOf(demands);
  Size recomputing = -product(shapeOf(op->getResult(0))) * cone.cost, storing = costOfLaunch;
  for (const Demand& demand : demands)
    recomputing = recomputing + costAt(cone, demand);
  for (mlir::Value leaf : cone.leaves)
    recomputing = recomputing + bytesOf(leaf) * (costOfByte * (copies - 1));
  for (mlir::Value result : op->getResults())
    storing = storing + bytesOf(result) * (costOfByte * (copies + 1));
  if (guards_.holds(atLeast(guards_.most(storing), guards_.most(recomputing))))
    return {};
  return "recomputing it for every reader would cost more than storing it";
}

/// The lanes that lie across a segment's columns can share a nested reduce, if they are neither too few to cover it
/// nor spread over many teams, each of which would repeat it.
bool Weigher::hasLanesToShare(const Demand& demand) {
  const Shape& shape = demand.group->shape;
  Size last = IndexMap::axis(static_cast<int>(shape.size()) - 1), columns = guards_.most(shape.back());
  return last != demand.group->axes.segment() && !uses(demand, last) &&
         guards_.holds(atLeast(columns, fewestSharing)) && guards_.holds(atLeast(mostSharing, columns));
}

std::string Weigher::whyNotFold(mlir::Operation* op, const std::vector<Demand>& demands) {
  llvm::SmallPtrSet<Group*, 4> readers;
  for (const Demand& demand : demands)
    if (!readers.insert(demand.group).second || (readers.size() > 1 && (!streamWidth(op) || endsStream(op))))
      return "it would be recomputed for each of its readers";
  for (const Demand& demand : demands)
    if (std::string reason = whyNotFold(op, demand); !reason.empty())
      return reason;
  return {};
}

std::string Weigher::whyNotFold(mlir::Operation* op, const Demand& demand) {
  KernelAxes axes = demand.group->axes;
  if (demand.staging)
    return "it is an operand of a product";
  if (llvm::isa<GroupOp>(demand.group->ops.front()))
    return "its consumer is a group";
  // Segments are walked again for each position along a further axis, which pays only if they are anyway.
  bool repeats = offsetsOf(op) && !axes.folds() &&
                 axes.axesLeftBy(demand.position, shapeOf(op->getResult(0))) != std::vector<int>();
  if (repeats || !axes.enter(op, demand.position))
    return llvm::isa<ContractOp>(op) ? "its consumer's kernel does not take it tile by tile"
                                     : "its consumer's kernel does not run along the same rows";
  if (axes.nests(op) && !hasLanesToShare(demand))
    return fmt::format("a reduce over segments holds another only if it has from {} to {} columns that share it",
                       fewestSharing, mostSharing);
  return demand.group->collides ? "its consumer is a scatter whose elements may collide" : "";
}

} // namespace weft::passes

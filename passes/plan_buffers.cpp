#include "passes/plan_buffers.h"

namespace weft::passes {
namespace {

using namespace dialect;

/// The tensors that take turns in one buffer: a first one, then each update of it.
using Chain = llvm::SmallVector<mlir::Value, 2>;

/// Whether a kernel, at each position, reads `value` only at that position.
bool readsInPlace(KernelOp kernel, mlir::Value value) {
  llvm::DenseSet<mlir::Value> reached{value};
  for (mlir::Operation& op : kernel.body().without_terminator())
    if (llvm::any_of(op.getOperands(), [&](mlir::Value operand) { return reached.contains(operand); })) {
      if (!llvm::isa<MapOp>(op))
        return false;
      reached.insert_range(op.getResults());
    }
  return true;
}

class Planner {
public:
  Planner(ProgramOp program, const Guards& guards) : body_(program.body()), guards_(guards) {}

  std::vector<Size> run() {
    for (mlir::BlockArgument argument : body_.getArguments())
      places_[start(argument)] = {Place::Kind::Argument, static_cast<int>(argument.getArgNumber())};
    for (KernelOp kernel : body_.getOps<KernelOp>())
      enter(kernel);
    for (auto [index, result] : llvm::enumerate(body_.back().getOperands()))
      places_[owners_[result]] = {Place::Kind::Result, static_cast<int>(index)};
    for (AssignOp assign : llvm::to_vector(body_.getOps<AssignOp>()))
      placeAssigned(assign);
    for (KernelOp kernel : body_.getOps<KernelOp>()) {
      Places places;
      for (mlir::Value result : kernel.getResults()) {
        mlir::Value owner = owners_[result];
        if (!places_.contains(owner))
          places_[owner] = takeScratch(owner, kernel);
        places.push_back(places_[owner]);
      }
      kernel.setPlacesAttr(PlacesAttr::get(kernel.getContext(), places));
    }
    return std::move(scratchBytes_);
  }

private:
  mlir::Value start(mlir::Value value) {
    chains_[value] = {value};
    return owners_[value] = value;
  }

  void enter(KernelOp kernel) {
    for (auto [result, inner] : llvm::zip(kernel.getResults(), kernel.yielded()))
      if (mlir::Operation* write = inner.getDefiningOp(); isWrite(write)) {
        mlir::Value owner = owners_[write->getOperand(0)];
        owners_[result] = owner;
        chains_[owner].push_back(result);
      } else {
        start(result);
      }
  }

  /// The last kernel that writes or reads any tensor of a chain, if there is one.
  mlir::Operation* lastKernel(mlir::Value owner) {
    mlir::Operation* last = chains_[owner].back().getDefiningOp();
    for (mlir::Value value : chains_[owner])
      for (mlir::Operation* user : value.getUsers()) {
        // Any later kernel may read a count.
        mlir::Operation* kernel =
            llvm::isa<CountOp>(user) ? &body_.back() : user->getParentOfType<KernelOp>().getOperation();
        if (kernel && (!last || last->isBeforeInBlock(kernel)))
          last = kernel;
      }
    return last;
  }

  /// An assigned value is computed straight into its argument unless the old contents are still needed by then.
  void placeAssigned(AssignOp assign) {
    mlir::Value target = assign.getTarget(), owner = owners_[assign.getValue()];
    if (owner == target)
      return;
    auto writer = owner.getDefiningOp<KernelOp>();
    mlir::Operation* last = lastKernel(target);
    auto inPlace = [&](mlir::Value old) { return readsInPlace(writer, old); };
    if (last && !last->isBeforeInBlock(writer) && (last != writer || !llvm::all_of(chains_[target], inPlace))) {
      mlir::OpBuilder builder(*body_.getOps<AssignOp>().begin());
      std::string label = writer.getLabel().str() + "_copy" + std::to_string(places_[target].index);
      auto kernel = KernelOp::create(builder, assign.getLoc(), mlir::TypeRange(target.getType()), label, PlacesAttr());
      builder.createBlock(&kernel.getRegion());
      YieldOp::create(builder, assign.getLoc(), createCopy(builder, assign.getLoc(), assign.getValue()));
      owner = start(kernel.getResult(0));
      assign.getValueMutable().set(owner);
    }
    places_[owner] = Place(places_[target]);
  }

  Place takeScratch(mlir::Value owner, KernelOp writer) {
    Size bytes = product(guards_.most(shapeOf(owner))) * bytesOf(dtypeOf(owner));
    // The smallest that is large enough in the example, or else the largest. Any choice is right for every call.
    auto misfit = [&, needed = guards_.example(bytes)](std::size_t slot) {
      return std::tuple(exampleBytes_[slot] < needed, std::abs(exampleBytes_[slot] - needed),
                        scratchBytes_[slot] != bytes);
    };
    std::size_t chosen = busyUntil_.size();
    for (auto [slot, last] : llvm::enumerate(busyUntil_))
      if (last->isBeforeInBlock(writer) && (chosen == busyUntil_.size() || misfit(slot) < misfit(chosen)))
        chosen = slot;
    if (chosen == busyUntil_.size()) {
      busyUntil_.push_back(nullptr);
      scratchBytes_.push_back(bytes);
      exampleBytes_.push_back(0);
    }
    exampleBytes_[chosen] = std::max(exampleBytes_[chosen], guards_.example(bytes));
    busyUntil_[chosen] = lastKernel(owner);
    if (sizesHeld_.emplace(chosen, toString(bytes)).second)
      scratchBytes_[chosen] = max(scratchBytes_[chosen], bytes);
    return {Place::Kind::Scratch, static_cast<int>(chosen)};
  }

  mlir::Block& body_;
  const Guards& guards_;
  llvm::DenseMap<mlir::Value, mlir::Value> owners_;
  llvm::DenseMap<mlir::Value, Chain> chains_;
  llvm::DenseMap<mlir::Value, Place> places_;
  std::vector<Size> scratchBytes_;
  std::vector<std::int64_t> exampleBytes_;
  std::vector<mlir::Operation*> busyUntil_;
  std::set<std::pair<std::size_t, std::string>> sizesHeld_;
};

} // namespace

std::vector<Size> planBuffers(ProgramOp program, const Guards& guards) { return Planner(program, guards).run(); }

} // namespace weft::passes

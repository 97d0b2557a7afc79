#include "passes/plan_contracts.h"

#include "passes/composer.h"
#include "passes/kernel_axes.h"

namespace weft::passes {
namespace {

using namespace dialect;

constexpr llvm::StringLiteral widthAttribute = "streamed", endAttribute = "ends_stream";
/// A row of the first product's operand, and one of the result, stay on the chip.
constexpr int widestStream = 256;

/// Follows the left operand of a contract back, in terms of its axes, to the contract that it is made from.
class Stream {
public:
  explicit Stream(ContractOp end) : end_(end), shape_(shapeOf(end.getLhs())), origin_(KernelAxes::origin(shape_)) {}

  bool find(Guards& guards) {
    if (!isFloat(dtypeOf(end_)) || shape_.back() == 1 || !reaches(end_.getLhs(), origin_) || sources_.size() != 1)
      return false;
    // A softmax's total may be taken apart, and divide the result.
    for (ReduceOp reduce : end_->getBlock()->getOps<ReduceOp>())
      if (Shape row(origin_.begin(), origin_.end() - 1); runsAlongRows(reduce) && isNear(reduce))
        reaches(reduce.getResult(0), row);
    auto isSmall = [&](const Size& size) { return guards.holds(atLeast(widestStream, guards.most(size))); };
    return sources_.size() == 1 && llvm::all_of(whole_, [&](mlir::Operation* op) { return staysInside(op); }) &&
           llvm::none_of(ops_, streamWidth) && isSmall(shapeOf(end_).back()) &&
           isSmall(shapeOf(sources_[0]->getOperand(0)).back());
  }

  void mark() {
    ops_.insert(end_);
    for (mlir::Operation* op : ops_)
      op->setDiscardableAttr(widthAttribute, SizeAttr::get(op->getContext(), shapeOf(end_).back()));
    end_->setDiscardableAttr(endAttribute, mlir::UnitAttr::get(end_.getContext()));
  }

private:
  bool runsAlongRows(ReduceOp reduce) const {
    const Fold& fold = *foldOf(reduce);
    return !fold.ragged && fold.commutative && fold.axes == std::vector{static_cast<int>(shape_.size()) - 1} &&
           shapeOf(reduce.getOperand(0)) == shape_;
  }

  /// Whether an op is made, by maps alone, from something that has been found already.
  bool isNear(mlir::Operation* op) {
    auto [entry, added] = near_.try_emplace(op, false);
    if (!added)
      return entry->second;
    return near_[op] = llvm::any_of(op->getOperands(), [&](mlir::Value operand) {
             mlir::Operation* source = operand.getDefiningOp();
             return whole_.contains(source) || (llvm::isa_and_nonnull<MapOp>(source) && isNear(source));
           });
  }

  bool staysInside(mlir::Operation* op) {
    return llvm::all_of(op->getUses(), [&](mlir::OpOperand& use) {
      return ops_.contains(use.getOwner()) || (use.getOwner() == end_ && use.getOperandNumber() == 0);
    });
  }

  /// `position` has the axes of the operand, or those of its rows.
  bool reaches(mlir::Value value, const Shape& position) {
    mlir::Operation* op = value.getDefiningOp();
    if (!op)
      return false;
    auto [entry, added] = known_.try_emplace({op, toString(position)}, false);
    if (!added || known_.size() > mostOps)
      return entry->second;
    bool isWhole = llvm::is_contained(position, origin_.back()), found = false;
    auto view = llvm::dyn_cast<ViewOp>(op);
    if (auto reduce = llvm::dyn_cast<ReduceOp>(op);
        llvm::isa<MapOp>(op) || (reduce && runsAlongRows(reduce) && llvm::equal(position, llvm::drop_end(origin_)))) {
      for (mlir::Value operand : op->getOperands())
        found |= reaches(operand, reduce ? origin_ : position);
    } else if (view && view.getMap().getValue().boundary == Boundary::Unchecked) {
      Shape inner = substitute(view.getMap().getValue().coordinates, IndexMap::at(position));
      found = llvm::all_of(inner, [&](const Size& c) { return c == 0 || llvm::is_contained(origin_, c); }) &&
              reaches(view.getSource(), KernelAxes::tidy(inner, shapeOf(view.getSource())));
    } else if (llvm::isa<ContractOp>(op) && position.size() == origin_.size()) {
      found =
          isFloat(dtypeOf(value)) && computeType(dtypeOf(value)) == computeType(dtypeOf(end_)) &&
          std::ranges::is_permutation(position, origin_) &&
          std::ranges::is_permutation(llvm::ArrayRef(position).take_back(2), llvm::ArrayRef(origin_).take_back(2)) &&
          std::ranges::is_permutation(shapeOf(value), shape_);
      if (found)
        sources_.push_back(op);
    }
    if (found)
      ops_.insert(op);
    if (found && isWhole)
      whole_.insert(op);
    return entry->second = found;
  }

  static constexpr std::size_t mostOps = 512;
  ContractOp end_;
  Shape shape_, origin_;
  std::map<std::pair<mlir::Operation*, std::string>, bool> known_;
  llvm::DenseMap<mlir::Operation*, bool> near_;
  /// The ops between the two contracts, and those of them that are as large as the operand.
  llvm::SetVector<mlir::Operation*> ops_, whole_;
  std::vector<mlir::Operation*> sources_;
};

bool fillsTiles(ContractOp contract, Guards& guards) {
  constexpr int fewElements = 64;
  Shape shape = guards.most(shapeOf(contract));
  const Size &rows = shape[shape.size() - 2], &columns = shape.back();
  // The other operand's matrices may all be one, and then their rows make one matrix too.
  auto isRepeated = [](mlir::Value operand) {
    auto view = operand.getDefiningOp<ViewOp>();
    return view && shapeOf(operand).size() > 2 && shapeOf(view.getSource()).size() == 2;
  };
  Size batch = product(std::span(shape).first(shape.size() - 2));
  Size height = isRepeated(contract.getRhs()) ? batch * rows : rows;
  return guards.holds(atLeast(min(height, columns), 2)) && guards.holds(atLeast(height * columns, fewElements + 1));
}

void replaceByReduce(ContractOp contract) {
  Composer composer(contract);
  Shape shape = shapeOf(contract), axes = IndexMap::axes(shape.size() + 1);
  int depth = static_cast<int>(shape.size());
  shape.push_back(shapeOf(contract.getLhs()).back());
  Values factors;
  for (mlir::OpOperand& operand : contract->getOpOperands())
    factors.push_back(composer.read(operand.get(), shape,
                                    {ContractOp::positionIn(operand.getOperandNumber(), axes), Boundary::Unchecked}));
  DType dtype = dtypeOf(contract), wide = computeType(dtype);
  Values terms = composer.map(shape, factors, dtype, [&](mlir::ValueRange x) {
    return Values{composer.apply(ScalarOp::Multiply, {composer.cast(x[0], wide), composer.cast(x[1], wide)})};
  });
  auto reduce = composer.create<ReduceOp>(contract.getType(), terms,
                                          composer.attribute<FoldAttr>(Fold{{depth}, {Scalar(0).cast(wide)}, true}));
  contract.replaceAllUsesWith(composer.withCombiner(reduce, [&](mlir::ValueRange a, mlir::ValueRange b) {
    return Values{composer.apply(ScalarOp::Add, {a[0], b[0]})};
  })[0]);
  contract.erase();
}

} // namespace

std::optional<Size> streamWidth(mlir::Operation* op) {
  auto width = op->getAttrOfType<SizeAttr>(widthAttribute);
  return width ? std::optional(width.getValue()) : std::nullopt;
}

bool endsStream(mlir::Operation* op) { return op->hasAttr(endAttribute); }

llvm::SmallPtrSet<mlir::Operation*, 2> streamsBehind(llvm::ArrayRef<mlir::Operation*> ops) {
  constexpr std::size_t mostOps = 512;
  llvm::SmallPtrSet<mlir::Operation*, 2> starts;
  llvm::SetVector<mlir::Operation*> reached(ops.begin(), ops.end());
  for (std::size_t next = 0; next < std::min(reached.size(), mostOps); ++next) {
    mlir::Operation* op = reached[next];
    if (llvm::isa<ContractOp>(op) && streamWidth(op) && !endsStream(op))
      starts.insert(op);
    else if (llvm::isa<MapOp, ViewOp>(op) || streamWidth(op) || next < ops.size())
      for (mlir::Value operand : op->getOperands().take_front(endsStream(op) ? 1 : op->getNumOperands()))
        if (operand.getDefiningOp())
          reached.insert(operand.getDefiningOp());
  }
  return starts;
}

void planContracts(ProgramOp program, Guards& guards, const Target& target) {
  bool hasTiles = !target.isCuda() || target.sm >= 80;
  for (ContractOp contract : llvm::to_vector(program.body().getOps<ContractOp>()))
    if (Stream stream(contract); hasTiles && stream.find(guards))
      stream.mark();
  for (ContractOp contract : llvm::to_vector(program.body().getOps<ContractOp>()))
    if (!streamWidth(contract) && (!hasTiles || !fillsTiles(contract, guards)))
      replaceByReduce(contract);
}

} // namespace weft::passes

#include "passes/streams.h"

#include "passes/composer.h"
#include "passes/kernel_axes.h"
#include "passes/plain_views.h"

#include <mlir/IR/IRMapping.h>

#include <deque>

namespace weft::passes {
namespace {

using namespace dialect;

constexpr llvm::StringLiteral widthAttribute = "streamed", endAttribute = "ends_stream",
                              pairAttribute = "starts_stream";
/// A row of the first product's operand, and one of the result, stay on the chip.
constexpr int widestStream = 256;

/// Follows the left operand of a contract back, in terms of its axes, to the contracts that it is made from.
class Stream {
public:
  explicit Stream(ContractOp end) : end_(end), shape_(shapeOf(end.getLhs())), origin_(KernelAxes::origin(shape_)) {}

  bool find() {
    if (!isFloat(dtypeOf(end_)) || shape_.back() == 1 || !reaches(end_.getLhs(), origin_))
      return false;
    // A softmax's total may be taken apart, and divide the result.
    for (ReduceOp reduce : end_->getBlock()->getOps<ReduceOp>())
      if (Shape row(origin_.begin(), origin_.end() - 1); runsAlongRows(reduce) && isNear(reduce))
        reaches(reduce.getResult(0), row);
    auto kindOf = [](ContractOp source) {
      return std::tuple(source.getType(), dtypeOf(source.getLhs()), source.getTf32());
    };
    return sources_.size() <= 2 && llvm::all_equal(positions_) && kindOf(sources_[0]) == kindOf(sources_.back());
  }

  ContractOp end() const { return end_; }
  /// The ops before the end that are as large as its operand.
  const llvm::SetVector<mlir::Operation*>& whole() const { return whole_; }
  bool holds(mlir::OpOperand& use) const {
    mlir::Operation* user = use.getOwner();
    return llvm::isa<ContractOp>(user) ? user == end_ && use.getOperandNumber() == 0 : ops_.contains(user);
  }
  bool reduces() const { return llvm::any_of(ops_, llvm::IsaPred<ReduceOp>); }
  bool isTaken() const { return streamWidth(end_) || llvm::any_of(ops_, streamWidth); }

  bool fitsOnChip(Guards& guards) {
    auto isSmall = [&](const Size& size) { return guards.holds(atLeast(widestStream, guards.most(size))); };
    Size first = depthOf(sources_[0]), last = depthOf(sources_.back());
    return isSmall(shapeOf(end_).back()) && isSmall(first) && isSmall(last) &&
           (first == last || !guards.usesCount(first + last));
  }

  void takeOwnCopies() {
    mlir::IRMapping copies;
    // Each was found after its operands.
    for (mlir::Operation* op : ops_.takeVector())
      ops_.insert(mlir::OpBuilder(op).clone(*op, copies));
    for (ContractOp& source : sources_)
      source = copies.lookup(source.getResult()).getDefiningOp<ContractOp>();
    end_.getLhsMutable().set(copies.lookup(end_.getLhs()));
  }

  void mark(int number, Guards& guards) {
    if (sources_.size() == 2)
      pairSources(number, guards);
    ops_.insert(end_);
    for (mlir::Operation* op : ops_)
      op->setDiscardableAttr(widthAttribute, SizeAttr::get(op->getContext(), shapeOf(end_).back()));
    end_->setDiscardableAttr(endAttribute, mlir::UnitAttr::get(end_.getContext()));
  }

private:
  static Size depthOf(ContractOp contract) { return shapeOf(contract.getLhs()).back(); }

  /// A kernel's products have one depth, so the shallower is padded with zeros.
  void pairSources(int number, Guards& guards) {
    Size first = depthOf(sources_[0]), second = depthOf(sources_[1]);
    Size depth = guards.holds(atLeast(first, second)) ? first : second;
    for (ContractOp source : sources_) {
      source->setDiscardableAttr(pairAttribute, mlir::Builder(source).getI32IntegerAttr(number));
      if (guards.holds(same(depthOf(source), depth)))
        continue;
      for (mlir::OpOperand& operand : source->getOpOperands()) {
        Shape shape = shapeOf(operand.get());
        shape.rbegin()[operand.getOperandNumber()] = depth;
        operand.set(Composer(source).read(operand.get(), shape, {IndexMap::axes(shape.size()), Boundary::Constant}));
      }
    }
  }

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
    } else if (plainView(value)) {
      Shape inner = inSource(view, position);
      found = llvm::all_of(inner, [&](const Size& c) { return c == 0 || llvm::is_contained(origin_, c); }) &&
              reaches(view.getSource(), KernelAxes::tidy(inner, shapeOf(view.getSource())));
    } else if (auto contract = llvm::dyn_cast<ContractOp>(op); contract && position.size() == origin_.size()) {
      found =
          isFloat(dtypeOf(value)) && computeType(dtypeOf(value)) == computeType(dtypeOf(end_)) &&
          std::ranges::is_permutation(position, origin_) &&
          std::ranges::is_permutation(llvm::ArrayRef(position).take_back(2), llvm::ArrayRef(origin_).take_back(2)) &&
          std::ranges::is_permutation(shapeOf(value), shape_);
      if (found) {
        sources_.push_back(contract);
        positions_.push_back(position);
      }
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
  /// The ops before the end.
  llvm::SetVector<mlir::Operation*> ops_, whole_;
  /// The first contracts, and where each is read.
  std::vector<ContractOp> sources_;
  std::vector<Shape> positions_;
};

using Holders = llvm::DenseMap<mlir::Operation*, llvm::SmallVector<Stream*, 2>>;

/// The streams that share ops with one, itself among them, if no tensor as large as their operands is needed elsewhere.
/// Each is to compute those ops for itself, which it cannot do for a reduce that has readers outside.
llvm::SetVector<Stream*> familyOf(Stream* first, const Holders& holders) {
  constexpr std::size_t mostRepeats = 4;
  llvm::SetVector<Stream*> family;
  family.insert(first);
  for (std::size_t next = 0; next < family.size(); ++next) {
    for (mlir::Operation* op : family[next]->whole()) {
      const llvm::SmallVector<Stream*, 2>& own = holders.at(op);
      for (mlir::OpOperand& use : op->getUses()) {
        auto reader = llvm::find_if(own, [&](Stream* stream) { return stream->holds(use); });
        if (reader == own.end())
          return {};
        family.insert(family[next]->holds(use) ? family[next] : *reader);
      }
    }
    if (family.size() > mostRepeats)
      return {};
  }
  for (Stream* stream : family)
    if (stream->isTaken() || (family.size() > 1 && stream->reduces()) ||
        llvm::any_of(family, [&](Stream* other) { return other->whole().contains(stream->end()); }))
      return {};
  return family;
}

} // namespace

void markStreams(ProgramOp program, Guards& guards) {
  std::deque<Stream> streams;
  Holders holders;
  for (ContractOp contract : program.body().getOps<ContractOp>()) {
    if (Stream stream(contract); stream.find())
      for (mlir::Operation* op : streams.emplace_back(std::move(stream)).whole())
        holders[op].push_back(&streams.back());
  }
  llvm::SetVector<mlir::Operation*> repeated;
  for (int number = 0; Stream& stream : streams) {
    llvm::SetVector<Stream*> family = stream.isTaken() ? llvm::SetVector<Stream*>() : familyOf(&stream, holders);
    if (!llvm::all_of(family, [&](Stream* member) { return member->fitsOnChip(guards); }))
      continue;
    for (Stream* member : family) {
      if (family.size() > 1) {
        repeated.insert_range(member->whole());
        member->takeOwnCopies();
      }
      member->mark(number++, guards);
    }
  }
  for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(program.body())))
    if (repeated.contains(&op) && op.use_empty())
      op.erase();
}

std::optional<Size> streamWidth(mlir::Operation* op) {
  auto width = op->getAttrOfType<SizeAttr>(widthAttribute);
  return width ? std::optional(width.getValue()) : std::nullopt;
}

bool endsStream(mlir::Operation* op) { return op->hasAttr(endAttribute); }

bool startTogether(mlir::Operation* a, mlir::Operation* b) {
  mlir::Attribute number = a->getDiscardableAttr(pairAttribute);
  return number && number == b->getDiscardableAttr(pairAttribute);
}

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

} // namespace weft::passes

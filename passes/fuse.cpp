// Walks the program backwards, so that an op's consumers have their kernels by the time the op is met. The op is then
// either recomputed inside each of those kernels or stored. A stored op is a root: it joins a kernel of its own shape
// where order allows, and otherwise starts one. A kernel runs where its last root stood, so kernels never form a cycle.

#include "passes/fuse.h"

#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/streams.h"
#include "passes/weigher.h"

#include <mlir/IR/IRMapping.h>

#include <deque>

namespace weft::passes {
namespace {

using namespace dialect;

constexpr llvm::StringLiteral refusalAttribute = "weft.refusal";

// These bound a kernel's parameters and the time it takes to compile.
constexpr std::size_t maxTensors = 64;
constexpr std::int64_t maxOps = 1024;
constexpr int maxNesting = 4;

/// An operand is made again for each tile of a product, by a third of the threads.
constexpr std::int64_t tileSide = 128, costOfStaging = 3;

class Fuser {
public:
  Fuser(ProgramOp program, Guards& guards) : program_(program), guards_(guards), cones_(computeCones(program.body())) {}

  void run() {
    std::vector<mlir::Operation*> visited;
    for (mlir::Operation& op : llvm::reverse(program_.body()))
      if (cones_.contains(&op)) {
        place(&op);
        visited.push_back(&op);
      } else if (auto count = llvm::dyn_cast<CountOp>(op)) {
        demandCount(count);
      }
    for (Group& group : llvm::reverse(groups_))
      build(group);
    for (mlir::Operation* op : visited)
      op->erase();
    for (CountOp count : llvm::to_vector(program_.body().getOps<CountOp>()))
      if (mlir::Operation* kernel = count.getTotal().getDefiningOp(); count->isBeforeInBlock(kernel))
        postpone(count, kernel);
  }

private:
  /// Moves a count after the kernel that stores it, with the scalars and the counts that depend on it.
  static void postpone(CountOp count, mlir::Operation* kernel) {
    llvm::SmallVector<mlir::Operation*> moved{count};
    llvm::SmallVector<llvm::StringRef> symbols{count.getSymbol()};
    for (mlir::Operation* op = count->getNextNode(); op != kernel; op = op->getNextNode())
      if (!llvm::isa<KernelOp>(op) &&
          llvm::any_of(symbols, [&](llvm::StringRef name) { return usesSymbol(op, name); })) {
        moved.push_back(op);
        if (auto later = llvm::dyn_cast<CountOp>(op))
          symbols.push_back(later.getSymbol());
      }
    for (mlir::Operation* op : llvm::reverse(moved))
      op->moveAfter(kernel);
  }

  /// Every kernel that uses a count's symbol reads its buffer.
  void demandCount(CountOp count) {
    for (Group& group : groups_)
      if (llvm::any_of(group.ops, [&](mlir::Operation* op) { return usesSymbol(op, count.getSymbol()); }))
        demands_[count.getTotal().getDefiningOp()].push_back({&group, {Size::symbol("~count")}});
  }

  void place(mlir::Operation* op) {
    std::vector<Demand> demands = std::move(demands_[op]);
    // Only the hints of an expand that needs none are left with no reader.
    if (demands.empty() && llvm::none_of(op->getUsers(), llvm::IsaPred<ReturnOp, AssignOp, CountOp>))
      return;
    std::string reason = mustStore(op)
                             ? "it is stored in any case, and is read at other positions or after other kernels"
                             : whyNotRecompute(op, demands);
    if (reason.empty()) {
      if (llvm::any_of(demands, [&](const Demand& demand) { return demand.group != demands[0].group; }))
        op->setDiscardableAttr(repeatedAttribute, mlir::UnitAttr::get(op->getContext()));
      for (const Demand& demand : demands)
        add(op, demand);
      return;
    }
    Group* group = findSibling(op, demands);
    if (!group)
      group = &groups_.emplace_back(iterationShape(op), static_cast<int>(groups_.size()));
    if (!llvm::isa<EmptyOp, GroupOp>(op))
      latestOfShape_[toString(group->shape)] = group;
    group->collides |= collides(op);
    add(op, {group});
    for (mlir::Value result : op->getResults())
      if (llvm::isa<GroupOp>(op) ||
          llvm::any_of(result.getUsers(), [&](mlir::Operation* user) { return !onlyIn(user, group); }))
        group->stored.push_back(result);
    if (!llvm::isa<EmptyOp>(op) && llvm::any_of(demands, [&](const Demand& demand) { return demand.group != group; }))
      op->setDiscardableAttr(refusalAttribute, mlir::StringAttr::get(op->getContext(), reason));
  }

  static bool collides(mlir::Operation* op) { return llvm::isa<ScatterOp>(op) && !op->hasAttr("unique"); }

  bool onlyIn(mlir::Operation* op, Group* group) { return homes_[op].size() == 1 && homes_[op].front() == group; }

  /// Stands for the tensor that a kernel will load on account of `value`. The taps of a stencil all have the same one.
  mlir::Value inputFor(mlir::Value value) {
    auto found = cones_.find(value.getDefiningOp());
    bool seeThrough = found != cones_.end() && found->second.leaves.size() == 1 && !mustStore(found->first);
    return seeThrough ? found->second.leaves[0] : value;
  }

  void add(mlir::Operation* op, const Demand& demand) {
    Group& group = *demand.group;
    if (homes_[op].insert(&group))
      group.ops.push_back(op);
    group.size += sizeOf(op);
    for (mlir::Value result : op->getResults())
      group.inputs.erase(result);
    Demand inner = demand;
    if (combines(op))
      inner.position = *group.axes.enter(op, demand.position);
    auto expand = llvm::dyn_cast<ExpandOp>(op);
    bool needsNoHints = expand && group.axes.isOwnEntry(expand, demand.position);
    if (expand && !needsNoHints)
      group.searching.insert(op);
    for (mlir::OpOperand& use : op->getOpOperands().take_front(needsNoHints ? 1 : op->getNumOperands())) {
      group.inputs.insert(inputFor(use.get()));
      if (!use.get().getDefiningOp())
        continue;
      Demand next = follow(inner, use);
      std::vector<Demand>& list = demands_[use.get().getDefiningOp()];
      if (llvm::none_of(list, [&](const Demand& other) { return other.sameElement(next); }))
        list.push_back(next);
    }
  }

  /// The demand on an operand that follows from one on its op.
  static Demand follow(Demand demand, mlir::OpOperand& use) {
    mlir::Operation* op = use.getOwner();
    std::optional<Indexing> indexing = Indexing::of(op);
    if (llvm::isa<ExpandOp>(op) || isLookedUp(use))
      demand.position = {Size::symbol("~searched")};
    if (auto contract = llvm::dyn_cast<ContractOp>(op)) {
      unsigned number = use.getOperandNumber();
      demand.position = KernelAxes::tidy(ContractOp::positionIn(number, demand.position), shapeOf(use.get()));
      if (number == 1 || !endsStream(op))
        demand.staging =
            product(shapeOf(use.get())) * ceilDiv(shapeOf(contract).rbegin()[number], tileSide) * costOfStaging;
    }
    if (!indexing || (use.getOperandNumber() > 0 && shapeOf(use.get()) == indexing->domain))
      return demand;
    if (std::optional<Shape> own = demand.group->axes.throughSegment(*indexing, demand.position)) {
      demand.position = use.getOperandNumber() == 0
                            ? *own
                            : Shape(llvm::ArrayRef(demand.position).take_front(shapeOf(use.get()).size()));
      return demand;
    }
    bool plain = llvm::isa<ViewOp>(op) && indexing->map.boundary == Boundary::Unchecked && !nests(indexing->map) &&
                 !llvm::any_of(demand.position, [](const Size& size) {
                   return size.anySymbol([](const std::string& name) { return name[0] == '~'; });
                 });
    demand.nesting += use.getOperandNumber() == 0 && nests(indexing->map) ? 1 : 0;
    if (plain)
      demand.position =
          KernelAxes::tidy(substitute(indexing->map.coordinates, IndexMap::at(demand.position)), shapeOf(use.get()));
    else
      demand.position = {
          Size::symbol("~" + std::to_string(llvm::hash_combine(demand.position, op, use.getOperandNumber())))};
    return demand;
  }

  static std::int64_t sizeOf(mlir::Operation* op) {
    auto map = llvm::dyn_cast<MapOp>(op);
    auto computes = [](mlir::Operation& inner) { return scalarOpOf(&inner).has_value(); };
    return map ? std::max<std::int64_t>(llvm::count_if(map.body(), computes), 1) : 1;
  }

  static bool nests(const IndexMap& map) {
    bool compound =
        map.boundary == Boundary::Mirror || map.boundary == Boundary::Repeat || map.boundary == Boundary::Edge;
    for (const Size& coordinate : map.coordinates)
      coordinate.forEachAtom([&](const Size::AtomRef& atom) {
        compound |= atom->left.anySymbol([](const std::string& name) { return !isIdentifier(name); });
      });
    return compound;
  }

  bool hasRoom(const Group& group, mlir::Operation* op, std::size_t copies) {
    std::size_t tensors = group.inputs.size() + group.stored.size();
    for (mlir::Value operand : op->getOperands())
      tensors += group.inputs.contains(inputFor(operand)) ? 0 : 1;
    return tensors <= maxTensors && group.size + sizeOf(op) * static_cast<std::int64_t>(copies) <= maxOps;
  }

  /// Whether the op, if computed for this demand, still reads what program order gives it.
  bool precedesOverwrites(mlir::Operation* op, const Demand& demand) {
    return llvm::all_of(cones_[op].overwrites, [&](const auto& entry) {
      Group* writer = homes_[entry.first].front();
      return writer->order < demand.group->order || (entry.second && demand.sameElement(Demand{writer}));
    });
  }

  std::string whyNotRecompute(mlir::Operation* op, const std::vector<Demand>& demands) {
    llvm::SmallMapVector<Group*, std::size_t, 4> copies;
    for (const Demand& demand : demands) {
      ++copies[demand.group];
      if (demand.nesting > maxNesting)
        return fmt::format("it is read through more than {} reshapes or folding boundaries in a row", maxNesting);
    }
    if (!llvm::all_of(demands, [&](const Demand& demand) { return precedesOverwrites(op, demand); }))
      return "it reads a tensor that is updated in place before or while its consumer runs";
    for (auto [group, count] : copies) {
      // A view stands in for a tensor that is loaded anyway, so storing it would free nothing.
      if (!hasRoom(*group, op, count) &&
          (cones_[op].cost > 0 || cones_[op].leaves.size() > 1 || group->size > 2 * maxOps))
        return fmt::format("its consumer's kernel is full: the limits are {} tensors and {} ops", maxTensors, maxOps);
    }
    return weigher_.whyNotRecompute(op, demands);
  }

  /// Whether large tensors would have to be kept through several kernels, only to save a launch.
  bool wouldWaitLong(mlir::Operation* op, const Group& group) {
    constexpr std::int64_t fewKernels = 4, manyBytes = 1 << 21;
    if (std::ssize(groups_) - group.order <= fewKernels)
      return false;
    Size kept = 0;
    for (mlir::Value leaf : cones_[op].leaves)
      kept = kept + (leaf.getDefiningOp() && !group.inputs.contains(leaf) ? bytesOf(leaf) : 0);
    return guards_.holds(atLeast(guards_.most(kept), manyBytes));
  }

  Group* findSibling(mlir::Operation* op, const std::vector<Demand>& demands) {
    auto found = latestOfShape_.find(toString(iterationShape(op)));
    if (found == latestOfShape_.end() || llvm::isa<EmptyOp, GroupOp>(op) ||
        (collides(op) && (found->second->axes.folds() || found->second->axes.multiplies())))
      return nullptr;
    Group* group = found->second;
    // A stream's statistic belongs with its rows, which cannot follow it into a kernel that is not that stream's.
    if (llvm::isa<ScatterOp>(op))
      if (auto own = streamsBehind(op); !own.empty() && own != streamsBehind(group->ops))
        return nullptr;
    // In a reduction that reads it, every lane of a row would compute it after all.
    bool isRead = llvm::any_of(demands, [&](const Demand& demand) { return demand.group == group; });
    if (isRead && group->axes.extents() != group->shape && !mustStore(op) && !cones_[op].folds)
      return nullptr;
    if (!isRead && wouldWaitLong(op, *group))
      return nullptr;
    Demand own{group};
    if (cones_[op].multiplies && !combines(op) && !takesEpilogue(op, own))
      return nullptr;
    for (const Demand& demand : demands) {
      if (demand.group == group
              ? !demand.sameElement(own) || isWrite(op) || llvm::any_of(op->getResults(), overwriterOf)
              : demand.group->order > group->order)
        return nullptr;
    }
    return hasRoom(*group, op, 1) && precedesOverwrites(op, own) &&
                   (!combines(op) || weigher_.whyNotFold(op, own).empty())
               ? group
               : nullptr;
  }

  void build(Group& group) {
    std::ranges::reverse(group.stored);
    mlir::OpBuilder builder(group.ops.front());
    std::string label =
        fmt::format("{}_{}", program_.getHeader().getValue().name, std::ssize(groups_) - 1 - group.order);
    auto kernel = KernelOp::create(builder, group.ops.front()->getLoc(), mlir::ValueRange(group.stored).getTypes(),
                                   label, PlacesAttr());
    builder.createBlock(&kernel.getRegion());
    mlir::IRMapping mapping;
    for (mlir::Operation* op : llvm::reverse(group.ops))
      if (auto expand = llvm::dyn_cast<ExpandOp>(builder.clone(*op, mapping)); expand && !group.searching.contains(op))
        expand.getNearMutable().clear();
    YieldOp::create(builder, kernel.getLoc(),
                    llvm::map_to_vector(group.stored, [&](mlir::Value v) { return mapping.lookup(v); }));
    for (auto [value, result] : llvm::zip(group.stored, kernel.getResults()))
      value.replaceAllUsesWith(result);
  }

  using Homes = llvm::SmallSetVector<Group*, 2>;

  ProgramOp program_;
  Guards& guards_;
  llvm::DenseMap<mlir::Operation*, Cone> cones_;
  Weigher weigher_{cones_, guards_};
  std::deque<Group> groups_;
  std::map<std::string, Group*> latestOfShape_;
  llvm::DenseMap<mlir::Operation*, std::vector<Demand>> demands_;
  llvm::DenseMap<mlir::Operation*, Homes> homes_;
};

} // namespace

void fuse(ProgramOp program, Guards& guards) { Fuser(program, guards).run(); }

std::string whyNotFused(mlir::Operation* op) {
  auto reason = llvm::cast_or_null<mlir::StringAttr>(op->getDiscardableAttr(refusalAttribute));
  return reason ? reason.str() : "";
}

std::vector<Report::Refusal> refusalsIn(ProgramOp program) {
  std::vector<Report::Refusal> refusals;
  for (KernelOp kernel : program.body().getOps<KernelOp>())
    for (mlir::Operation& op : kernel.body())
      if (std::string reason = whyNotFused(&op); !reason.empty())
        refusals.push_back({op.getName().stripDialect().str(), describe(op.getLoc()), reason});
  return refusals;
}

} // namespace weft::passes

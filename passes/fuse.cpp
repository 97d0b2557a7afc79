// Walks the program backwards, so that an op's consumers have their kernels by the time the op is met. The op is then
// either recomputed inside each of those kernels or stored. A stored op is a root: it joins a kernel of its own shape
// where order allows, and otherwise starts one. A kernel runs where its last root stood, so kernels never form a cycle.

#include "passes/fuse.h"

#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/cone.h"
#include "passes/kernel_axes.h"
#include "passes/streams.h"

#include <mlir/IR/IRMapping.h>

#include <deque>

namespace weft::passes {
namespace {

using namespace dialect;

constexpr llvm::StringLiteral refusalAttribute = "weft.refusal";

// These bound a kernel's parameters and the time it takes to compile.
constexpr std::size_t maxTensors = 64;
constexpr std::int64_t maxOps = 1024;
constexpr std::size_t maxCopies = 256;
constexpr std::int64_t maxRepeatedCost = 600;
constexpr int maxNesting = 4;

constexpr int fewestSharing = 8, mostSharing = 128;

// The model that weighs recomputing against storing, in instructions.
constexpr std::int64_t costOfByte = 8;
constexpr std::int64_t costOfLaunch = 32'000'000;
constexpr std::int64_t costHiddenByMemory = 24;
/// An operand is made again for each tile of a product, by a third of the threads.
constexpr std::int64_t tileSide = 128, costOfStaging = 3;

struct Group {
  Shape shape;
  int order; ///< Groups made earlier run later.
  KernelAxes axes{shape};
  std::vector<mlir::Operation*> ops = {};
  std::vector<mlir::Value> stored = {};
  llvm::DenseSet<mlir::Value> inputs = {};
  std::int64_t size = 0;
  /// It combines into places that other threads may too, which a CPU does on one thread.
  bool collides = false;
  /// The expands that it reads at other entries than its own, and must search for.
  llvm::DenseSet<mlir::Operation*> searching = {};
};

/// One way in which a kernel reads an op's result.
struct Demand {
  Group* group;
  /// The element, in terms of the kernel's axes. Past a gather or a boundary rule, it is one symbol for the way there.
  Shape position = KernelAxes::origin(group->shape);
  /// How many index maps on the way divide or fold their coordinates, each of which multiplies the size of the
  /// expressions.
  int nesting = 0;
  /// On the way to an operand of a contract, which a few threads make for each tile: what an instruction there costs.
  std::optional<Size> staging = {};
  bool sameElement(const Demand& other) const {
    return group == other.group && position == other.position && staging.has_value() == other.staging.has_value();
  }
};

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

  static bool isWrittenTo(mlir::Value value) {
    return llvm::any_of(value.getUsers(),
                        [&](mlir::Operation* user) { return isWrite(user) && user->getOperand(0) == value; });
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

  static bool broadcasts(mlir::Operation* op) {
    auto view = llvm::dyn_cast<ViewOp>(op);
    return view && llvm::any_of(KernelAxes::origin(shapeOf(view)), [&](const Size& axis) {
             return axis != 0 && llvm::none_of(view.getMap().getValue().coordinates,
                                               [&](const Size& size) { return size.uses(toString(axis)); });
           });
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

  /// Whether the op, if computed in this group, still reads what program order gives it.
  bool precedesOverwrites(mlir::Operation* op, const Group& group) {
    return llvm::all_of(cones_[op].overwrites, [&](const auto& entry) {
      const Group* writer = homes_[entry.first].front();
      return writer->order < group.order || (writer == &group && entry.second);
    });
  }

  std::string whyNotRecompute(mlir::Operation* op, const std::vector<Demand>& demands) {
    llvm::SmallMapVector<Group*, std::size_t, 4> copies;
    for (const Demand& demand : demands) {
      ++copies[demand.group];
      if (demand.nesting > maxNesting)
        return fmt::format("it is read through more than {} reshapes or folding boundaries in a row", maxNesting);
    }
    for (auto [group, count] : copies) {
      if (!precedesOverwrites(op, *group))
        return "it reads a tensor that is updated in place before or while its consumer runs";
      // A view stands in for a tensor that is loaded anyway, so storing it would free nothing.
      if (!hasRoom(*group, op, count) &&
          (cones_[op].cost > 0 || cones_[op].leaves.size() > 1 || group->size > 2 * maxOps))
        return fmt::format("its consumer's kernel is full: the limits are {} tensors and {} ops", maxTensors, maxOps);
    }
    if (combines(op))
      return whyNotFold(op, demands);
    // The tensors inside a stream are too large to store.
    if (streamWidth(op))
      return {};
    const Cone& cone = cones_[op];
    if (cone.multiplies && !llvm::all_of(demands, [&](const Demand& demand) { return takesEpilogue(op, demand); }))
      return isBetterCutBefore(op, demands) || (hasGrown(op, demands) && whyNotCheap(op, demands).empty())
                 ? ""
                 : "it ends the epilogue of a product that its consumer's kernel cannot hold";
    if (llvm::any_of(demands, [](const Demand& demand) { return demand.staging.has_value(); })) {
      if (movesOrMasks(op) && demands.size() <= maxCopies && (copies.size() == 1 || !joins(op)))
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
    if (cone.cost == 0 || (copies.size() == 1 && (cone.streams || repeatedCost <= costHiddenByMemory)))
      return {};
    return whyNotCheap(op, demands);
  }

  /// Whether a stream reads a mask or a bias. Stored, that would be as large as the scores, and hide its ranges.
  static bool isScoreSized(const Demand& demand, const Cone& cone) {
    const KernelAxes& axes = demand.group->axes;
    bool isMatrix = axes.streamed() && llvm::is_contained(demand.position, axes.entry()) &&
                    std::ssize(demand.position) - llvm::count(demand.position, 0) > 1;
    return axes.streamed() && (isMatrix || cone.cost <= 4 * costHiddenByMemory);
  }

  /// A view that leaves the elements in their order can pass the question on to what it reads.
  static bool takesEpilogue(mlir::Operation* op, const Demand& demand) {
    const Shape& shape = shapeOf(op->getResult(0));
    if (auto view = llvm::dyn_cast<ViewOp>(op))
      return demand.staging || view.getMap().getValue().coordinates.size() != shape.size() ||
             demand.group->axes.axesLeftBy(demand.position, shape);
    return !demand.staging && !demand.group->collides && demand.group->axes.hasPlaceForProduct(demand.position, shape);
  }

  /// Whether an op takes a step or two from one tensor, which is narrower or has other readers, and so is the one to
  /// store.
  static bool isBetterCutBefore(mlir::Operation* op, const std::vector<Demand>& demands) {
    auto map = llvm::dyn_cast<MapOp>(op);
    if (!map || map.getNumResults() != 1 || map.getNumOperands() == 0 || !llvm::all_equal(map.getOperands()) ||
        ownCost(op) > 2 || demands.size() > maxCopies ||
        llvm::any_of(demands, [](const Demand& demand) { return demand.staging.has_value(); }))
      return false;
    int growth = bytesOf(dtypeOf(map.getResult(0))) - bytesOf(dtypeOf(map.getOperand(0)));
    return growth > 0 || (growth == 0 && !llvm::all_equal(map.getOperand(0).getUsers()));
  }

  /// Whether a product's epilogue was narrower at some point, as it is in a normalisation's gradient.
  bool hasGrown(mlir::Operation* op, const std::vector<Demand>& demands) {
    const Cone& cone = cones_[op];
    return cone.narrowest < bytesOf(dtypeOf(op->getResult(0))) && cone.cost * std::ssize(demands) <= maxRepeatedCost &&
           llvm::none_of(demands, [](const Demand& demand) { return demand.staging.has_value(); });
  }

  /// Whether an op chooses between tensors, as a concatenation does. Each product that reads it must then compute it.
  static bool joins(mlir::Operation* op) {
    return llvm::isa<MapOp>(op) &&
           llvm::count_if(op->getOperands(), [](mlir::Value operand) { return isFloat(dtypeOf(operand)); }) > 1;
  }

  /// Whether an op leaves an operand of a product something that can be copied from memory as it is.
  bool movesOrMasks(mlir::Operation* op) {
    auto map = llvm::dyn_cast<MapOp>(op);
    if (!map)
      return Indexing::of(op) || llvm::isa<IotaOp, CheckOp>(op);
    DType dtype = dtypeOf(op->getResult(0));
    if (dtype == DType::Bool || dtype == DType::I64 || dtype == DType::I32)
      return cones_[op].cost <= 2 * costHiddenByMemory && !cones_[op].folds;
    return llvm::all_of(map.body(), [](mlir::Operation& inner) {
      return !llvm::isa<CudaOp>(inner) && scalarOpOf(&inner).value_or(ScalarOp::Where) == ScalarOp::Where;
    });
  }

  std::string whyNotCheap(mlir::Operation* op, const std::vector<Demand>& demands) {
    const Cone& cone = cones_[op];
    llvm::SmallPtrSet<Group*, 4> copies(llvm::from_range,
                                        llvm::map_range(demands, [](const Demand& d) { return d.group; }));
    Size recomputing = -product(shapeOf(op->getResult(0))) * cone.cost, storing = costOfLaunch;
    for (const Demand& demand : demands)
      recomputing = recomputing + costAt(cone, demand);
    for (mlir::Value leaf : cone.leaves)
      recomputing = recomputing + bytesOf(leaf) * (costOfByte * (std::ssize(copies) - 1));
    for (mlir::Value result : op->getResults())
      storing = storing + bytesOf(result) * (costOfByte * (std::ssize(copies) + 1));
    if (guards_.holds(atLeast(guards_.most(storing), guards_.most(recomputing))))
      return {};
    return "recomputing it for every reader would cost more than storing it";
  }

  static bool uses(const Demand& demand, const Size& axis) {
    return llvm::any_of(demand.position, [&](const Size& coordinate) {
      return coordinate.anySymbol([&](const std::string& name) { return name == toString(axis) || name[0] == '~'; });
    });
  }

  static Size costAt(const Cone& cone, const Demand& demand) {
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

  /// The lanes that lie across a segment's columns can share a nested reduce, if they are neither too few to cover it
  /// nor spread over many teams, each of which would repeat it.
  bool hasLanesToShare(const Demand& demand) {
    const Shape& shape = demand.group->shape;
    Size last = IndexMap::axis(static_cast<int>(shape.size()) - 1), columns = guards_.most(shape.back());
    return last != demand.group->axes.segment() && !uses(demand, last) &&
           guards_.holds(atLeast(columns, fewestSharing)) && guards_.holds(atLeast(mostSharing, columns));
  }

  std::string whyNotFold(mlir::Operation* op, const std::vector<Demand>& demands) {
    llvm::SmallPtrSet<Group*, 4> readers;
    for (const Demand& demand : demands)
      if (!readers.insert(demand.group).second || (readers.size() > 1 && (!streamWidth(op) || endsStream(op))))
        return "it would be recomputed for each of its readers";
    for (const Demand& demand : demands)
      if (std::string reason = whyNotFold(op, demand); !reason.empty())
        return reason;
    return {};
  }

  std::string whyNotFold(mlir::Operation* op, const Demand& demand) {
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
    if (auto own = llvm::isa<ScatterOp>(op) ? streamsBehind(op) : decltype(streamsBehind(op))();
        !own.empty() && own != streamsBehind(group->ops))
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
      if (demand.group == group ? !demand.sameElement(own) || isWrite(op) || llvm::any_of(op->getResults(), isWrittenTo)
                                : demand.group->order > group->order)
        return nullptr;
    }
    return hasRoom(*group, op, 1) && precedesOverwrites(op, *group) && (!combines(op) || whyNotFold(op, own).empty())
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

// Walks the program backwards, so that an op's consumers have their kernels by the time the op is met. The op is then
// either recomputed inside each of those kernels or stored. A stored op is a root: it joins a kernel of its own shape
// where order allows, and otherwise starts one. A kernel runs where its last root stood, so kernels never form a cycle.

#include "passes/fuse.h"

#include "dialects/module.h"
#include "ir/fail.h"
#include "passes/cone.h"

#include <mlir/IR/IRMapping.h>

#include <deque>

namespace weft::passes {
namespace {

using namespace dialect;
using Refusal = Report::Refusal;

// These bound a kernel's parameters and the time it takes to compile.
constexpr std::size_t maxTensors = 64;
constexpr std::int64_t maxOps = 1024;
constexpr std::size_t maxCopies = 256;
constexpr std::int64_t maxRepeatedCost = 600;
constexpr int maxNesting = 4;

// The model that weighs recomputing against storing, in instructions.
constexpr std::int64_t costOfByte = 8;
constexpr std::int64_t costOfLaunch = 32'000'000;
constexpr std::int64_t costHiddenByMemory = 24;

struct Group {
  Shape shape;
  int order; ///< Groups made earlier run later.
  std::vector<mlir::Operation*> ops = {};
  std::vector<mlir::Value> stored = {};
  llvm::DenseSet<mlir::Value> inputs = {};
  std::int64_t size = 0;
};

/// One way in which a kernel reads an op's result.
struct Demand {
  Group* group;
  /// Identifies the chain of index maps on the way; 0 means the kernel's own position.
  std::size_t path = 0;
  /// How many of those maps divide or fold their coordinates, each of which multiplies the size of the expressions.
  int nesting = 0;
  friend bool operator==(const Demand&, const Demand&) = default;
};

class Fuser {
public:
  Fuser(ProgramOp program, Guards& guards) : program_(program), guards_(guards), cones_(computeCones(program.body())) {}

  std::vector<Refusal> run() {
    std::vector<mlir::Operation*> visited;
    for (mlir::Operation& op : llvm::reverse(program_.body()))
      if (cones_.contains(&op)) {
        place(&op);
        visited.push_back(&op);
      }
    for (Group& group : llvm::reverse(groups_))
      build(group);
    for (mlir::Operation* op : visited)
      op->erase();
    std::ranges::reverse(refusals_);
    return std::move(refusals_);
  }

private:
  void place(mlir::Operation* op) {
    std::vector<Demand> demands = std::move(demands_[op]);
    std::string reason = mustStore(op)
                             ? "it is stored in any case, and is read at other positions or after other kernels"
                             : whyNotRecompute(op, demands);
    if (reason.empty()) {
      for (const Demand& demand : demands)
        add(op, demand);
      return;
    }
    Group* group = findSibling(op, demands);
    if (!group)
      group = &groups_.emplace_back(iterationShape(op), static_cast<int>(groups_.size()));
    latestOfShape_[toString(group->shape)] = group;
    add(op, {group});
    for (mlir::Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), [&](mlir::Operation* user) { return !onlyIn(user, group); }))
        group->stored.push_back(result);
    if (llvm::any_of(demands, [&](const Demand& demand) { return demand.group != group; }))
      refusals_.push_back({op->getName().stripDialect().str(), describe(op->getLoc()), reason});
  }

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
    std::optional<Indexing> indexing = Indexing::of(op);
    for (mlir::OpOperand& use : op->getOpOperands()) {
      group.inputs.insert(inputFor(use.get()));
      Demand next = demand;
      if (indexing && (use.getOperandNumber() == 0 || shapeOf(use.get()) != indexing->domain))
        next.path = llvm::hash_combine(demand.path, op, use.getOperandNumber()) | 1;
      if (indexing && use.getOperandNumber() == 0 && nests(indexing->map))
        ++next.nesting;
      std::vector<Demand>& list = demands_[use.get().getDefiningOp()];
      if (use.get().getDefiningOp() && !llvm::is_contained(list, next))
        list.push_back(next);
    }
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
    const Cone& cone = cones_[op];
    std::int64_t repeatedCost = cone.cost * std::ssize(demands);
    if (demands.size() > maxCopies || (demands.size() > 1 && repeatedCost > maxRepeatedCost))
      return fmt::format("it would be recomputed in {} places", demands.size());
    if (cone.cost == 0 || (copies.size() == 1 && repeatedCost <= costHiddenByMemory))
      return {};

    Size recomputing = -product(shapeOf(op->getResult(0))) * cone.cost, storing = costOfLaunch;
    for (const Demand& demand : demands)
      recomputing = recomputing + product(demand.group->shape) * cone.cost;
    for (mlir::Value leaf : cone.leaves)
      recomputing = recomputing + bytesOf(leaf) * (costOfByte * (std::ssize(copies) - 1));
    for (mlir::Value result : op->getResults())
      storing = storing + bytesOf(result) * (costOfByte * (std::ssize(copies) + 1));
    if (guards_.holds(atLeast(storing, recomputing)))
      return {};
    return "recomputing it for every reader would cost more than storing it";
  }

  Group* findSibling(mlir::Operation* op, const std::vector<Demand>& demands) {
    auto found = latestOfShape_.find(toString(iterationShape(op)));
    if (found == latestOfShape_.end())
      return nullptr;
    Group* group = found->second;
    auto comesInTime = [&](const Demand& demand) {
      return demand.group == group ? demand.path == 0 && !llvm::isa<UpdateOp>(op) : demand.group->order < group->order;
    };
    return llvm::all_of(demands, comesInTime) && hasRoom(*group, op, 1) && precedesOverwrites(op, *group) ? group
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
      builder.clone(*op, mapping);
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
  std::vector<Refusal> refusals_;
};

} // namespace

std::vector<Refusal> fuse(ProgramOp program, Guards& guards) { return Fuser(program, guards).run(); }

} // namespace weft::passes

#include "passes/specialise.h"

#include "dialects/module.h"
#include "ir/fail.h"

namespace weft::passes {
namespace {

using namespace dialect;

template <class... Args>
[[noreturn]] void refuse(mlir::Operation* op, fmt::format_string<Args...> format, Args&&... args) {
  fail("{}: {}{}", op->getName().stripDialect().str(), fmt::format(format, std::forward<Args>(args)...),
       suffix(op->getLoc()));
}

/// The host's facts, plus the range of each axis of an op's domain.
Facts domainFacts(const Indexing& indexing, const Guards& guards) {
  Facts facts = guards.facts().over(indexing.domain);
  for (std::size_t k = 0; k < indexing.indices.size(); ++k)
    facts.addVariable(toString(IndexMap::operand(static_cast<int>(k))), std::nullopt);
  return facts;
}

/// Whether the host can show that every coordinate is inside. Refuses if it can show that one is not.
bool staysInside(const Indexing& indexing, const Facts& facts, Guards& guards) {
  bool inside = true;
  for (auto [coordinate, size] : llvm::zip(indexing.map.coordinates, shapeOf(indexing.target))) {
    std::optional<Facts::Range> range = facts.range(coordinate);
    if (range && guards.holds(atLeast(range->low, 0)) && guards.holds(below(range->high, size)))
      continue;
    if (range && isLinear(coordinate, facts) && indexing.map.provided.empty() &&
        !llvm::any_of(sizesOf(indexing.op), [&](const Size& s) { return guards.usesCount(s); }))
      refuse(indexing.op, "indices {} to {} are out of range for an axis of {} elements", guards.example(range->low),
             guards.example(range->high), guards.example(size));
    inside = false;
  }
  return inside;
}

/// Returns the axes that can be read back from the value of a size that is linear in them, like digits of a number.
llvm::SmallVector<std::size_t> recoverableAxes(const Size& size, const Shape& domain, const Facts& facts,
                                               Guards& guards) {
  if (!isLinear(size, facts))
    return {};
  llvm::SmallVector<std::pair<Size, std::size_t>> steps;
  for (auto [k, axis] : llvm::enumerate(IndexMap::axes(domain.size())))
    if (Size step = size.split(axis).first; step != 0)
      steps.emplace_back(guards.holds(atLeast(step, 0)) ? step : -step, k);
  llvm::stable_sort(steps,
                    [&](const auto& a, const auto& b) { return guards.example(a.first) < guards.example(b.first); });
  llvm::SmallVector<std::size_t> axes;
  Size reach = 0;
  for (const auto& [step, k] : steps) {
    if (!guards.holds(below(reach, step)) && guards.holds(atLeast(guards.most(domain[k]), 2)))
      return {};
    reach = reach + step * (domain[k] - 1);
    axes.push_back(k);
  }
  return axes;
}

/// Threads write elements in no fixed order, so no two may land on the same place, unless a scatter's indices say so.
void requireDistinctTargets(const Indexing& indexing, const Facts& facts, Guards& guards) {
  Shape keys = indexing.map.coordinates;
  std::set<std::size_t> recovered;
  for (std::size_t k = 0; k < indexing.entryRank(); ++k)
    recovered.insert(k);
  auto allRecovered = [&] {
    for (const Size& key : keys)
      for (std::size_t k : recoverableAxes(key, indexing.domain, facts, guards))
        recovered.insert(k);
    return llvm::all_of(llvm::seq(indexing.domain.size()), [&](std::size_t k) {
      return recovered.contains(k) || !guards.holds(atLeast(guards.most(indexing.domain[k]), 2));
    });
  };
  if (allRecovered())
    return;
  // A write through a reshape is linear only in the row-major offset.
  keys = {cancelRemainders(facts.simplify(linearise(keys, shapeOf(indexing.target))))};
  if (!allRecovered())
    refuse(indexing.op,
           "two elements may be written to the same place; a store needs non-zero, non-overlapping strides");
}

void specialiseIndexing(const Indexing& indexing, Guards& guards) {
  IndexMap map = indexing.map;
  Facts facts = domainFacts(indexing, guards);
  auto isEmpty = [&](const Shape& shape) {
    return llvm::any_of(guards.most(shape), [&](const Size& size) { return !guards.holds(atLeast(size, 1)); });
  };
  bool writes = isWrite(indexing.op);
  bool needsElements = map.boundary != Boundary::Constant && map.boundary != Boundary::Unchecked;
  if ((!writes && !needsElements) || isEmpty(indexing.domain))
    return;
  if (writes && !indexing.op->hasAttr("unique"))
    requireDistinctTargets(indexing, facts, guards);
  // Only the data tell whether a gather of a counted size reads anything.
  bool isCheckedLater = map.boundary == Boundary::Checked && guards.usesCount(product(indexing.domain));
  if (map.boundary == Boundary::Checked && staysInside(indexing, facts, guards)) {
    map.boundary = Boundary::Unchecked;
    indexing.setMap(map);
  } else if (needsElements && !writes && !isCheckedLater && isEmpty(shapeOf(indexing.target))) {
    refuse(indexing.op, "there is no element to read in an empty tensor");
  }
}

/// A reduction of nothing is its identity, so schedules never meet one.
void replaceIfEmpty(mlir::Operation* op, llvm::ArrayRef<int> axes, llvm::ArrayRef<Scalar> identity, Guards& guards) {
  if (llvm::all_of(axes,
                   [&](int axis) { return guards.holds(atLeast(guards.most(shapeOf(op->getOperand(0))[axis]), 1)); }))
    return;
  mlir::OpBuilder builder(op);
  MapOp map = createMap(builder, op->getLoc(), {}, op->getResultTypes());
  builder.setInsertionPointToEnd(&map.body());
  YieldOp::create(builder, map.getLoc(), llvm::map_to_vector(identity, [&](const Scalar& value) {
                    return createConstant(builder, map.getLoc(), value);
                  }));
  op->replaceAllUsesWith(map.getResults());
  op->erase();
}

} // namespace

void specialise(ProgramOp program, Guards& guards) {
  Size::Substitution empty;
  for (mlir::Value argument : program.body().getArguments())
    for (const Size& size : isTensor(argument) ? shapeOf(argument) : Shape())
      if (auto symbol = size.asSymbol(); symbol && !guards.holds(atLeast(size, 1)))
        empty[*symbol] = 0;
  substituteSizes(program, empty);
  addCounts(program, guards);

  llvm::DenseSet<mlir::Type> checked;
  program.walk([&](mlir::Operation* op) {
    for (mlir::Value result : op->getResults())
      if (isTensor(result) && checked.insert(result.getType()).second)
        for (const Size& size : shapeOf(result))
          if (!guards.holds(atLeast(size, 0)))
            refuse(op, "the size {} {} {}, but a size cannot be negative", size,
                   guards.usesCount(size) ? "may be" : "is", guards.example(guards.least(size)));
    if (offsetsOf(op) && !guards.holds(atLeast(shapeOf(offsetsOf(op))[0], 1)))
      refuse(op, "needs at least one offset");
    if (auto group = llvm::dyn_cast<GroupOp>(op)) {
      std::int64_t limit = GroupOp::mostKeys(llvm::map_to_vector(group.values(), dtypeOf));
      if (!guards.holds(atLeast(limit, group.getValue().getValue())))
        refuse(op, "a segment may have {} distinct keys; the limit is {}", guards.example(group.getValue().getValue()),
               limit);
    }
    if (auto indexing = Indexing::of(op))
      specialiseIndexing(*indexing, guards);
    if (llvm::isa<ReduceOp>(op))
      replaceIfEmpty(op, foldOf(op)->axes, foldOf(op)->identity, guards);
    else if (auto contract = llvm::dyn_cast<ContractOp>(op))
      replaceIfEmpty(op, static_cast<int>(contract.getType().getRank()) - 1,
                     Scalar(0).cast(computeType(dtypeOf(contract))), guards);
  });
}

} // namespace weft::passes

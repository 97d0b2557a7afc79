#include "passes/sort_scatters.h"

#include "dialects/module.h"
#include "ir/evaluate.h"
#include "passes/composer.h"

namespace weft::passes {
namespace {

using namespace dialect;

/// A GPU has atomics for words, whose order cannot matter to integers. A CPU keeps to one order.
bool combinesInPlace(ScatterOp scatter, const Target& target) {
  std::optional<ScalarOp> op = plainOpOf(scatter.getCombiner());
  DType dtype = dtypeOf(scatter);
  if (target.isCuda())
    return op && op != ScalarOp::Multiply && isInteger(dtype) && bytesOf(dtype) >= 4;
  return op && dtype != DType::Bool && !isNarrowFloat(dtype) && !isComplex(dtype);
}

class Sorter {
public:
  Sorter(ScatterOp scatter, Guards& guards)
      : scatter_(scatter), indexing_(*Indexing::of(scatter)), guards_(guards), c_(scatter),
        rank_(indexing_.entryRank()), entryShape_(llvm::ArrayRef(indexing_.domain).take_front(rank_)),
        count_(product(entryShape_)) {
    for (auto [coordinate, size] : llvm::zip(indexing_.map.coordinates, shapeOf(indexing_.target)))
      if (indexing_.usesEntry(coordinate)) {
        placeCoordinates_.push_back(coordinate);
        placeShape_.push_back(size);
      }
    places_ = product(placeShape_);
    keyType_ = guards_.holds(below(max(places_, count_) + 1, INT32_MAX)) ? DType::I32 : DType::I64;
  }

  void run() {
    Size entry = IndexMap::axis(0), own = IndexMap::operand(0), next = IndexMap::operand(1);
    Values unsorted{keys(), c_.compute(c_.iota({count_}, entry), own, keyType_)};
    auto sort = c_.create<SortOp>(mlir::ValueRange(unsorted).getTypes(), unsorted, c_.attribute<FoldAttr>(Fold{{0}}),
                                  c_.attribute<SizeAttr>(places_ + 1));
    mlir::Value sorted = sort.getResult(0), order = sort.getResult(1);

    // There is a slot for each place, or if the entries are fewer, for each of those: the last of a run takes it all.
    bool byPlace = guards_.holds(atLeast(guards_.most(count_), guards_.most(places_)));
    Size slots = byPlace ? places_ + 1 : count_;
    mlir::Value wanted =
        byPlace ? c_.compute(c_.iota({slots + 1}, entry), own, keyType_)
                : c_.read(sorted, {slots + 1}, {{entry}, Boundary::Constant, Scalar::fromReal(keyType_, HUGE_VAL)});
    mlir::Value offsets = c_.search(sorted, wanted, false);
    auto ofSlot = [&](mlir::Value line, int step) {
      return c_.read(line, {slots}, {{entry + step}, Boundary::Unchecked});
    };

    mlir::Value values = valuesAt(order, Boundary::Unchecked);
    if (scatter_.getCombiner().empty())
      values =
          valuesAt(c_.read(order, {slots}, {{own - 1}, Boundary::Constant}, ofSlot(offsets, 1)), Boundary::Constant);
    else
      values = totals(values, offsets);

    IndexMap map = indexing_.map;
    Shape place = delinearise(own, placeShape_);
    for (std::size_t k = 0; Size& coordinate : map.coordinates)
      coordinate = indexing_.usesEntry(coordinate) ? place[k++] : afterEntries(coordinate);
    std::erase_if(map.provided, [&](const Size& condition) { return indexing_.usesEntry(condition); });
    llvm::transform(map.provided, map.provided.begin(), [&](const Size& condition) { return afterEntries(condition); });
    llvm::append_values(map.provided, places_ - 1 - own, next - 1);
    Values indices{ofSlot(wanted, 0), c_.compute({ofSlot(offsets, 0), ofSlot(offsets, 1)}, next - own)};
    scatter_.getValueMutable().set(values);
    scatter_.getIndicesMutable().assign(indices);
    indexing_.setMap(map);
  }

private:
  /// Rewrites a size for a domain in which one axis stands for all the entries' axes.
  Size afterEntries(const Size& size) const {
    Shape position = IndexMap::axes(indexing_.domain.size() - rank_ + 1);
    position.erase(position.begin());
    position.insert(position.begin(), rank_, 0);
    return size.substitute(IndexMap::at(position));
  }

  /// Each entry's place, or one past the last place if it is dropped.
  mlir::Value keys() {
    Shape position = delinearise(IndexMap::axis(0), entryShape_), axes;
    Values operands;
    for (mlir::Value index : indexing_.indices)
      operands.push_back(
          c_.read(index, {count_}, {llvm::ArrayRef(position).take_front(shapeOf(index).size()), Boundary::Unchecked}));
    for (const Size& coordinate : position) {
      axes.push_back(IndexMap::operand(static_cast<int>(operands.size())));
      operands.push_back(c_.iota({count_}, coordinate));
    }
    Shape place = substitute(placeCoordinates_, IndexMap::at(axes)), inside, provided;
    for (auto [coordinate, size] : llvm::zip(place, placeShape_))
      llvm::append_values(inside, coordinate, size - 1 - coordinate);
    for (const Size& condition : indexing_.map.provided)
      if (indexing_.usesEntry(condition))
        provided.push_back(condition.substitute(IndexMap::at(axes)));
    Values tests{c_.holds(operands, inside), c_.holds(operands, provided)};
    Size isInside = IndexMap::operand(0), isProvided = IndexMap::operand(1), key = IndexMap::operand(2);
    if (indexing_.map.boundary == Boundary::Checked)
      tests[0] = c_.check(tests[0], c_.holds(tests, {isInside - isProvided}), badIndex(indexing_));
    tests.push_back(c_.compute(operands, linearise(place, placeShape_)));
    return c_.compute(tests, places_ + isInside * isProvided * (key - places_), keyType_);
  }

  mlir::Value valuesAt(mlir::Value entries, Boundary boundary) {
    Shape shape = shapeOf(entries), coordinates = delinearise(IndexMap::operand(0), entryShape_);
    for (const Size& size : llvm::drop_begin(indexing_.domain, rank_)) {
      coordinates.push_back(IndexMap::axis(static_cast<int>(shape.size())));
      shape.push_back(size);
    }
    return c_.read(scatter_.getValue(), shape, {coordinates, boundary}, entries);
  }

  mlir::Value totals(mlir::Value values, mlir::Value offsets) {
    Composer::Combine combine = c_.combinerOf(scatter_.getCombiner());
    DType dtype = computeType(dtypeOf(values));
    if (std::optional<ScalarOp> op = plainOpOf(scatter_.getCombiner()))
      return reduce(values, offsets, {*identityOf(*op, dtype)}, true, combine);
    // A flag that says whether the state holds anything gives any combiner an identity.
    mlir::Value present =
        c_.map(shapeOf(values), {}, DType::Bool, [&](mlir::ValueRange) { return Values{c_.constant(true)}; })[0];
    auto flagged = [&](mlir::ValueRange a, mlir::ValueRange b) {
      mlir::Value both = c_.apply(ScalarOp::Where, {b[1], combine(a[0], b[0])[0], a[0]});
      return Values{c_.apply(ScalarOp::Where, {a[1], both, b[0]}), c_.apply(ScalarOp::Or, {a[1], b[1]})};
    };
    return reduce({values, present}, offsets, {Scalar(0).cast(dtype), false}, false, flagged);
  }

  mlir::Value reduce(mlir::ValueRange state, mlir::Value offsets, std::vector<Scalar> identity, bool commutative,
                     const Composer::Combine& combine) {
    Fold fold{.axes = {0}, .identity = std::move(identity), .commutative = commutative, .ragged = true};
    auto types = llvm::map_to_vector(state, [&](mlir::Value member) -> mlir::Type {
      return c_.type(dtypeOf(member), reducedShape(shapeOf(member), fold, offsets));
    });
    Values operands(state);
    operands.push_back(offsets);
    return c_.withCombiner(c_.create<ReduceOp>(types, operands, c_.attribute<FoldAttr>(fold)), combine)[0];
  }

  ScatterOp scatter_;
  Indexing indexing_;
  Guards& guards_;
  Composer c_;
  std::size_t rank_;
  Shape entryShape_, placeCoordinates_, placeShape_;
  Size count_, places_;
  DType keyType_;
};

} // namespace

bool sortScatters(ProgramOp program, Guards& guards, const Target& target) {
  bool changed = false;
  for (ScatterOp scatter : program.body().getOps<ScatterOp>()) {
    if (scatter.getUnique() || combinesInPlace(scatter, target))
      continue;
    Indexing indexing = *Indexing::of(scatter);
    if (guards.holds(
            atLeast(guards.most(product(llvm::ArrayRef(indexing.domain).take_front(indexing.entryRank()))), 2))) {
      Sorter(scatter, guards).run();
      changed = true;
    }
    scatter.setUnique(true);
  }
  return changed;
}

} // namespace weft::passes

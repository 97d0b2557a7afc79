#include "passes/resolve_indices.h"

#include "passes/composer.h"
#include "passes/plain_views.h"

namespace weft::passes {
namespace {

using namespace dialect;

/// Writes the indices of one gather as sizes, in terms of its axes.
class Resolver {
public:
  Resolver(const Shape& domain, Guards& guards) : guards_(guards), facts_(guards.facts().over(domain)) {}

  /// A tensor's element at a position, or a scalar of the map that is there.
  std::optional<Size> at(mlir::Value value, const Shape& position) {
    if (dtypeOf(value) != DType::I64 || --steps_ < 0)
      return std::nullopt;
    if (auto iota = value.getDefiningOp<IotaOp>())
      return iota.getValue().getValue().substitute(IndexMap::at(position));
    if (auto size = value.getDefiningOp<SizeOp>())
      return size.getValue().getValue();
    if (ViewOp view = plainView(value))
      return at(view.getSource(), inSource(view, position));
    if (auto map = value.getDefiningOp<MapOp>())
      return at(map.body().getTerminator()->getOperand(llvm::cast<mlir::OpResult>(value).getResultNumber()), position);
    if (std::optional<Scalar> constant = constantOf(value))
      return std::in_range<std::int32_t>(constant->integer()) ? std::optional<Size>(constant->integer()) : std::nullopt;
    if (mlir::Operation* op = value.getDefiningOp())
      return applied(op, position);
    mlir::Value input = inputOf(value);
    return input ? at(input, position) : std::nullopt;
  }

  bool isNeverNegative(const Size& size) {
    std::optional<Facts::Range> range = facts_.range(size);
    return range && guards_.holds(atLeast(range->low, 0));
  }

private:
  /// The tensor whose element a map's argument is.
  static mlir::Value inputOf(mlir::Value value) {
    auto argument = llvm::cast<mlir::BlockArgument>(value);
    auto map = llvm::dyn_cast<MapOp>(argument.getOwner()->getParentOp());
    return map ? map->getOperand(argument.getArgNumber()) : nullptr;
  }

  std::optional<Size> applied(mlir::Operation* op, const Shape& position) {
    std::optional<ScalarOp> kind = scalarOpOf(op);
    if (kind == ScalarOp::Where)
      return isNeverTrue(op->getOperand(0), position) ? at(op->getOperand(2), position) : std::nullopt;
    if (kind != ScalarOp::Add && kind != ScalarOp::Subtract)
      return std::nullopt;
    std::optional<Size> a = at(op->getOperand(0), position), b = a ? at(op->getOperand(1), position) : std::nullopt;
    return b ? std::optional(kind == ScalarOp::Add ? *a + *b : *a - *b) : std::nullopt;
  }

  /// Sees through the test by which a negative index counts from the end.
  bool isNeverTrue(mlir::Value condition, const Shape& position) {
    if (mlir::Value input = condition.getDefiningOp() ? nullptr : inputOf(condition))
      if (auto map = input.getDefiningOp<MapOp>(); map && map->getNumResults() == 1)
        condition = map.body().getTerminator()->getOperand(0);
    mlir::Operation* op = condition.getDefiningOp();
    if (!op || scalarOpOf(op) != ScalarOp::Less)
      return false;
    std::optional<Size> a = at(op->getOperand(0), position), b = a ? at(op->getOperand(1), position) : std::nullopt;
    return b && isNeverNegative(*a - *b);
  }

  Guards& guards_;
  Facts facts_;
  /// Keeps a long chain of index arithmetic from being followed once for each gather.
  int steps_ = 64;
};

void resolve(GatherOp gather, Guards& guards) {
  const Shape& domain = shapeOf(gather);
  Resolver resolver(domain, guards);
  Shape indices;
  for (mlir::Value index : gather.getIndices()) {
    std::optional<Size> size = resolver.at(index, IndexMap::axes(shapeOf(index).size()));
    if (!size || guards.usesCount(*size + product(domain)))
      return;
    indices.push_back(*size);
  }
  Shape coordinates =
      substitute(gather.getMap().getValue().coordinates, IndexMap::at(IndexMap::axes(domain.size()), indices));
  for (auto [coordinate, size] : llvm::zip(coordinates, shapeOf(gather.getSource())))
    if (!resolver.isNeverNegative(coordinate) || !resolver.isNeverNegative(size - 1 - coordinate))
      return;
  gather.replaceAllUsesWith(Composer(gather).read(gather.getSource(), domain, {coordinates, Boundary::Unchecked}));
  gather.erase();
}

} // namespace

void resolveIndices(ProgramOp program, Guards& guards) {
  for (GatherOp gather : llvm::to_vector(program.body().getOps<GatherOp>()))
    resolve(gather, guards);
}

} // namespace weft::passes

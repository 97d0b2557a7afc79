// `linalg.generic` and the named ops, which all have loops, index maps and a body.
//
// A body updates its outputs one iteration after another, while a reduce regroups. So a reduction is imported only if
// it has a form that is known to allow that.

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/products.h>
#include <weft/views.h>

#include "ops/folds.h"
#include "ops/linalg/importer.h"

#include <mlir/Dialect/Complex/IR/Complex.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/IR/Matchers.h>

namespace weft::ops {
namespace {

namespace arith = mlir::arith;
namespace linalg = mlir::linalg;
using mlir::Operation;
using mlir::Value;

class Structured {
public:
  Structured(Importer& in, linalg::LinalgOp op) : in_(in), op_(op), rank_(static_cast<int>(op.getNumLoops())) {
    if (rank_ > maxRank)
      in.unsupported(fmt::format("with more than {} loops", maxRank));
    findExtents();
  }

  std::vector<Tensor> run() {
    for (mlir::OpOperand* operand : op_.getOpOperandsMatchingBBargs()) {
      Value argument = op_.getMatchingBlockArgument(operand);
      in_.bind(argument, overLoops(*operand));
      if (op_.isDpsInit(operand) && !loopsOutside(*operand).empty())
        running_.insert(argument);
    }
    for (Operation& inner : op_.getBlock()->without_terminator())
      if (llvm::any_of(inner.getOperands(), [&](Value value) { return running_.contains(value); }))
        running_.insert_range(inner.getResults());
      else if (auto index = llvm::dyn_cast<linalg::IndexOp>(inner))
        in_.bind(index, alongLoop(static_cast<int>(index.getDim())));
      else
        in_.import(&inner);
    std::vector<Tensor> results;
    for (mlir::OpOperand& output : op_.getDpsInitsMutable())
      results.push_back(toOutput(loopsOutside(output).empty() ? element(yielded(output)) : reduced(output), output));
    return results;
  }

private:
  mlir::AffineMap mapOf(mlir::OpOperand& operand) { return op_.getMatchingIndexingMap(&operand); }
  Value yielded(mlir::OpOperand& output) { return op_.getMatchingYieldValue(&output)->get(); }
  Tensor alongLoop(int loop) { return alongAxis(Trace::current(), arange(0, extents_[loop]), loop, rank_); }

  [[noreturn]] void refuseBody() {
    in_.unsupported("with a reduction other than a sum, a product, a bitwise op, an extreme or the choice of one");
  }

  Tensor element(Value value) {
    if (running_.contains(value))
      refuseBody();
    return in_[value];
  }

  void findExtents() {
    std::map<unsigned, Size> found;
    for (mlir::OpOperand& operand : op_->getOpOperands())
      for (auto [expression, size] : llvm::zip(mapOf(operand).getResults(), in_[operand.get()].shape()))
        if (auto loop = llvm::dyn_cast<mlir::AffineDimExpr>(expression))
          in_.require(same(found.emplace(loop.getPosition(), size).first->second, size),
                      "the operands' sizes disagree");
    for (const auto& [loop, size] : found)
      extents_.push_back(Trace::current().resolve(size));
  }

  Tensor overLoops(mlir::OpOperand& operand) {
    Tensor whole = in_[operand.get()];
    mlir::AffineMap map = mapOf(operand);
    if (!llvm::isa<mlir::ShapedType>(operand.get().getType()))
      return whole;
    if (map.getNumSymbols() != 0)
      in_.unsupported("with symbols in an index map");
    Shape shape, coordinates, axes = IndexMap::axes(rank_);
    for (int loop : allAxes(rank_))
      shape.push_back(map.isFunctionOfDim(loop) ? extents_[loop] : 1);
    for (mlir::AffineExpr expression : map.getResults())
      coordinates.push_back(in_.sizeOf(evaluateAffine(expression, {axes.begin(), axes.end()}, rank_)));
    return view(whole, shape, coordinates, map.isProjectedPermutation() ? Boundary::Unchecked : Boundary::Checked);
  }

  std::vector<int> loopsOutside(mlir::OpOperand& output) {
    std::vector<int> loops = allAxes(rank_);
    std::erase_if(loops, [&](int loop) { return mapOf(output).isFunctionOfDim(loop) || extents_[loop] == 1; });
    return loops;
  }

  Tensor toOutput(const Tensor& value, mlir::OpOperand& output) {
    Shape shape = in_[output.get()].shape(), kept(rank_, 1), coordinates(rank_);
    if (!mapOf(output).isProjectedPermutation(/*allowZeroInResults=*/true))
      in_.unsupported("with an output map that is not a choice of loops");
    for (auto [axis, expression] : llvm::enumerate(mapOf(output).getResults()))
      if (auto loop = llvm::dyn_cast<mlir::AffineDimExpr>(expression))
        std::tie(kept[loop.getPosition()], coordinates[loop.getPosition()]) =
            std::pair(shape[axis], IndexMap::axis(static_cast<int>(axis)));
      else if (shape[axis] != 1)
        in_.unsupported("that writes only part of an output");
    return view(broadcast_to(value, kept), shape, coordinates, Boundary::Unchecked);
  }

  /// The result keeps the loops, with one element each.
  Tensor fold(const Tensor& x, const Binary& combine, const std::vector<int>& loops, const Scalar& identity) {
    auto onStates = [&](const State& a, const State& b) { return State{combine(a[0], b[0])}; };
    Tensor result = addFold(Trace::current(), {broadcast_to(x, extents_)}, onStates,
                            {loops, {identity.cast(computeType(x.dtype()))}, true})[0];
    for (int loop : loops)
      result = expand_dims(result, loop);
    return result;
  }

  Tensor reduced(mlir::OpOperand& output) {
    Value total = op_.getMatchingBlockArgument(&output);
    Operation* step = yielded(output).getDefiningOp();
    if (!step || llvm::count(step->getOperands(), total) != 1)
      refuseBody();
    std::vector<int> loops = loopsOutside(output);
    Tensor start = in_[total];
    if (auto choice = llvm::dyn_cast<arith::SelectOp>(step))
      return chosen(choice, total, loops);
    if (llvm::isa<mlir::math::FmaOp>(step) && step->getOperand(2) == total)
      return start + sumOfProducts(step, loops, start.dtype());
    Value term = step->getOperand(step->getNumOperands() == 2 && step->getOperand(0) == total ? 1 : 0);
    auto combine = [&](const Tensor& a, const Tensor& b) { return *importScalar(in_, step, {a, b}); };
    bool adds = llvm::isa<arith::AddFOp, arith::AddIOp, mlir::complex::AddOp>(step) && start.dtype() != DType::Bool;
    if (llvm::isa<arith::SubFOp, arith::SubIOp>(step) && step->getOperand(0) == total && start.dtype() != DType::Bool)
      return combine(start, summed(term, loops));
    std::optional<mlir::TypedAttr> neutral = adds ? std::nullopt : arith::getNeutralElement(step);
    if (!adds && !neutral)
      refuseBody();
    Scalar identity = adds ? Scalar(0).cast(start.dtype()) : scalarOf(*neutral, start.dtype());
    Tensor result = adds ? summed(term, loops) : fold(element(term), combine, loops, identity);
    return fillOf(output.get(), start.dtype()) == identity ? result : combine(start, result);
  }

  /// The constant that a tensor is known to be full of.
  static std::optional<Scalar> fillOf(Value tensor, DType dtype) {
    auto fill = tensor.getDefiningOp<linalg::FillOp>();
    mlir::Attribute value;
    if (!mlir::matchPattern(fill ? fill.getInputs()[0] : tensor, mlir::m_Constant(&value)))
      return std::nullopt;
    if (auto splat = llvm::dyn_cast<mlir::SplatElementsAttr>(value))
      return scalarOf(splat.getSplatValue<mlir::Attribute>(), dtype);
    bool isElement = fill && fill.getInputs()[0].getType() == mlir::getElementTypeOrSelf(tensor);
    return isElement ? std::optional(scalarOf(value, dtype)) : std::nullopt;
  }

  Tensor sumOf(const Tensor& x, const std::vector<int>& loops) { return fold(x, add, loops, 0); }

  Tensor summed(Value term, const std::vector<int>& loops) {
    Tensor x = element(term);
    Operation* maker = term.getDefiningOp();
    bool isProduct = llvm::isa_and_nonnull<arith::MulFOp, arith::MulIOp, mlir::complex::MulOp>(maker) &&
                     maker->getBlock() == op_.getBlock();
    return isProduct ? sumOfProducts(maker, loops, x.dtype()) : sumOf(x, loops);
  }

  /// A matrix product, if both factors vary along the loops and one along a further loop that the other does not.
  Tensor sumOfProducts(Operation* product, const std::vector<int>& loops, DType dtype) {
    auto narrow = [&](Value factor) {
      Operation* cast = factor.getDefiningOp();
      return element(llvm::isa_and_nonnull<arith::ExtFOp, arith::ExtSIOp>(cast) ? cast->getOperand(0) : factor);
    };
    std::array wide{element(product->getOperand(0)), element(product->getOperand(1))};
    std::array factors{narrow(product->getOperand(0)), narrow(product->getOperand(1))};
    if (factors[0].dtype() != factors[1].dtype() || !dialect::ContractOp::canGive(factors[0].dtype(), dtype))
      factors = wide;
    std::array<std::string, 2> labels;
    std::string kept;
    Shape shape(rank_, 1);
    for (int side : {0, 1}) {
      std::vector<int> unused;
      for (auto [loop, size] : llvm::enumerate(factors[side].shape()))
        size == 1 ? unused.push_back(static_cast<int>(loop)) : labels[side].push_back(static_cast<char>('a' + loop));
      factors[side] = squeeze(factors[side], unused);
    }
    bool isContraction = labels[0] != labels[1];
    for (int loop : allAxes(rank_)) {
      auto has = [&](int side) { return llvm::is_contained(labels[side], 'a' + loop); };
      if (llvm::is_contained(loops, loop)) {
        isContraction &= has(0) && has(1);
      } else if (has(0) || has(1)) {
        kept += static_cast<char>('a' + loop);
        shape[loop] = extents_[loop];
      }
    }
    if (!isContraction)
      return sumOf(wide[0] * wide[1], loops);
    return reshape(einsum(fmt::format("{},{}->{}", labels[0], labels[1], kept), factors[0], factors[1], {dtype}),
                   shape);
  }

  /// `x > best ? payload : total`, where the output `best` keeps the extreme of `x`: an extreme, or its position.
  Tensor chosen(arith::SelectOp choice, Value total, const std::vector<int>& loops) {
    Operation* test = choice.getCondition().getDefiningOp();
    if (!llvm::isa_and_nonnull<arith::CmpFOp, arith::CmpIOp>(test))
      refuseBody();
    bool bestIsFirst = running_.contains(test->getOperand(0)), keepsIfTrue = choice.getTrueValue() == total;
    Value best = test->getOperand(bestIsFirst ? 0 : 1), x = test->getOperand(bestIsFirst ? 1 : 0);
    auto* keeper = llvm::find_if(op_.getDpsInitsMutable(),
                                 [&](mlir::OpOperand& o) { return op_.getMatchingBlockArgument(&o) == best; });
    if (keeper == op_.getDpsInitsMutable().end() || loopsOutside(*keeper) != loops)
      refuseBody();
    Rule rule = ruleOf(test, bestIsFirst, keepsIfTrue);
    auto takes = [&](const Tensor& next, const Tensor& held) {
      Tensor truth = *importScalar(in_, test, {bestIsFirst ? held : next, bestIsFirst ? next : held});
      return keepsIfTrue ? ~truth : truth;
    };
    bool stopsAtNan = followsRule(yielded(*keeper), best, x, rule) == Follows::UntilNan;

    // No NaN is ever taken, so it stands for no element. One that the extreme keeps hides all that comes after it.
    Tensor values = element(x), payload = element(keepsIfTrue ? choice.getFalseValue() : choice.getTrueValue());
    auto combine = [&](const State& a, const State& b) {
      Tensor later = (takes(b[0], a[0]) | isnan(a[0])) & ~a[2];
      return State{where(later, b[0], a[0]), where(later, b[1], a[1]), a[2] | b[2]};
    };
    State elements{broadcast_to(values, extents_), payload, isnan(values) & stopsAtNan};
    State winner = reduce(elements, combine, std::nullopt, loops, true);
    return where(takes(winner[0], in_[best]), winner[1], in_[total]);
  }

  /// When a new element replaces the best.
  struct Rule {
    bool greater, isUnsigned;
    friend bool operator==(Rule, Rule) = default;
  };

  Rule ruleOf(Operation* test, bool bestIsFirst, bool keepsIfTrue) {
    auto floats = llvm::dyn_cast<arith::CmpFOp>(test);
    llvm::StringRef name = floats ? arith::stringifyCmpFPredicate(floats.getPredicate())
                                  : arith::stringifyCmpIPredicate(llvm::cast<arith::CmpIOp>(test).getPredicate());
    if (name.size() != 3 || (name[1] != 'g' && name[1] != 'l') || (floats && name[0] != (keepsIfTrue ? 'u' : 'o')))
      refuseBody();
    return {((name[1] == 'g') != bestIsFirst) != keepsIfTrue, !floats && name[0] == 'u'};
  }

  enum class Follows : std::uint8_t { Always, UntilNan };

  Follows followsRule(Value next, Value best, Value x, Rule rule) {
    Operation* step = next.getDefiningOp();
    auto hasBoth = [&](mlir::ValueRange pair) {
      return pair.size() == 2 && llvm::is_contained(pair, best) && llvm::is_contained(pair, x);
    };
    if (auto choice = llvm::dyn_cast_or_null<arith::SelectOp>(step)) {
      Operation* test = choice.getCondition().getDefiningOp();
      if (llvm::isa_and_nonnull<arith::CmpFOp, arith::CmpIOp>(test) && hasBoth(test->getOperands()) &&
          hasBoth(step->getOperands().drop_front()) &&
          ruleOf(test, test->getOperand(0) == best, choice.getTrueValue() == best) == rule)
        return Follows::Always;
    } else if (step && hasBoth(step->getOperands())) {
      std::string name = step->getName().getStringRef().str(), stem = rule.greater ? "arith.max" : "arith.min";
      if (name == stem + "imumf" || name == stem + (rule.isUnsigned ? "ui" : "si"))
        return Follows::UntilNan;
    }
    refuseBody();
  }

  Importer& in_;
  linalg::LinalgOp op_;
  int rank_;
  Shape extents_;
  /// What depends on an output that is reduced into.
  llvm::DenseSet<Value> running_;
};

} // namespace

std::optional<std::vector<Tensor>> importStructured(Importer& in, Operation* op) {
  if (auto structured = llvm::dyn_cast<linalg::LinalgOp>(op))
    return Structured(in, structured).run();
  if (auto own = llvm::dyn_cast<linalg::SoftmaxOp>(op))
    return std::vector{softmax(in[Value(own.getInput())], static_cast<int>(own.getDimension()))};
  return std::nullopt;
}

} // namespace weft::ops

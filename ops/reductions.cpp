#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/segments.h>
#include <weft/views.h>

#include "ir/evaluate.h"
#include "ops/folds.h"

#include <cmath>

namespace weft {
namespace {

using namespace ops;

/// One op's axes, checked against its input, and the reductions over them.
class Over {
public:
  Over(Trace& trace, const Tensor& x, const Axes& axes) : trace_(trace), shape_(x.shape()), offsets_(axes.offsets) {
    axes_ = distinctAxes(trace, axes.list.value_or(allAxes(x.rank())), x.rank());
    std::ranges::sort(axes_);
    if (offsets_)
      readOffsets(trace, *offsets_);
  }

  Size count() const {
    Size total = 1;
    for (int axis : axes_)
      total = total * shape_[axis];
    return total;
  }

  /// The number of elements that each result covers.
  Tensor lengths() const {
    if (!offsets_)
      return count();
    Tensor ends = astype(*offsets_, DType::I64);
    return alongAxis(trace_, index(ends, {Slice{1}}) - index(ends, {Slice{0, -1}}), axes_[0],
                     static_cast<int>(shape_.size()));
  }

  /// Gives each element the result that covers it.
  Tensor back(const Tensor& result) const {
    return offsets_ ? gather(result, expand(*offsets_, count()).segment, axes_[0], {Boundary::Edge}) : result;
  }

  /// A result that has no value if it covers no element.
  Tensor needingElements(const Tensor& result, bool evenSegments = false) const {
    if (offsets_ ? evenSegments : trace_.usesCount(count()))
      return check(result, lengths() > 0, "a reduction with no initial value has nothing to reduce");
    for (int axis : axes_)
      if (!offsets_ && !trace_.decide(atLeast(shape_[axis], 1)))
        trace_.refuse("has no value over axis {} of {}, which is empty", axis, trace_.describe(shape_));
    return result;
  }

  /// Each element's row-major position among the axes.
  Tensor positions() const {
    if (offsets_)
      return alongAxis(trace_, expand(*offsets_, count()).position, axes_[0], static_cast<int>(shape_.size()));
    Shape position, lengths;
    for (int axis : axes_) {
      position.push_back(IndexMap::axis(axis));
      lengths.push_back(shape_[axis]);
    }
    return view(arange(0, count()), shape_, {linearise(position, lengths)}, Boundary::Unchecked);
  }

  /// The results keep the axes, with one element each.
  State fold(const State& xs, const Combiner& combine, std::vector<Scalar> identity, bool commutative = true) const {
    for (auto [value, x] : llvm::zip(identity, xs))
      value = value.cast(computeType(x.dtype()));
    State results = addFold(trace_, xs, combine, {axes_, identity, commutative}, offsets_);
    for (Tensor& result : results)
      for (int axis : offsets_ ? std::vector<int>() : axes_)
        result = expand_dims(result, axis);
    return results;
  }

  Tensor fold(const Tensor& x, ScalarOp op) const { return fold({x}, memberwise(op), {neutral(x, op)})[0]; }
  Tensor sum(const Tensor& x) const { return fold(x, ScalarOp::Add); }
  Tensor mean(const Tensor& x) const { return sum(x) / lengths(); }
  Tensor max(const Tensor& x) const { return fold(x, ScalarOp::Maximum); }
  Tensor variance(const Tensor& x, const Tensor& correction) const {
    Tensor centred = x - back(mean(x));
    return sum(square(isComplex(x.dtype()) ? abs(centred) : centred)) / maximum(subtract(lengths(), correction), 0);
  }

  Tensor finish(const Tensor& result, bool keepdims) const {
    return keepdims || offsets_ ? result : squeeze(result, axes_);
  }

  static Scalar neutral(const Tensor& x, ScalarOp op) { return *identityOf(op, computeType(x.dtype())); }

private:
  Trace& trace_;
  Shape shape_;
  std::vector<int> axes_;
  std::optional<Tensor> offsets_;
};

Tensor extreme(Trace& trace, const Tensor& x, const Axes& axes, bool keepdims, int sign) {
  Over over(trace, x, axes);
  return over.finish(over.needingElements(over.fold(x, sign > 0 ? ScalarOp::Maximum : ScalarOp::Minimum)), keepdims);
}

Tensor positionOfExtreme(Trace& trace, const Tensor& x, const Axes& axes, bool keepdims, int sign) {
  Over over(trace, x, axes);
  // A tie goes to the lower position, whichever side that is on, so the combiner commutes.
  auto better = [&](const State& a, const State& b) {
    Tensor beats = (sign > 0 ? ~(a[0] <= b[0]) : ~(a[0] >= b[0])) & ~isnan(b[0]);
    Tensor matches = (sign > 0 ? a[0] >= b[0] : a[0] <= b[0]) | isnan(a[0]);
    Tensor keep = where(a[1] < b[1], matches, beats);
    return State{where(keep, a[0], b[0]), where(keep, a[1], b[1])};
  };
  DType counter = counterFor(trace, over.count());
  Tensor positions = astype(over.positions(), counter);
  Tensor best = over.fold({x, positions}, better,
                          {Over::neutral(x, sign > 0 ? ScalarOp::Maximum : ScalarOp::Minimum),
                           Over::neutral(positions, ScalarOp::Minimum)})[1];
  return over.finish(
      over.needingElements(astype(axes.offsets ? where(over.lengths() > 0, best, -1) : best, DType::I64)), keepdims);
}

Tensor logSumExp(const Over& over, const Tensor& x) {
  Tensor highest = over.max(x);
  return where(isinf(highest), highest, highest + log(over.sum(exp(x - over.back(highest)))));
}

} // namespace

State reduce(const State& xs, const Combiner& combine, const std::optional<State>& initial, const Axes& axes,
             bool keepdims) {
  Scope trace("reduce");
  if (xs.empty())
    trace->refuse("needs at least one tensor");
  State state = broadcast_arrays(xs);
  Over over(*trace, state[0], axes);

  // A flag that says whether the state holds anything gives any combiner an identity.
  auto flagged = [&](State a, State b) {
    Tensor hasA = a.back(), hasB = b.back();
    a.pop_back();
    b.pop_back();
    State result = conform(*trace, combine(a, b), xs, "the combiner's result");
    for (auto [both, earlier, later] : llvm::zip(result, a, b))
      both = where(hasA, where(hasB, both, earlier), later);
    result.push_back(hasA | hasB);
    return result;
  };
  state.push_back(full({}, true));
  State results = over.fold(state, flagged, std::vector<Scalar>(state.size(), 0), commutes(*trace, xs, combine));
  if (initial) {
    State seed = conform(*trace, *initial, xs, "the initial state");
    seed.emplace_back(true);
    results = flagged(seed, results);
  }
  results.pop_back();
  for (Tensor& result : results)
    result = over.finish(initial ? result : over.needingElements(result, true), keepdims);
  return results;
}

Tensor sum(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("sum", x);
  Over over(*trace, x, axes);
  return over.finish(over.sum(widened(x)), keepdims);
}

Tensor prod(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("prod", x);
  Over over(*trace, x, axes);
  return over.finish(over.fold(widened(x), ScalarOp::Multiply), keepdims);
}

Tensor min(const Located& x, const Axes& axes, bool keepdims) {
  return extreme(*Scope("min", x), x, axes, keepdims, -1);
}
Tensor max(const Located& x, const Axes& axes, bool keepdims) {
  return extreme(*Scope("max", x), x, axes, keepdims, 1);
}
Tensor argmin(const Operand& x, const Axes& axes, bool keepdims) {
  return positionOfExtreme(*Scope("argmin", x), x, axes, keepdims, -1);
}
Tensor argmax(const Operand& x, const Axes& axes, bool keepdims) {
  return positionOfExtreme(*Scope("argmax", x), x, axes, keepdims, 1);
}

Tensor any(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("any", x);
  Over over(*trace, x, axes);
  return over.finish(over.fold(astype(x, DType::Bool), ScalarOp::Or), keepdims);
}

Tensor all(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("all", x);
  return ~any(logical_not(x), axes, keepdims);
}

Tensor mean(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("mean", x);
  Over over(*trace, x, axes);
  return over.finish(restored(over.mean(precise(x)), x), keepdims);
}

Tensor logsumexp(const Operand& x, const Axes& axes, bool keepdims) {
  Scope trace("logsumexp", x);
  Over over(*trace, x, axes);
  return over.finish(restored(logSumExp(over, precise(x)), x), keepdims);
}

Tensor var(const Operand& x, const Axes& axes, bool keepdims, const Tensor& correction) {
  Scope trace("var", x);
  Over over(*trace, x, axes);
  return over.finish(restored(over.variance(precise(x), correction), x), keepdims);
}

Tensor stddev(const Operand& x, const Axes& axes, bool keepdims, const Tensor& correction) {
  Scope trace("std", x);
  return restored(sqrt(var(precise(x), axes, keepdims, correction)), x);
}

Tensor softmax(const Operand& x, const Axes& axes) {
  Scope trace("softmax", x);
  Over over(*trace, x, axes);
  Tensor wide = precise(x), weights = exp(wide - over.back(over.max(wide)));
  return restored(weights / over.back(over.sum(weights)), x);
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
  Scope trace("log_softmax", x);
  Over over(*trace, x, axes);
  Tensor wide = precise(x), shifted = wide - over.back(over.max(wide));
  return restored(shifted - over.back(log(over.sum(exp(shifted)))), x);
}

Tensor layer_norm(const Operand& x, const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  const Tensor& eps, const Axes& axes) {
  Scope trace("layer_norm", x);
  Over over(*trace, x, axes);
  Tensor wide = precise(x), scaled = rms_norm(wide - over.back(over.mean(wide)), weight, eps, axes);
  return restored(bias ? scaled + *bias : scaled, x);
}

Tensor rms_norm(const Operand& x, const std::optional<Tensor>& weight, const Tensor& eps, const Axes& axes) {
  Scope trace("rms_norm", x);
  Over over(*trace, x, axes);
  Tensor wide = precise(x), unit = wide * over.back(rsqrt(over.mean(square(wide)) + eps));
  return restored(weight ? unit * *weight : unit, x);
}

Tensor cross_entropy(const Operand& logits, const Tensor& labels, int axis, const Tensor& ignoreIndex) {
  Scope trace("cross_entropy", logits);
  if (!isInteger(labels.dtype()) || labels.rank() != logits.rank() - 1)
    trace->refuse("needs an integer label for each row of {}, not {}", trace->describe(logits),
                  trace->describe(labels));
  Over over(*trace, logits, axis);
  Tensor wide = precise(logits), label = astype(expand_dims(labels, axis), DType::I64),
         ignored = equal(label, ignoreIndex);
  // A negative label must not count from the end.
  Tensor chosen = take_along_axis(wide, where(ignored, 0, where(label < 0, over.count(), label)), axis);
  Tensor highest = over.max(wide), loss = (highest - chosen) + log(over.sum(exp(wide - highest)));
  return over.finish(restored(where(ignored, 0, loss), logits), false);
}

} // namespace weft

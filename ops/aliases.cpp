#include "ops/aliases.h"

#include <weft/creation.h>
#include <weft/elementwise.h>

#include <numeric>

namespace weft::ops {
namespace {

using namespace dialect;

/// Past this, composing maps makes larger expressions than it saves ops.
constexpr std::size_t maxComposedWeight = 64;

/// Reading through `inner` and then `outer` as one step, with the inner one's boundary rule.
Step compose(const Step& inner, const Step& outer) {
  Shape shifted;
  for (std::size_t k = 0; k < outer.indices.size(); ++k)
    shifted.push_back(IndexMap::operand(static_cast<int>(k + inner.indices.size())));
  Size::Substitution renumber = IndexMap::at({}, shifted);
  Shape position = substitute(outer.map.coordinates, renumber);
  Step step{outer.shape, inner.map, inner.indices};
  llvm::append_range(step.indices, outer.indices);
  step.map.coordinates = substitute(inner.map.coordinates, IndexMap::at(position));
  step.map.provided = substitute(inner.map.provided, IndexMap::at(position));
  if (outer.map.boundary != Boundary::Unchecked)
    for (auto [c, n] : llvm::zip(position, inner.shape))
      llvm::append_values(step.map.provided, c, n - 1 - c);
  return step;
}

mlir::Value readSteps(Trace& trace, mlir::Value value, std::span<const Step> steps) {
  for (const Step& step : steps) {
    TensorType type = trace.type(dtypeOf(value), step.shape);
    auto map = IndexMapAttr::get(trace.context(), step.map);
    if (step.indices.empty())
      value = ViewOp::create(trace.builder(), trace.location(), type, value, map);
    else
      value = GatherOp::create(trace.builder(), trace.location(), type, value, step.indices, map);
  }
  return value;
}

/// Returns `base` with `value` written through the steps.
mlir::Value writeSteps(Trace& trace, mlir::Value base, std::span<const Step> steps, mlir::Value value) {
  if (steps.empty())
    return value;
  Step whole = steps[0];
  std::size_t used = 1;
  // One update can drop what falls outside any of the steps, but can raise an error for the first one only.
  for (; used < steps.size() && steps[used].map.boundary != Boundary::Checked; ++used)
    whole = compose(whole, steps[used]);
  if (used < steps.size())
    value = writeSteps(trace, readSteps(trace, base, steps.first(used)), steps.subspan(used), value);
  if (whole.map.boundary != Boundary::Checked && whole.map.boundary != Boundary::Unchecked)
    whole.map.boundary = Boundary::Constant;
  return UpdateOp::create(trace.builder(), trace.location(), base.getType(), base, value, whole.indices,
                          IndexMapAttr::get(trace.context(), whole.map));
}

} // namespace

mlir::Value convert(Trace& trace, mlir::Value scalar, DType dtype) {
  return dtypeOf(scalar) == dtype ? scalar
                                  : createScalarOp(trace.builder(), trace.location(), ScalarOp::Cast, scalar, dtype);
}

mlir::Value scalarValue(Trace& trace, const Tensor& scalar, DType dtype) {
  trace.checkOwner(scalar);
  const auto& source = scalar.state().source;
  if (const auto* literal = std::get_if<Scalar>(&source))
    return createConstant(trace.builder(), trace.location(), literal->cast(dtype));
  if (const auto* size = std::get_if<Size>(&source))
    return convert(trace,
                   SizeOp::create(trace.builder(), trace.location(), trace.builder().getI64Type(),
                                  SizeAttr::get(trace.context(), *size)),
                   dtype);
  return convert(trace, std::get<mlir::Value>(source), dtype);
}

mlir::Value read(Trace& trace, const Tensor& tensor) {
  trace.checkOwner(tensor);
  if (const Cell* cell = tensor.state().cell())
    return readSteps(trace, cell->value, tensor.state().steps);
  if (mlir::Value total = trace.totalOf(tensor.asSize().value_or(0)))
    return total;
  mlir::Value scalar = scalarValue(trace, tensor, computeType(tensor.dtype()));
  MapOp map = createMap(trace.builder(), trace.location(), {}, mlir::TypeRange(trace.type(tensor.dtype(), {})));
  auto inside = mlir::OpBuilder::atBlockEnd(&map.body());
  YieldOp::create(inside, trace.location(), scalar);
  return map.getResult(0);
}

void write(Trace& trace, const Tensor& target, mlir::Value value) {
  trace.checkOwner(target);
  Cell* cell = target.state().cell();
  if (!cell || !cell->writable)
    trace.refuse("cannot write to {}",
                 cell ? "a real part, an imaginary part or a window with a run-time value" : "a scalar");
  cell->value = writeSteps(trace, cell->value, target.state().steps, value);
}

Tensor alias(Trace& trace, const Tensor& source, Step step) {
  trace.checkOwner(source);
  checkShape(trace, step.shape);
  if (step.shape == source.shape() && step.map.coordinates == IndexMap::axes(step.shape.size()) &&
      source.state().cell())
    return source;
  auto state = std::make_shared<Tensor::State>((source.state().cell() ? source : detach(trace, source)).state());
  step.map.fill = step.map.fill.cast(source.dtype());
  if (!state->steps.empty() && step.map.boundary == Boundary::Unchecked) {
    Step both = compose(state->steps.back(), step);
    if (llvm::all_of(both.map.coordinates, [](const Size& size) { return size.weight() <= maxComposedWeight; })) {
      state->steps.pop_back();
      step = std::move(both);
    }
  }
  state->steps.push_back(std::move(step));
  return Tensor(state);
}

Tensor alias(Trace& trace, const Tensor& source, Shape shape, Shape coordinates) {
  return alias(trace, source, {std::move(shape), IndexMap{std::move(coordinates), Boundary::Unchecked}});
}

Tensor aliasWithFill(Trace& trace, const Tensor& source, Step step, const Tensor& fill) {
  const auto* literal = std::get_if<Scalar>(&fill.state().source);
  step.map.fill = literal ? *literal : 0;
  if (literal || step.map.boundary != Boundary::Constant)
    return alias(trace, source, step);
  // An index map holds only a literal, so a run-time value goes in wherever the same view of ones reads zero.
  Tensor result =
      where(alias(trace, full(source.shape(), true), step), alias(trace, source, step), astype(fill, source.dtype()));
  result.state().cell()->writable = false;
  return result;
}

int normaliseAxis(const Trace& trace, int axis, int rank) {
  if (axis < -rank || axis >= rank)
    trace.refuse("axis {} is out of range for {} axes", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

void requireIntegers(const Trace& trace, const Tensor& indices) {
  if (!isInteger(indices.dtype()))
    trace.refuse("an index must be an integer, not {}", trace.describe(indices));
}

Tensor alongAxis(Trace& trace, const Tensor& line, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = line.shape()[0];
  return alias(trace, line, shape, {IndexMap::axis(axis)});
}

std::vector<int> allAxes(int rank) {
  std::vector<int> axes(rank);
  std::ranges::iota(axes, 0);
  return axes;
}

std::vector<int> distinctAxes(const Trace& trace, std::vector<int> axes, int rank) {
  llvm::transform(axes, axes.begin(), [&](int axis) { return normaliseAxis(trace, axis, rank); });
  if (std::set(axes.begin(), axes.end()).size() != axes.size())
    trace.refuse("the axes ({}) repeat", fmt::join(axes, ", "));
  return axes;
}

void checkShape(Trace& trace, const Shape& shape) {
  if (shape.size() > maxRank)
    trace.refuse("the result would have {} axes; the limit is {}", shape.size(), maxRank);
  for (const Size& size : shape)
    if (!trace.decide(atLeast(size, 0)))
      trace.refuse("the shape {} has a negative size", trace.describe(shape));
}

Shape broadcastShape(Trace& trace, std::span<const Tensor> tensors) {
  Shape reversed;
  std::vector<const Tensor*> givers;
  for (const Tensor& tensor : tensors) {
    Shape shape = tensor.shape();
    for (auto [k, size] : llvm::enumerate(llvm::reverse(shape))) {
      if (k == reversed.size()) {
        reversed.emplace_back(1);
        givers.push_back(&tensor);
      }
      // Only the question that settles the matter is asked, since each answer narrows the calls that the program takes.
      auto isOne = [&](const Size& s) { return trace.example(s) == 1 && trace.decide(same(s, 1)); };
      if (trace.resolve(size) == 1 ||
          (trace.resolve(reversed[k]) != 1 && trace.example(size) != trace.example(reversed[k]) && isOne(size)))
        continue;
      if (trace.resolve(reversed[k]) == 1 || (trace.example(size) != 1 && isOne(reversed[k])))
        std::tie(reversed[k], givers[k]) = std::pair(size, &tensor);
      else if (!trace.decide(same(size, reversed[k])))
        trace.refuse("cannot broadcast {} with {}", trace.describe(*givers[k]), trace.describe(tensor));
    }
  }
  return {reversed.rbegin(), reversed.rend()};
}

} // namespace weft::ops

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/views.h>

#include "ops/aliases.h"

namespace weft {
namespace {

using namespace ops;

/// The elements `[first, first + count)` along an axis.
Tensor narrow(Trace& trace, const Tensor& x, int axis, const Size& first, const Size& count, Boundary boundary) {
  Shape shape = x.shape(), coordinates = IndexMap::axes(shape.size());
  shape[axis] = count;
  coordinates[axis] = coordinates[axis] + first;
  return alias(trace, x, {shape, IndexMap{coordinates, boundary}});
}

/// Whether writes through a handle land on evenly spaced elements of its storage, as they must for NumPy to give a
/// view.
bool isStrided(Trace& trace, const Tensor& x) {
  const std::vector<Step>& steps = x.state().steps;
  if (steps.size() != 1)
    return steps.empty();
  Facts facts = trace.facts().over(x.shape());
  Size offset = trace.resolve(linearise(steps[0].map.coordinates, dialect::shapeOf(x.state().cell()->value)));
  return isLinear(cancelRemainders(facts.simplify(offset)), facts);
}

/// Matches runs of axes whose sizes agree, so that axes which a reshape leaves alone cost no division.
Shape reshapeCoordinates(const Shape& from, const Shape& to) {
  Shape position = IndexMap::axes(to.size()), coordinates;
  std::size_t i = 0, j = 0;
  while (i < from.size()) {
    std::size_t endFrom = from.size(), endTo = to.size();
    for (std::size_t a = from.size() - 1; a > i; --a)
      for (std::size_t b = to.size() + 1; b-- > j;)
        if (product(std::span(from).subspan(i, a - i)) == product(std::span(to).subspan(j, b - j)))
          std::tie(endFrom, endTo) = std::pair(a, b);
    auto part = [](const Shape& shape, std::size_t first, std::size_t end) {
      return Shape(shape.data() + first, shape.data() + end);
    };
    llvm::append_range(coordinates,
                       delinearise(linearise(part(position, j, endTo), part(to, j, endTo)), part(from, i, endFrom)));
    std::tie(i, j) = std::pair(endFrom, endTo);
  }
  return coordinates;
}

} // namespace

Tensor view(const Operand& x, const Shape& shape, const Shape& coordinates, Boundary boundary, const Tensor& value) {
  Scope trace("view", x);
  if (std::ssize(coordinates) != x.rank())
    trace->refuse("needs {} coordinates for {}, not {}", x.rank(), trace->describe(x), coordinates.size());
  return aliasWithFill(*trace, x, {shape, IndexMap{coordinates, boundary}}, value);
}

Tensor window(const Operand& x, const Window& options) {
  Scope trace("window", x);
  int rank = x.rank();
  if (std::ssize(options.offsets) != rank || std::ssize(options.sizes) != rank ||
      (!options.strides.empty() && std::ssize(options.strides) != rank))
    trace->refuse("{} needs {} offsets, sizes and strides, not {}, {} and {}", trace->describe(x), rank,
                  options.offsets.size(), options.sizes.size(),
                  options.strides.empty() ? rank : options.strides.size());
  Step step{options.sizes, IndexMap{{}, options.boundary}};
  for (auto [k, offset] : llvm::enumerate(options.offsets)) {
    std::optional<Size> start = offset.asSize();
    if (!start && (!isInteger(offset.dtype()) || offset.rank() != 0))
      trace->refuse("an offset is an integer or an integer tensor of rank 0, not {}", trace->describe(offset));
    if (!start) {
      start = IndexMap::operand(static_cast<int>(step.indices.size()));
      step.indices.push_back(read(*trace, offset));
    }
    step.map.coordinates.push_back(*start + IndexMap::axis(static_cast<int>(k)) *
                                                (options.strides.empty() ? 1 : options.strides[k]));
  }
  Tensor result = aliasWithFill(*trace, x, step, options.value);
  return options.permutation.empty() ? result : permute_dims(result, options.permutation);
}

Tensor broadcast_to(const Operand& x, const Shape& shape) {
  Scope trace("broadcast_to", x);
  Shape from = x.shape(), coordinates;
  auto refuse = [&] { trace->refuse("cannot broadcast {} to {}", trace->describe(x), trace->describe(shape)); };
  if (from.size() > shape.size())
    refuse();
  for (std::size_t k = shape.size() - from.size(); const Size& size : from) {
    bool stretches = trace->resolve(size) == 1 || (trace->example(size) == 1 && trace->example(shape[k]) != 1);
    if (!trace->decide(same(size, stretches ? 1 : shape[k])))
      refuse();
    coordinates.push_back(stretches && trace->resolve(shape[k]) != 1 ? 0 : IndexMap::axis(static_cast<int>(k)));
    ++k;
  }
  return alias(*trace, x, shape, coordinates);
}

std::vector<Tensor> broadcast_arrays(const std::vector<Tensor>& tensors) {
  Scope trace("broadcast_arrays");
  Shape shape = broadcastShape(*trace, tensors);
  std::vector<Tensor> results;
  for (const Tensor& tensor : tensors)
    results.push_back(broadcast_to(tensor, shape));
  return results;
}

Tensor reshape(const Operand& x, const Shape& shape) {
  Scope trace("reshape", x);
  Shape to = shape;
  Size count = product(x.shape());
  auto unknown = llvm::find_if(
      to, [&](const Size& size) { return !trace->decide(atLeast(size, 0)) && trace->decide(same(size, -1)); });
  // An axis that is kept under another name for its size would otherwise cost divisions.
  auto keeps = [&](const Size& before, const Size& after) {
    return &after != std::to_address(unknown) && after != 1 && trace->decide(same(before, after), false);
  };
  if (Shape from = x.shape(); unknown != to.end() && from.size() > 1) {
    auto firstChanged = std::ranges::mismatch(from, to, keeps).in1;
    std::ignore = std::mismatch(from.rbegin(), std::make_reverse_iterator(firstChanged), to.rbegin(), to.rend(), keeps);
    count = trace->resolve(count);
  }
  if (unknown != to.end()) {
    *unknown = 1;
    Size rest = trace->resolve(product(to));
    auto [quotient, remainder] = count.divide(rest);
    *unknown = rest != 0 && remainder == 0 && trace->decide(atLeast(rest, 1)) ? quotient : floorDiv(count, rest);
  }
  if (llvm::any_of(to, [&](const Size& size) { return !trace->decide(atLeast(size, 0)); }) ||
      !trace->decide(same(product(to), count)))
    trace->refuse("cannot give {} the shape {}", trace->describe(x), trace->describe(shape));
  llvm::transform(to, to.begin(), [&](const Size& size) { return trace->resolve(size); });
  Tensor result = alias(*trace, x, to, reshapeCoordinates(x.shape(), to));
  return isStrided(*trace, result) ? result : detach(*trace, result);
}

Tensor permute_dims(const Operand& x, const std::vector<int>& axes) {
  Scope trace("permute_dims", x);
  if (std::ssize(axes) != x.rank())
    trace->refuse("{} needs {} axes, not {}", trace->describe(x), x.rank(), axes.size());
  Shape from = x.shape(), shape, coordinates(axes.size());
  for (int axis : distinctAxes(*trace, axes, x.rank())) {
    coordinates[axis] = IndexMap::axis(static_cast<int>(shape.size()));
    shape.push_back(from[axis]);
  }
  return alias(*trace, x, shape, coordinates);
}

Tensor swapaxes(const Operand& x, int first, int second) {
  Scope trace("swapaxes", x);
  std::vector<int> axes = allAxes(x.rank());
  std::swap(axes[normaliseAxis(*trace, first, x.rank())], axes[normaliseAxis(*trace, second, x.rank())]);
  return permute_dims(x, axes);
}

Tensor moveaxis(const Operand& x, int source, int destination) {
  Scope trace("moveaxis", x);
  std::vector<int> axes = allAxes(x.rank());
  source = normaliseAxis(*trace, source, x.rank());
  axes.erase(axes.begin() + source);
  axes.insert(axes.begin() + normaliseAxis(*trace, destination, x.rank()), source);
  return permute_dims(x, axes);
}

Tensor expand_dims(const Operand& x, int axis) {
  Scope trace("expand_dims", x);
  axis = normaliseAxis(*trace, axis, x.rank() + 1);
  Shape shape = x.shape(), coordinates = IndexMap::axes(shape.size() + 1);
  shape.insert(shape.begin() + axis, 1);
  coordinates.erase(coordinates.begin() + axis);
  return alias(*trace, x, shape, coordinates);
}

Tensor squeeze(const Operand& x, const std::optional<std::vector<int>>& axes) {
  Scope trace("squeeze", x);
  std::vector<int> chosen = distinctAxes(*trace, axes.value_or(allAxes(x.rank())), x.rank());
  Shape from = x.shape(), shape, coordinates;
  for (auto [axis, size] : llvm::enumerate(from)) {
    bool asked = llvm::is_contained(chosen, static_cast<int>(axis)),
         goes = asked && trace->decide(same(size, 1), axes.has_value());
    if (axes && asked && !goes)
      trace->refuse("axis {} of {} has more than one element", axis, trace->describe(x));
    coordinates.push_back(goes ? 0 : IndexMap::axis(static_cast<int>(shape.size())));
    if (!goes)
      shape.push_back(size);
  }
  return alias(*trace, x, shape, coordinates);
}

Tensor flip(const Operand& x, const std::optional<std::vector<int>>& axes) {
  Scope trace("flip", x);
  Shape shape = x.shape(), coordinates = IndexMap::axes(shape.size());
  for (int axis : distinctAxes(*trace, axes.value_or(allAxes(x.rank())), x.rank()))
    coordinates[axis] = shape[axis] - 1 - coordinates[axis];
  return alias(*trace, x, shape, coordinates);
}

Tensor diagonal(const Operand& x, const Size& offset) {
  Scope trace("diagonal", x);
  int row = normaliseAxis(*trace, -2, x.rank());
  Shape shape = x.shape(), coordinates = IndexMap::axes(shape.size());
  Size down = trace->decide(atLeast(offset, 0)) ? 0 : -offset, right = offset + down;
  coordinates[row + 1] = coordinates[row] + right;
  coordinates[row] = coordinates[row] + down;
  shape[row] = trace->facts().simplify(max(min(shape[row] - down, shape[row + 1] - right), 0));
  shape.pop_back();
  return alias(*trace, x, shape, coordinates);
}

std::vector<Tensor> split(const Operand& x, int parts, int axis) {
  Scope trace("split", x);
  axis = normaliseAxis(*trace, axis, x.rank());
  if (parts < 1 || !trace->decide(same(mod(x.shape()[axis], parts), 0)))
    trace->refuse("axis {} of {} does not divide into {} equal parts", axis, trace->describe(x), parts);
  Size count = floorDiv(x.shape()[axis], parts);
  std::vector<Tensor> results;
  results.reserve(parts);
  for (int part = 0; part < parts; ++part)
    results.push_back(narrow(*trace, x, axis, count * part, count, Boundary::Unchecked));
  return results;
}

Tensor roll(const Operand& x, const Tensor& shift, std::optional<int> axis) {
  Scope trace("roll", x);
  if (!axis)
    return reshape(roll(reshape(x, {-1}), shift, 0), x.shape());
  Window options{std::vector<Tensor>(x.rank(), 0), x.shape(), Boundary::Repeat};
  options.offsets[normaliseAxis(*trace, *axis, x.rank())] =
      shift.asSize() ? Tensor(-*shift.asSize())
                     : -astype(shift, isInteger(shift.dtype()) ? DType::I64 : result_type({shift, 0}));
  return detach(*trace, window(x, options));
}

Tensor pad(const Operand& x, const std::vector<std::pair<Size, Size>>& widths, Boundary boundary, const Tensor& value) {
  Scope trace("pad", x);
  if (std::ssize(widths) != x.rank())
    trace->refuse("{} needs {} pairs of widths, not {}", trace->describe(x), x.rank(), widths.size());
  Window options{{}, x.shape(), boundary, value};
  for (auto [size, width] : llvm::zip(options.sizes, widths)) {
    options.offsets.emplace_back(-width.first);
    size = size + width.first + width.second;
  }
  return detach(*trace, window(x, options));
}

Tensor tile(const Operand& x, const Shape& repetitions) {
  Scope trace("tile", x);
  Shape from = x.shape(), shape = repetitions, coordinates;
  if (from.size() > shape.size())
    shape.insert(shape.begin(), from.size() - shape.size(), 1);
  for (std::size_t k = shape.size() - from.size(); const Size& size : from) {
    Size position = IndexMap::axis(static_cast<int>(k));
    coordinates.push_back(shape[k] == 1 ? position : mod(position, size));
    shape[k] = shape[k] * size;
    ++k;
  }
  return detach(*trace, alias(*trace, x, shape, coordinates));
}

Tensor repeat(const Operand& x, const Size& repeats, std::optional<int> axis) {
  Scope trace("repeat", x);
  if (!axis)
    return repeat(reshape(x, {-1}), repeats, 0);
  int k = normaliseAxis(*trace, *axis, x.rank());
  Shape shape = x.shape(), coordinates = IndexMap::axes(shape.size());
  shape[k] = shape[k] * repeats;
  coordinates[k] = floorDiv(coordinates[k], repeats);
  return detach(*trace, alias(*trace, x, shape, coordinates));
}

Tensor concat(const std::vector<Tensor>& tensors, int axis) {
  // A few parts become one expression, which fuses with its consumers. That costs every element a test for each
  // part, so many parts are written into place one after another instead.
  constexpr std::size_t maxFusedParts = 8;
  Scope trace("concat");
  if (tensors.empty())
    trace->refuse("needs at least one tensor");
  axis = normaliseAxis(*trace, axis, tensors[0].rank());
  Shape shape = tensors[0].shape(), starts;
  shape[axis] = 0;
  for (const Tensor& tensor : tensors) {
    Shape own = tensor.shape();
    auto agrees = [&](std::size_t k) { return std::cmp_equal(k, axis) || trace->decide(same(own[k], shape[k])); };
    if (own.size() != shape.size() || !llvm::all_of(llvm::seq(own.size()), agrees))
      trace->refuse("{} and {} differ outside axis {}", trace->describe(tensors[0]), trace->describe(tensor), axis);
    starts.push_back(std::exchange(shape[axis], shape[axis] + own[axis]));
  }
  DType dtype = result_type(tensors);
  Tensor result = zeros(shape, dtype);
  for (const auto& [k, tensor, start] : llvm::enumerate(tensors, starts)) {
    Tensor part = converted(tensor, dtype);
    if (tensors.size() > maxFusedParts) {
      write(*trace, narrow(*trace, result, axis, start, part.shape()[axis], Boundary::Unchecked), read(*trace, part));
      continue;
    }
    Tensor placed = narrow(*trace, part, axis, -start, shape[axis], Boundary::Constant);
    result = k == 0 ? detach(*trace, placed)
                    : where(narrow(*trace, full(part.shape(), true), axis, -start, shape[axis], Boundary::Constant),
                            placed, result);
  }
  return result;
}

Tensor stack(const std::vector<Tensor>& tensors, int axis) {
  Scope trace("stack");
  std::vector<Tensor> parts;
  parts.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    parts.push_back(expand_dims(tensor, axis));
  return concat(parts, axis);
}

} // namespace weft

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/selection.h>
#include <weft/views.h>

#include "ops/folds.h"
#include "ops/scatters.h"

namespace weft {
namespace {

using namespace ops;

/// Whether these are an expand's segments, cast only to dtypes that hold them all.
bool areSegments(Trace& trace, const Tensor& indices) {
  const Cell* cell = indices.state().cell();
  if (!cell ||
      !llvm::all_of(indices.state().steps, [](const Step& step) { return step.map.boundary == Boundary::Unchecked; }))
    return false;
  mlir::Value value = cell->value;
  int narrowest = 8;
  for (; dialect::castSource(value) && isInteger(dialect::dtypeOf(value)); value = dialect::castSource(value))
    narrowest = std::min(narrowest, bytesOf(dialect::dtypeOf(value)));
  auto expand = value.getDefiningOp<dialect::ExpandOp>();
  return expand && value == expand.getSegment() &&
         narrowest >= bytesOf(counterFor(trace, dialect::shapeOf(expand.getOffsets())[0]));
}

/// Segments are never negative. Left as they are, they let a kernel along those segments see its own in them.
Tensor wrapNegative(Trace& trace, const Tensor& indices, const Size& size) {
  requireIntegers(trace, indices);
  if (isUnsigned(indices.dtype()) || areSegments(trace, indices))
    return indices;
  Tensor wide = astype(indices, DType::I64);
  return where(wide < 0, wide + size, wide);
}

/// Spreads index tensors, whose axes become those from `first` on, over the whole result.
mlir::Value spread(Trace& trace, const Tensor& indices, const Shape& shape, std::size_t first) {
  Shape axes = IndexMap::axes(first + indices.rank());
  return read(trace, indices.rank() ? alias(trace, indices, shape, {axes.data() + first, axes.data() + axes.size()})
                                    : indices);
}

/// The example decides, unless only the device can.
Size larger(Trace& trace, const Size& a, const Size& b) {
  if (trace.usesCount(a - b))
    return trace.facts().simplify(max(a, b));
  return trace.decide(atLeast(a, b)) ? a : b;
}

const Tensor* maskIn(const Index& entry) {
  const auto* tensor = std::get_if<Tensor>(&entry);
  return tensor && tensor->dtype() == DType::Bool && tensor->rank() > 0 ? tensor : nullptr;
}

/// Returns the first position and the count, as Python's `slice.indices` would.
std::pair<Size, Size> resolveSlice(Trace& trace, const Slice& slice, const Size& size) {
  if (slice.step == 0)
    trace.refuse("a slice's step cannot be zero");
  bool forward = slice.step > 0;
  Size low = forward ? 0 : -1, high = size + low;
  auto clamp = [&](const std::optional<Size>& given, const Size& otherwise) {
    if (!given)
      return otherwise;
    return trace.decide(atLeast(*given, 0)) ? -larger(trace, -*given, -high) : larger(trace, *given + size, low);
  };
  Size start = clamp(slice.start, forward ? low : high), stop = clamp(slice.stop, forward ? high : low);
  Size distance = forward ? stop - start : start - stop;
  return {start, ceilDiv(larger(trace, distance, 0), std::abs(slice.step))};
}

std::vector<Index> expandEllipsis(const Trace& trace, const Tensor& x, std::vector<Index> indices) {
  auto isEllipsis = [](const Index& entry) { return std::holds_alternative<Ellipsis>(entry); };
  int used = 0;
  for (const Index& entry : indices)
    used += maskIn(entry) ? maskIn(entry)->rank() : entry.index() <= 1 ? 1 : 0;
  if (used > x.rank() || llvm::count_if(indices, isEllipsis) > 1)
    trace.refuse("too many indices for {}", trace.describe(x));
  // The ellipsis stays, because even an empty one separates the index tensors on either side of it.
  indices.insert(llvm::find_if(indices, isEllipsis), x.rank() - used, Slice());
  return indices;
}

std::vector<Index> expandMasks(Trace& trace, const Tensor& x, const std::vector<Index>& indices) {
  std::vector<Index> entries;
  Shape shape = x.shape();
  for (auto size = shape.begin(); const Index& entry : indices) {
    const Tensor* mask = maskIn(entry);
    if (!mask) {
      size += entries.emplace_back(entry).index() <= 1 ? 1 : 0;
      continue;
    }
    if (!llvm::all_of(mask->shape(), [&](const Size& own) { return trace.decide(same(own, *size++)); }))
      trace.refuse("the mask {} does not fit its axes of {}", trace.describe(*mask), trace.describe(x));
    llvm::append_range(entries, nonzero(*mask));
  }
  return entries;
}

/// Reads NumPy's brackets into one step.
class Subscript {
public:
  Subscript(Trace& trace, const Tensor& x, const std::vector<Index>& indices)
      : trace_(trace), x_(x), sizes_(x.shape()), entries_(expandMasks(trace, x, expandEllipsis(trace, x, indices))) {
    resolve();
  }

  bool isView() const {
    return llvm::none_of(entries_,
                         [](const Index& entry) { return entry.index() == 0 && std::get<Tensor>(entry).rank() > 0; });
  }

  Tensor read() {
    for (const Tensor& tensor : tensors_)
      step_.indices.push_back(spread(trace_, tensor, step_.shape, first_));
    Tensor result = alias(trace_, x_, step_);
    return isView() ? result : detach(trace_, result);
  }

  /// The whole tensor with a value stored.
  Tensor written(const Tensor& value) {
    return scatterAt(trace_, x_, value, step_.shape, static_cast<int>(first_), broadcast_arrays(tensors_), step_.map);
  }

private:
  void resolve() {
    std::vector<Tensor> tensors;
    for (const Index& entry : entries_)
      if (const auto* tensor = std::get_if<Tensor>(&entry))
        tensors.push_back(*tensor);
    Shape common = broadcastShape(trace_, tensors);
    // The index tensors' axes stand where the tensors did if those are adjacent, and otherwise come first.
    auto isTensor = [](const Index& entry) { return entry.index() == 0; };
    auto first = llvm::find_if(entries_, isTensor);
    bool adjacent = std::all_of(first, first + std::ssize(tensors), isTensor);
    for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
      if (entry == (adjacent ? first : entries_.begin())) {
        first_ = step_.shape.size();
        llvm::append_range(step_.shape, common);
      }
      add(*entry);
    }
    checkShape(trace_, step_.shape);
    for (Tensor& tensor : tensors_)
      tensor = tensor.rank() ? broadcast_to(tensor, common) : tensor;
    step_.map.boundary = tensors_.empty() ? Boundary::Unchecked : Boundary::Checked;
  }

  void add(const Index& entry) {
    Shape& coordinates = step_.map.coordinates;
    if (std::holds_alternative<NewAxis>(entry)) {
      step_.shape.emplace_back(1);
    } else if (const auto* slice = std::get_if<Slice>(&entry)) {
      auto [start, count] = resolveSlice(trace_, *slice, sizes_[coordinates.size()]);
      coordinates.push_back(start + IndexMap::axis(static_cast<int>(step_.shape.size())) * slice->step);
      step_.shape.push_back(count);
    } else if (const auto* tensor = std::get_if<Tensor>(&entry)) {
      const Size& size = sizes_[coordinates.size()];
      std::optional<Size> known = tensor->asSize();
      if (known && (trace_.usesCount(*known) || trace_.usesCount(size)))
        known.reset();
      if (!known)
        tensors_.push_back(wrapNegative(trace_, *tensor, size));
      coordinates.push_back(known ? position(*known, size) : IndexMap::operand(static_cast<int>(tensors_.size()) - 1));
    }
  }

  Size position(const Size& index, const Size& size) {
    if (!trace_.decide(atLeast(index, -size)) || !trace_.decide(below(index, size)))
      trace_.refuse("index {} is out of range for axis {} of {}", describe(index), step_.map.coordinates.size(),
                    trace_.describe(x_));
    if (trace_.facts().nonNegative(index))
      return index;
    return index.isConstant() ? index + size : mod(index, size);
  }

  Trace& trace_;
  const Tensor& x_;
  Shape sizes_;
  std::vector<Index> entries_;
  Step step_;
  std::vector<Tensor> tensors_;
  /// Where the index tensors' axes stand in the result.
  std::size_t first_ = 0;
};

} // namespace

Tensor index(const Operand& x, const std::vector<Index>& indices) {
  Scope trace("index", x);
  if (const Tensor* mask = indices.size() == 1 ? maskIn(indices[0]) : nullptr)
    return select(x, *mask);
  return Subscript(*trace, x, indices).read();
}

void assign(const Operand& target, const Tensor& value) {
  Scope trace("assign", target);
  // Python ends `x[a:b] += y` by storing the view back into itself.
  if (value.state().cell() && value.state().cell() == target.state().cell() &&
      value.state().steps == target.state().steps)
    return;
  write(*trace, target, read(*trace, fitted(*trace, value, target.dtype(), target.shape())));
}

void assign(const Operand& target, const std::vector<Index>& indices, const Tensor& value) {
  Scope trace("assign", target);
  const auto* mask = indices.size() == 1 ? std::get_if<Tensor>(indices.data()) : nullptr;
  if (mask && mask->dtype() == DType::Bool && value.rank() == 0 && mask->rank() <= target.rank()) {
    Shape shape = target.shape();
    Tensor wide = alias(*trace, broadcast_to(*mask, {shape.begin(), shape.begin() + mask->rank()}), shape,
                        IndexMap::axes(mask->rank()));
    return assign(target, where(wide, fitted(*trace, value, target.dtype(), {}), target));
  }
  Subscript subscript(*trace, target, indices);
  if (subscript.isView())
    assign(Operand(subscript.read()), value);
  else
    write(*trace, target, read(*trace, subscript.written(value)));
}

Tensor update(const Operand& x, const std::vector<Index>& indices, const Tensor& value) {
  Scope trace("update", x);
  Tensor result = detach(*trace, x);
  assign(result, indices, value);
  return result;
}

Tensor gather(const Operand& x, const Tensor& indices, int axis, const GatherOptions& options) {
  Scope trace("gather", x);
  requireIntegers(*trace, indices);
  axis = normaliseAxis(*trace, axis, x.rank());
  Shape from = x.shape();
  if (options.mask) {
    Tensor safe = where(*options.mask, indices, 0), keep = broadcast_to(*options.mask, safe.shape());
    Tensor result = gather(x, safe, axis, {options.boundary, options.fill});
    return where(trace->wrap(spread(*trace, keep, result.shape(), axis)), result, astype(options.fill, x.dtype()));
  }
  Step step{indices.shape(), IndexMap{{}, options.boundary}};
  step.shape.insert(step.shape.begin(), from.begin(), from.begin() + axis);
  step.shape.insert(step.shape.end(), from.begin() + axis + 1, from.end());
  checkShape(*trace, step.shape);
  for (int k = 0; k < x.rank(); ++k)
    step.map.coordinates.push_back(k == axis ? IndexMap::operand(0)
                                             : IndexMap::axis(k < axis ? k : k + indices.rank() - 1));
  step.indices = {spread(*trace, indices, step.shape, axis)};
  return detach(*trace, aliasWithFill(*trace, x, step, options.fill));
}

Tensor take(const Operand& x, const Tensor& indices, std::optional<int> axis) {
  Scope trace("take", x);
  if (!axis)
    return take(reshape(x, {-1}), indices, 0);
  return gather(x, wrapNegative(*trace, indices, x.shape()[normaliseAxis(*trace, *axis, x.rank())]), *axis);
}

Tensor take_along_axis(const Operand& x, const Tensor& indices, int axis) {
  Scope trace("take_along_axis", x);
  if (indices.rank() != x.rank())
    trace->refuse("{} and the indices {} need the same number of axes", trace->describe(x), trace->describe(indices));
  axis = normaliseAxis(*trace, axis, x.rank());
  Shape from = x.shape(), others = from;
  others[axis] = 1;
  Shape shape = broadcastShape(*trace, std::array{indices, full(others, false)}), wide = shape;
  wide[axis] = from[axis];
  Step step{shape,
            IndexMap{IndexMap::axes(shape.size())},
            {read(*trace, broadcast_to(wrapNegative(*trace, indices, from[axis]), shape))}};
  step.map.coordinates[axis] = IndexMap::operand(0);
  return detach(*trace, alias(*trace, broadcast_to(x, wide), step));
}

} // namespace weft

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/sorting.h>
#include <weft/views.h>

#include "ops/folds.h"

namespace weft {

using namespace ops;

std::vector<Tensor> sort_by_key(const Operand& keys, const std::vector<Tensor>& values, int axis, bool descending,
                                const std::optional<Size>& below) {
  Scope trace("sort_by_key", keys);
  if (isComplex(keys.dtype()))
    trace->refuse("{} has no order", trace->describe(keys));
  if (values.size() >= dialect::maxStateMembers)
    trace->refuse("moves at most {} tensors with the keys; gather more by argsort", dialect::maxStateMembers - 1);
  dialect::Fold fold{.axes = {normaliseAxis(*trace, axis, keys.rank())}, .reverse = descending};
  llvm::SmallVector<mlir::Value> operands{read(*trace, keys)};
  for (const Tensor& value : values)
    operands.push_back(read(*trace, broadcast_to(value, keys.shape())));
  auto op = dialect::SortOp::create(trace->builder(), trace->location(), mlir::ValueRange(operands).getTypes(),
                                    operands, dialect::FoldAttr::get(trace->context(), fold),
                                    below ? dialect::SizeAttr::get(trace->context(), *below) : dialect::SizeAttr());
  std::vector<Tensor> results;
  for (mlir::Value result : op.getResults())
    results.push_back(trace->wrap(result));
  return results;
}

Tensor sort(const Operand& x, int axis, bool descending) {
  Scope trace("sort", x);
  return sort_by_key(x, {}, axis, descending)[0];
}

Tensor argsort(const Operand& x, int axis, bool descending) {
  Scope trace("argsort", x);
  Tensor positions = iota(x.shape(), axis, counterFor(*trace, x.shape()[normaliseAxis(*trace, axis, x.rank())]));
  return astype(sort_by_key(x, {positions}, axis, descending)[1], DType::I64);
}

Tensor search(const Operand& sorted, const Tensor& keys, bool right, const std::optional<Tensor>& low,
              const std::optional<Tensor>& high) {
  Scope trace("search", sorted);
  std::vector<Tensor> given{keys};
  Shape shape = sorted.shape();
  if (shape.empty())
    trace->refuse("needs an axis to search along, not {}", trace->describe(sorted));
  if (low || high)
    for (const Tensor& end : {low.value_or(0), high.value_or(shape.back())}) {
      requireIntegers(*trace, end);
      given.push_back(astype(end, DType::I64));
    }
  DType dtype = result_type({sorted, keys});
  // An integer key that the sorted dtype cannot hold must not wrap into it.
  if (keys.isScalar() && isInteger(dtype) && dtype != DType::U64)
    dtype = result_type({sorted, full({}, keys)});
  if (dtype == DType::U64 && keys.asSize() && !trace->decide(atLeast(*keys.asSize(), 0)))
    trace->refuse("the scalar {} is out of range for {}", describe(*keys.asSize()), dtype);
  if (isComplex(dtype))
    trace->refuse("{} has no order", dtype);
  given[0] = astype(keys, dtype);
  given = broadcast_arrays(given);
  Shape wanted = given[0].shape();
  for (std::size_t k = 0; k + 1 < shape.size(); ++k)
    if (k >= wanted.size() || !trace->decide(same(shape[k], wanted[k])))
      trace->refuse("the keys {} must start with the leading axes of {}", trace->describe(wanted),
                    trace->describe(sorted));
  // Sizes that are equal may be spelled apart, and the op needs one spelling.
  std::ranges::copy(llvm::drop_end(shape), wanted.begin());
  auto operands = llvm::map_to_vector(given, [&](const Tensor& x) { return read(*trace, broadcast_to(x, wanted)); });
  mlir::Value source = read(*trace, converted(sorted, dtype));
  return trace->wrap(dialect::SearchOp::create(trace->builder(), trace->location(), trace->type(DType::I64, wanted),
                                               source, operands[0], llvm::ArrayRef(operands).drop_front(), right));
}

} // namespace weft

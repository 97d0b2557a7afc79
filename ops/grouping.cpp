// `group` is the dialect's op where every segment's keys fit on the chip, and otherwise a sort.

#include <weft/elementwise.h>
#include <weft/indexing.h>
#include <weft/segments.h>
#include <weft/views.h>

#include "ops/sparse.h"

namespace weft {
namespace {

using namespace ops;
using dialect::GroupOp;

Tensor checkedKeys(Trace& trace, const Tensor& keys, const Size& below) {
  requireIntegers(trace, keys);
  checkShape(trace, {below});
  if (keys.rank() != 1)
    trace.refuse("needs keys along one axis, not {}", trace.describe(keys));
  bool isWord = keys.dtype() == DType::I32 && trace.isCertain(atLeast(INT32_MAX, below));
  return check(keys,
               isWord ? astype(keys, DType::U32) < astype(Tensor(below), DType::U32) : (keys >= 0) & (keys < below),
               "group: a key is out of range");
}

bool fitsOnChip(Trace& trace, const GroupBounds& bounds, const State& values, const Size& distinct) {
  auto dtypes = llvm::map_to_vector(values, [](const Tensor& x) { return x.dtype(); });
  return bounds.longest && llvm::all_of(values, [](const Tensor& x) { return x.rank() == 1; }) &&
         trace.decide(atLeast(groupsOnChip, *bounds.longest)) && trace.decide(atLeast(INT32_MAX, bounds.below)) &&
         trace.decide(atLeast(GroupOp::mostKeys(dtypes), distinct));
}

GroupOp addGroup(Trace& trace, llvm::ArrayRef<mlir::Type> types, llvm::ArrayRef<mlir::Value> operands,
                 const Size& most) {
  return GroupOp::create(trace.builder(), trace.location(), types, operands,
                         dialect::SizeAttr::get(trace.context(), most));
}

sparse::Merged bySorting(Trace& trace, const Tensor& keys, const Tensor& offsets, const Size& below,
                         const State& values = {}) {
  Tensor segments = expand(offsets, keys.shape()[0]).segment;
  return sparse::merge(trace, segments, keys, offsets.shape()[0] - 1, below, DType::I32, values);
}

} // namespace

Tensor group_offsets(const Operand& keys, const Tensor& offsets, const GroupBounds& bounds) {
  Scope trace("group", keys);
  Tensor checked = checkedKeys(*trace, keys, bounds.below);
  mlir::Value ends = readOffsets(*trace, offsets);
  if (!fitsOnChip(*trace, bounds, {}, bounds.longest.value_or(0)))
    return astype(bySorting(*trace, checked, offsets, bounds.below).pattern.offsets, DType::I64);
  GroupOp op = addGroup(*trace, {trace->type(DType::I64, {offsets.shape()[0] - 1})},
                        {read(*trace, astype(checked, DType::I32)), ends}, *bounds.longest);
  return offsets_of(trace->wrap(op.getResult(0)));
}

Grouped group(const Operand& keys, const State& values, const Combiner& combine, const Tensor& offsets,
              const GroupBounds& bounds, const std::optional<GroupSizes>& sizes) {
  Scope trace("group", keys);
  Tensor checked = checkedKeys(*trace, keys, bounds.below);
  Size entries = keys.shape()[0], most = sizes ? sizes->longest : bounds.longest.value_or(0);
  mlir::Value ends = readOffsets(*trace, offsets);
  for (const Tensor& x : values)
    if (x.rank() == 0 || !trace->decide(same(x.shape()[0], entries)))
      trace->refuse("needs a value for each of {} keys, not {}", describe(entries), trace->describe(x));
  if (values.size() > dialect::maxStateMembers || !fitsOnChip(*trace, bounds, values, most)) {
    sparse::Merged merged = bySorting(*trace, checked, offsets, bounds.below, values);
    return {astype(merged.pattern.offsets, DType::I64), astype(merged.pattern.columns, keys.dtype()),
            values.empty() ? values : reduce(merged.values, combine, {}, Axes(0, merged.starts))};
  }

  Tensor starts = sizes ? astype(sizes->offsets, DType::I64) : group_offsets(keys, offsets, bounds);
  Size total = sizes ? sizes->total : trace->addCount(read(*trace, index(starts, {Tensor(-1)})), entries);
  checkShape(*trace, {total});
  if (starts.rank() != 1 || !trace->decide(same(starts.shape()[0], offsets.shape()[0])))
    trace->refuse("the results' offsets {} do not fit {}", trace->describe(starts), trace->describe(offsets));
  // Sizes that are equal may be spelled apart, and the op needs one spelling.
  llvm::SmallVector<mlir::Value> operands{read(*trace, astype(checked, DType::I32))};
  llvm::SmallVector<mlir::Type> types{trace->type(DType::I32, {total})};
  for (const Tensor& x : values) {
    operands.push_back(read(*trace, broadcast_to(x, {entries})));
    types.push_back(trace->type(x.dtype(), {total}));
  }
  llvm::append_values(operands, read(*trace, broadcast_to(starts, offsets.shape())), ends);
  // The function may catch a refusal and go on, so a half-built op must not stay.
  mlir::OwningOpRef unfinished(addGroup(*trace, types, operands, most));
  if (!values.empty())
    traceCombiner(*trace, unfinished->getCombiner().emplaceBlock(), values, combine);
  GroupOp op = unfinished.release();
  Grouped grouped{starts, astype(trace->wrap(op.getResult(0)), keys.dtype()), {}};
  for (mlir::Value result : op.getResults().drop_front())
    grouped.values.push_back(trace->wrap(result));
  return grouped;
}

} // namespace weft

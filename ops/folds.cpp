#include "ops/folds.h"

#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/views.h>

namespace weft::ops {

using namespace dialect;
void traceCombiner(Trace& trace, mlir::Block& body, const State& xs, const Combiner& combine) {
  mlir::OpBuilder::InsertionGuard guard(trace.builder());
  trace.builder().setInsertionPointToEnd(&body);
  State earlier, later;
  for (const Tensor& x : xs)
    for (State* side : {&earlier, &later})
      side->push_back(trace.wrapScalar(
          body.addArgument(scalarType(trace.context(), computeType(x.dtype())), trace.location()), x.dtype(), false));
  llvm::SmallVector<mlir::Value> yielded;
  for (const Tensor& member : conform(trace, combine(earlier, later), xs, "the combiner's result")) {
    if (!member.isScalar())
      trace.refuse("a combiner works on scalars, and cannot use {}; make that part of the state",
                   trace.describe(member));
    yielded.push_back(scalarValue(trace, member, computeType(member.dtype())));
  }
  YieldOp::create(trace.builder(), trace.location(), yielded);
}

mlir::Value readOffsets(Trace& trace, const Tensor& offsets) {
  if (!isInteger(offsets.dtype()) || offsets.rank() != 1 || !trace.decide(atLeast(offsets.shape()[0], 1)))
    trace.refuse("offsets are one or more integers along one axis, not {}", trace.describe(offsets));
  return read(trace, offsets);
}

Tensor validOffsets(const Tensor& offsets, const Size& entries, std::string_view name) {
  Tensor starts = where(isFirst(offsets.shape(), 0), equal(offsets, 0), previous(offsets, 0) <= offsets);
  Tensor ends = ~isFirst(offsets.shape(), 0, true) | equal(offsets, entries);
  return check(offsets, starts & ends,
               fmt::format("{} must start at 0, never fall, and end at the number of entries", name));
}

Tensor previous(const Tensor& x, int axis, bool reverse) {
  Window options{std::vector<Tensor>(x.rank(), 0), x.shape()};
  options.offsets[axis] = reverse ? 1 : -1;
  return window(x, options);
}

Tensor isFirst(const Shape& shape, int axis, bool reverse) { return ~previous(full(shape, true), axis, reverse); }

Combiner segmented(Trace& trace, const Combiner& combine, const State& values) {
  return [&](State a, State b) {
    Tensor either = a.back() | b.back(), restarts = b.back();
    a.pop_back();
    b.pop_back();
    State result = conform(trace, combine(a, b), values, "the combiner's result");
    for (auto [both, later] : llvm::zip(result, b))
      both = where(restarts, later, both);
    result.push_back(either);
    return result;
  };
}

State conform(Trace& trace, const State& given, const State& like, std::string_view what) {
  if (given.size() != like.size())
    trace.refuse("{} has {} values, but the state has {}", what, given.size(), like.size());
  State state;
  for (auto [value, model] : llvm::zip(given, like)) {
    if (rankOf(value.dtype()) > rankOf(model.dtype()))
      trace.refuse("{} is {} where the state is {}; convert the input with astype", what, value.dtype(), model.dtype());
    state.push_back(value.dtype() == model.dtype() && !value.state().weak ? value : astype(value, model.dtype()));
  }
  return state;
}

State addFold(Trace& trace, const State& xs, const Combiner& combine, Fold fold, const std::optional<Tensor>& offsets) {
  if (xs.empty() || xs.size() > maxStateMembers)
    trace.refuse("a state has from 1 to {} values, not {}", maxStateMembers, xs.size());
  bool reduces = !fold.identity.empty();
  fold.ragged = offsets.has_value();
  mlir::Value ends = offsets ? readOffsets(trace, *offsets) : nullptr;
  llvm::SmallVector<mlir::Value> inputs;
  llvm::SmallVector<mlir::Type> types;
  for (const Tensor& x : broadcast_arrays(xs)) {
    inputs.push_back(read(trace, x));
    types.push_back(trace.type(x.dtype(), reduces ? reducedShape(x.shape(), fold, ends) : x.shape()));
  }
  if (ends)
    inputs.push_back(ends);
  auto attribute = FoldAttr::get(trace.context(), fold);
  mlir::Operation* op =
      reduces ? ReduceOp::create(trace.builder(), trace.location(), types, inputs, attribute).getOperation()
              : ScanOp::create(trace.builder(), trace.location(), types, inputs, attribute).getOperation();
  // The function may catch a refusal and go on, so a half-built op must not stay.
  mlir::OwningOpRef<mlir::Operation*> unfinished(op);
  traceCombiner(trace, op->getRegion(0).emplaceBlock(), xs, combine);
  State results;
  for (mlir::Value result : unfinished.release()->getResults())
    results.push_back(trace.wrap(result));
  return results;
}

bool commutes(Trace& trace, const State& xs, const Combiner& combine) {
  mlir::Block body;
  traceCombiner(trace, body, xs, combine);
  // Equal expressions get equal numbers.
  std::map<std::vector<std::uintptr_t>, std::uintptr_t> numbers;
  auto numberOutputs = [&](unsigned swap) {
    llvm::DenseMap<mlir::Value, std::uintptr_t> known;
    for (mlir::BlockArgument argument : body.getArguments())
      known[argument] =
          numbers.emplace(std::vector<std::uintptr_t>{argument.getArgNumber() ^ swap}, numbers.size()).first->second;
    auto identify = [](const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
    std::vector<std::uintptr_t> key;
    for (mlir::Operation& op : body) {
      key.clear();
      for (mlir::Value operand : op.getOperands())
        key.push_back(known.lookup_or(operand, identify(operand.getAsOpaquePointer())));
      using enum ScalarOp;
      if (llvm::is_contained({Add, Multiply, Maximum, Minimum, And, Or, Xor, Equal, NotEqual, Hypot}, scalarOpOf(&op)))
        std::ranges::sort(key);
      if (op.getNumResults() == 0)
        break;
      llvm::append_values(key, identify(op.getName().getAsOpaquePointer()),
                          identify(op.getResult(0).getType().getAsOpaquePointer()),
                          identify(op.getAttrDictionary().getAsOpaquePointer()));
      for (mlir::OpResult result : op.getResults()) {
        key.push_back(result.getResultNumber());
        known[result] = numbers.emplace(key, numbers.size()).first->second;
      }
    }
    return key;
  };
  return numberOutputs(0) == numberOutputs(1);
}

Combiner memberwise(ScalarOp op) {
  return [op](const State& earlier, const State& later) {
    State result;
    for (auto [a, b] : llvm::zip(earlier, later))
      result.push_back(elementwise(op, {a, b}));
    return result;
  };
}

Tensor widened(const Tensor& x) {
  if (isFloat(x.dtype()) || isComplex(x.dtype()))
    return x;
  return astype(x, isUnsigned(x.dtype()) ? DType::U64 : DType::I64);
}

Tensor inexact(const Tensor& x) { return isFloat(x.dtype()) || isComplex(x.dtype()) ? x : x * 1.0; }

Tensor precise(const Tensor& x) { return isNarrowFloat(x.dtype()) ? astype(x, DType::F32) : inexact(x); }
Tensor restored(const Tensor& result, const Tensor& x) {
  return isNarrowFloat(x.dtype()) ? astype(result, x.dtype()) : result;
}

} // namespace weft::ops

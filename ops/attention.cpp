#include <weft/creation.h>
#include <weft/elementwise.h>
#include <weft/products.h>
#include <weft/views.h>

#include "ops/folds.h"

#include <cmath>

namespace weft {
namespace {

using namespace ops;

void checkOperands(Trace& trace, const Tensor& q, const Tensor& k, const Tensor& v) {
  if (q.rank() < 2 || k.rank() != q.rank() || v.rank() != q.rank())
    trace.refuse("needs q, k and v with the same number of axes, at least 2, not {}, {} and {}", trace.describe(q),
                 trace.describe(k), trace.describe(v));
  if (!isFloat(q.dtype()) || k.dtype() != q.dtype() || v.dtype() != q.dtype())
    trace.refuse("needs q, k and v of one float dtype, not {}, {} and {}", q.dtype(), k.dtype(), v.dtype());
  if (!trace.decide(same(k.shape().back(), q.shape().back())))
    trace.refuse("k has head size {} but q has {}", describe(k.shape().back()), describe(q.shape().back()));
  for (int axis = 0; axis < q.rank() - 1; ++axis)
    if (!trace.decide(same(k.shape()[axis], v.shape()[axis])))
      trace.refuse("k and v may differ only in the last axis, not as {} and {}", trace.describe(k), trace.describe(v));
}

/// Gives each of `q`'s heads its key head.
Tensor forEachHead(Trace& trace, const Tensor& x, const Tensor& q) {
  int axis = x.rank() - 3;
  if (axis < 0 || trace.decide(same(x.shape()[axis], q.shape()[axis])))
    return x;
  Shape shape = x.shape(), coordinates = IndexMap::axes(x.rank());
  Size own = std::exchange(shape[axis], q.shape()[axis]);
  if (!trace.decide(atLeast(own, 1)) || !trace.decide(same(mod(shape[axis], own), 0)))
    trace.refuse("{} key heads do not divide {} heads", describe(own), describe(shape[axis]));
  coordinates[axis] = floorDiv(coordinates[axis], floorDiv(shape[axis], own));
  return alias(trace, x, shape, coordinates);
}

/// Refuses an operand that would make the scores larger.
Tensor fitting(Trace& trace, const Tensor& x, const Tensor& scores, std::string_view name) {
  Shape own = x.shape(), shape = scores.shape();
  bool fits = own.size() <= shape.size();
  for (auto [size, wanted] : llvm::zip(llvm::reverse(own), llvm::reverse(shape)))
    fits = fits && (size == 1 || trace.decide(same(size, wanted)) || trace.decide(same(size, 1)));
  if (!fits)
    trace.refuse("{} is {}, which does not broadcast to the scores' {}", name, trace.describe(x),
                 trace.describe(shape));
  return x;
}

} // namespace

Attended attention(const Operand& q, const Tensor& k, const Tensor& v, const AttentionOptions& options) {
  Scope trace("attention", q);
  checkOperands(*trace, q, k, v);
  int rank = q.rank();
  Size queries = q.shape()[rank - 2], keys = k.shape()[rank - 2];
  Tensor length = keys, key = iota({keys});
  if (const std::optional<Tensor>& lengths = options.keyLengths) {
    if (rank < 3 || !isInteger(lengths->dtype()) || lengths->rank() != 1 ||
        !trace->decide(same(lengths->shape()[0], q.shape()[0])))
      trace->refuse("key_lengths needs an integer for each sequence of {}, not {}", trace->describe(q),
                    trace->describe(*lengths));
    length = alongAxis(*trace, astype(*lengths, DType::I64), 0, rank);
    length = check(length, (length >= 0) & (length <= keys), "attention: a key length is out of range");
  }
  Tensor values = forEachHead(*trace, v, q);
  if (options.keyLengths)
    values = where(expand_dims(key, 1) < length, values, 0);

  Tensor scores = matmul(q, matrix_transpose(forEachHead(*trace, k, q)));
  scores = scores * options.scale.value_or(rsqrt(Tensor(max(q.shape().back(), 1)) * 1.0));
  if (options.softcap)
    scores = tanh(scores / *options.softcap) * *options.softcap;
  if (options.bias)
    scores = scores + fitting(*trace, *options.bias, scores, "bias");
  if (options.hide && options.hide->dtype() != DType::Bool)
    trace->refuse("hide is bool, true where a key is hidden, not {}", trace->describe(*options.hide));
  if (options.hide)
    scores = where(fitting(*trace, *options.hide, scores, "hide"), -HUGE_VAL, scores);
  if (options.causal)
    scores = where(key > iota({queries, 1}) + (length - queries), -HUGE_VAL, scores);
  else if (options.keyLengths)
    scores = where(key >= length, -HUGE_VAL, scores);

  Tensor wide = astype(scores, computeType(q.dtype()));
  Tensor highest = trace->decide(atLeast(keys, 1)) ? max(wide, -1, true) : sum(wide, -1, true) - HUGE_VAL;
  Tensor weights = exp(wide - highest), total = sum(weights, -1, true), seesNone = equal(highest, -HUGE_VAL);
  weights = weights / total;
  if (options.gate)
    weights = weights * fitting(*trace, *options.gate, scores, "gate");
  return {where(seesNone, 0, matmul(astype(weights, q.dtype()), values)),
          squeeze(where(seesNone, highest, highest + log(total)), std::vector{-1})};
}

} // namespace weft

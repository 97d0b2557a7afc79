#pragma once

// Ops whose results have a size that depends on data. That size is a count on the device: later ops use it as they use
// any other, with no wait for it.

#include <weft/reductions.h>

#pragma GCC visibility push(default)
namespace weft {

/// `x[mask]`: what lies where the mask is true, in row-major order. The mask has the leading axes of `x`.
Tensor select(const Operand& x, const Tensor& mask);
/// For each axis, the coordinates of the elements that are not zero.
std::vector<Tensor> nonzero(const Operand& x);

/// For each run of neighbouring keys that are `equal`: its first key, and then the combination of its values.
std::vector<Tensor> reduce_by_key(const Operand& keys, const State& values, const Combiner& combine,
                                  const Binary& equal);

struct Runs {
  Tensor values, lengths;
};
/// The runs of equal neighbours in `x`, flattened.
Runs run_length_encode(const Operand& x);

/// What is not used is not computed.
struct Unique {
  /// In order. All NaNs count as one value.
  Tensor values;
  /// Where each value first occurs in `x`, flattened; each element's position among the values; how often each occurs.
  Tensor indices, inverse, counts;
};
Unique unique(const Operand& x);

} // namespace weft
#pragma GCC visibility pop

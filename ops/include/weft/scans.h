#pragma once

// Scans. The combiner need not commute and needs no identity; what comes earlier in the scan is its left operand.

#include <weft/reductions.h>

#pragma GCC visibility push(default)
namespace weft {

/// Each element combined with all before it. With `initial` the scan is exclusive: it starts from that state, and
/// leaves each element itself out. With `reverse` it starts from the end. With `offsets` each segment is scanned apart.
State scan(const State& xs, const Combiner& combine, int axis = -1, bool reverse = false,
           const std::optional<State>& initial = {}, const std::optional<Tensor>& offsets = {});

/// A scan along the last axis that starts afresh wherever `heads` is not zero.
State scan_by_heads(const State& values, const Operand& heads, const Combiner& combine,
                    const std::optional<State>& initial = {});
/// The same, wherever `equal(previous key, key)` is false.
State scan_by_key(const Operand& keys, const State& values, const Combiner& combine, const Binary& equal,
                  const std::optional<State>& initial = {});

/// Without an axis, these flatten `x`. Bools and integers are summed and multiplied as `sum` does.
Tensor cumsum(const Operand& x, std::optional<int> axis = {}, bool reverse = false,
              const std::optional<Tensor>& offsets = {});
Tensor cumprod(const Operand& x, std::optional<int> axis = {}, bool reverse = false,
               const std::optional<Tensor>& offsets = {});
Tensor cummax(const Operand& x, std::optional<int> axis = {}, bool reverse = false,
              const std::optional<Tensor>& offsets = {});
Tensor cummin(const Operand& x, std::optional<int> axis = {}, bool reverse = false,
              const std::optional<Tensor>& offsets = {});
Tensor logcumsumexp(const Operand& x, std::optional<int> axis = {}, bool reverse = false,
                    const std::optional<Tensor>& offsets = {});

} // namespace weft
#pragma GCC visibility pop

#pragma once

// Matrix products, and attention, which is only a composition of them with the plain ops.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

struct ProductOptions {
  /// The result's dtype: by default the operands', and otherwise a wider one of the same kind.
  std::optional<DType> dtype = {};
  /// Lets a GPU keep only 11 bits or more of each f32 operand.
  bool tf32 = false;
};

/// NumPy's matmul: the leading axes broadcast, and an operand with one axis is a row or a column.
Tensor matmul(const Operand& a, const Tensor& b, const ProductOptions& options = {});
/// The dialect's op: `[..., m, k]` times `[..., k, n]`, with equal leading axes and dtypes.
Tensor contract(const Operand& a, const Tensor& b, const ProductOptions& options = {});
/// NumPy's einsum of two operands, such as "bik,kj->bij". `...` stands for axes that broadcast.
Tensor einsum(std::string_view subscripts, const Operand& a, const Tensor& b, const ProductOptions& options = {});
/// Row `i` of `[rows, k]` times matrix `s` of `[segments, k, n]`, where `offsets[s] <= i < offsets[s + 1]`.
Tensor segment_matmul(const Operand& rows, const Tensor& matrices, const Tensor& offsets,
                      const ProductOptions& options = {});

struct AttentionOptions {
  /// Both broadcast to the scores. True hides a key.
  std::optional<Tensor> hide = {}, bias = {};
  /// By default one over the root of the head size.
  std::optional<Tensor> scale = {};
  /// Positive. The scaled scores become `softcap * tanh(scores / softcap)`.
  std::optional<Tensor> softcap = {};
  /// Hides the keys after each query, with the last query at the last key.
  bool causal = false;
  /// How many keys each sequence of the first axis has. The rest of `k` and `v` may hold anything.
  std::optional<Tensor> keyLengths = {};
  /// Multiplies the weights after the softmax, as dropout does. It broadcasts to them.
  std::optional<Tensor> gate = {};
};

struct Attended {
  Tensor output;
  /// The log-sum-exp of each query's scores, in f32 or f64.
  Tensor lse;
};

/// From `q [..., heads, queries, d]`, `k [..., key heads, keys, d]` and `v [..., key heads, keys, dv]`. Neighbouring
/// heads share a key head. A query that sees no key gives zeros.
Attended attention(const Operand& q, const Tensor& k, const Tensor& v, const AttentionOptions& options = {});

} // namespace weft
#pragma GCC visibility pop

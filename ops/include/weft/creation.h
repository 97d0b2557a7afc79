#pragma once

// Tensors that are computed from their positions. None is stored unless it is a result.

#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// Without a dtype, a scalar gives bool, i64, f32 or c64.
Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype = {});
inline Tensor zeros(const Shape& shape, DType dtype = DType::F32) { return full(shape, 0, dtype); }
inline Tensor ones(const Shape& shape, DType dtype = DType::F32) { return full(shape, 1, dtype); }
/// Its contents are unspecified until they are written.
Tensor empty(const Shape& shape, DType dtype = DType::F32);
Tensor full_like(const Operand& x, const Tensor& value, std::optional<DType> dtype = {});
inline Tensor zeros_like(const Operand& x, std::optional<DType> dtype = {}) { return full_like(x, 0, dtype); }
inline Tensor ones_like(const Operand& x, std::optional<DType> dtype = {}) { return full_like(x, 1, dtype); }

/// Each element's position along `axis`.
Tensor iota(const Shape& shape, int axis = 0, DType dtype = DType::I64);
/// The integers from `start` up to but not including `stop`.
Tensor arange(const Size& start, const Size& stop, std::int64_t step = 1, DType dtype = DType::I64);
/// `count` evenly spaced numbers.
Tensor linspace(const Operand& start, const Tensor& stop, const Size& count, bool endpoint = true,
                DType dtype = DType::F32);
Tensor eye(const Size& rows, const Size& columns, const Size& diagonal = 0, DType dtype = DType::F32);
/// Zeroes what lies above, or below, the given diagonal of the last two axes.
Tensor tril(const Operand& x, const Size& diagonal = 0);
Tensor triu(const Operand& x, const Size& diagonal = 0);

} // namespace weft
#pragma GCC visibility pop

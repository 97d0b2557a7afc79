#pragma once

// Elementwise ops. They broadcast as NumPy does and promote as `weft::promote` says.

#include <weft/scalar_op.h>
#include <weft/tensor.h>

#pragma GCC visibility push(default)
namespace weft {

/// Any op of the table by its enumerator; the named functions below call this.
Tensor elementwise(ScalarOp op, const std::vector<Operand>& operands);

/// The size that an op gives, if both operands are sizes and the op is one that sizes have.
std::optional<Size> apply_to_sizes(ScalarOp op, const Tensor& a, const Tensor& b);

#define WEFT_DECLARE_1(Id, name) \
  inline Tensor name(const Operand& x) { return elementwise(ScalarOp::Id, {x}); }
#define WEFT_DECLARE_2(Id, name) \
  inline Tensor name(const Operand& x, const Operand& y) { return elementwise(ScalarOp::Id, {x, y}); }
#define WEFT_DECLARE_3(Id, name) \
  inline Tensor name(const Operand& x, const Operand& y, const Operand& z) { \
    return elementwise(ScalarOp::Id, {x, y, z}); \
  }
#define WEFT_OP(Id, name, arity, ...) WEFT_DECLARE_##arity(Id, name)
#include <weft/scalar_ops.def>
#undef WEFT_DECLARE_1
#undef WEFT_DECLARE_2
#undef WEFT_DECLARE_3

Tensor where(const Operand& condition, const Operand& x, const Operand& y);
/// Always rounds, even where the result is never stored. Float to integer saturates; integer to integer wraps.
Tensor astype(const Operand& x, DType dtype);
/// The same bits as another integer or float dtype of the same width.
Tensor bitcast(const Operand& x, DType dtype);
/// `x`, but wherever the result is used and the condition is false, the call fails with this message.
Tensor check(const Operand& x, const Tensor& condition, std::string_view message);
/// The dtype that these promote to.
DType result_type(const std::vector<Tensor>& operands);

/// Calls `body` with the operands broadcast to one shape. Ops inside it fuse like any others.
std::vector<Tensor> map(const std::function<std::vector<Tensor>(const std::vector<Tensor>&)>& body,
                        const std::vector<Tensor>& operands);

// Compositions of the above.
#define WEFT_UNARY_FUNCTIONS(X) \
  X(positive) X(square) X(reciprocal) X(sign) X(signbit) X(isnan) X(isinf) X(isfinite) X(logical_not) X(relu) X(silu)
#define WEFT_BINARY_FUNCTIONS(X) X(logical_and) X(logical_or) X(logical_xor) X(logaddexp)
#define WEFT_DECLARE(name) Tensor name(const Operand& x);
WEFT_UNARY_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
#define WEFT_DECLARE(name) Tensor name(const Operand& x, const Operand& y);
WEFT_BINARY_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE

/// `minimum(maximum(x, min), max)`
Tensor clamp(const Operand& x, const std::optional<Tensor>& min, const std::optional<Tensor>& max);
/// `approximate` is "none" or "tanh".
Tensor gelu(const Operand& x, std::string_view approximate = "none");
Tensor leaky_relu(const Operand& x, const Tensor& negativeSlope = 0.01);

// At least one side of an operator is a tensor, so that arithmetic on sizes stays that.
#define WEFT_OPERATOR(symbol, name) \
  template <std::derived_from<Tensor> T> Tensor operator symbol(const T& x, const Operand& y) { \
    return name(Operand(x, y.location), y); \
  } \
  template <class T> \
    requires(!std::derived_from<T, Tensor> && std::convertible_to<T, Tensor>) \
  Tensor operator symbol(const T& x, const Located& y) { \
    return name(Operand(x, y.location), y); \
  }

WEFT_OPERATOR(+, add)
WEFT_OPERATOR(-, subtract)
WEFT_OPERATOR(*, multiply)
WEFT_OPERATOR(/, divide)
WEFT_OPERATOR(%, remainder)
WEFT_OPERATOR(&, bitwise_and)
WEFT_OPERATOR(|, bitwise_or)
WEFT_OPERATOR(^, bitwise_xor)
WEFT_OPERATOR(<<, bitwise_left_shift)
WEFT_OPERATOR(>>, bitwise_right_shift)
WEFT_OPERATOR(<, less)
WEFT_OPERATOR(<=, less_equal)
WEFT_OPERATOR(>, greater)
WEFT_OPERATOR(>=, greater_equal)
#undef WEFT_OPERATOR
inline Tensor operator-(const Located& x) { return negative(x); }
inline Tensor operator~(const Located& x) { return bitwise_invert(x); }

} // namespace weft
#pragma GCC visibility pop

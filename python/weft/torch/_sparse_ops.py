"""Each sparse op's shape, its value and its gradients. Most gradients are other ops of this file."""

import math
from typing import Any

import weft

from .. import sparse
from .._core import Error
from ..sparse import AddPlan, Csr, Pattern
from ._custom import custom_op
from ._table import precise

#: A sampled product: where it is taken, its left and right operand, and whether each of those is transposed.
Product = tuple[Any, Any, Any, bool, bool]


def _require(name: str, x: Any, start: tuple[Any, ...], end: tuple[Any, ...] | None = None) -> tuple[Any, ...]:
    """Checks a tensor's first sizes, and returns the others. With `end`, they must be those."""
    wanted = (*start, *(end or ()))
    if tuple(x.shape if end is not None else x.shape[: len(start)]) != wanted:
        sizes = ", ".join([*map(str, wanted), *["..."] * (end is None)])
        raise Error(f"{name} must have the shape [{sizes}], not {list(x.shape)}")
    return tuple(x.shape[len(start) :])


def _heads(pattern: Pattern, values: Any) -> tuple[Any, ...]:
    return _require("values", values, (pattern.nnz,))


def _matmul_shape(pattern: Pattern, values: Any, x: Any, transpose: bool) -> Any:
    height, width = pattern.shape[::-1] if transpose else pattern.shape
    _require("x", x, (width, *_heads(pattern, values)))
    return height, *x.shape[1:]


@custom_op("matmul(Pattern pattern, Tensor values, Tensor x, bool transpose) -> Tensor", _matmul_shape)
def matmul(pattern: Pattern, values: Any, x: Any, transpose: bool) -> Any:
    return sparse.matmul(Csr(pattern, values), x, transpose=transpose)


@matmul.gradients
def _(grad: Any, pattern: Pattern, values: Any, x: Any, transpose: bool) -> Any:
    def of_values() -> Any:
        lead = values.dim()
        flat = [y.reshape(*y.shape[:lead], math.prod(y.shape[lead:])) for y in (grad, x.conj_physical())]
        left, right = flat[::-1] if transpose else flat
        return sampled_matmul(pattern, left, right.transpose(0, -1))

    return {"values": of_values, "x": lambda: matmul(pattern, values.conj_physical(), grad, not transpose)}


def _sampled_shape(pattern: Pattern, left: Any, right: Any) -> Any:
    if left.ndim < 2:
        raise Error(f"left must be a matrix, not {list(left.shape)}")
    *heads, depth = _require("left", left, pattern.shape[:1])
    _require("right", right, (depth, *heads), pattern.shape[1:])
    return pattern.nnz, *heads


@custom_op("sampled_matmul(Pattern pattern, Tensor left, Tensor right) -> Tensor", _sampled_shape)
def sampled_matmul(pattern: Pattern, left: Any, right: Any) -> Any:
    return sparse.sampled_matmul(pattern, left, right).values


@sampled_matmul.gradients
def _(grad: Any, pattern: Pattern, left: Any, right: Any) -> Any:
    return {
        "left": lambda: matmul(pattern, grad, right.conj_physical().transpose(0, -1), False),
        "right": lambda: matmul(pattern, grad, left.conj_physical(), True).transpose(0, -1),
    }


def _softmax_shape(pattern: Pattern, values: Any, *_: Any) -> Any:
    if "float" not in str(values.dtype):
        raise Error(f"values must be floats, not {values.dtype}")
    return pattern.nnz, *_heads(pattern, values)


@custom_op("row_softmax(Pattern pattern, Tensor values) -> Tensor", _softmax_shape)
def row_softmax(pattern: Pattern, values: Any) -> Any:
    return Csr(pattern, values).row_softmax().values


@custom_op("row_softmax_backward(Pattern pattern, Tensor grad, Tensor weights) -> Tensor", _softmax_shape)
def _row_softmax_backward(pattern: Pattern, grad: Any, weights: Any) -> Any:
    expected = Csr(pattern, precise(grad) * weights).row_sum()
    return (weights * (grad - weft.gather(expected, pattern.rows))).astype(weights.dtype)


@row_softmax.gradients
def _(grad: Any, pattern: Pattern, out: Any) -> Any:
    return {"values": lambda: _row_softmax_backward(pattern, grad, out)}


def _gather_shape(pattern: Pattern, dense: Any, _duplicates: str) -> Any:
    return pattern.nnz, *_require("dense", dense, pattern.shape)


@custom_op("gather(Pattern pattern, Tensor dense, str duplicates) -> Tensor", _gather_shape)
def gather(pattern: Pattern, dense: Any, duplicates: str) -> Any:
    return sparse.to_dense_backward(pattern, dense, duplicates)


@gather.gradients
def _(grad: Any, pattern: Pattern, duplicates: str) -> Any:
    return {"dense": lambda: to_dense(pattern, grad, duplicates)}


def _dense_shape(pattern: Pattern, values: Any, _duplicates: str) -> Any:
    return *pattern.shape, *_heads(pattern, values)


@custom_op("to_dense(Pattern pattern, Tensor values, str duplicates) -> Tensor", _dense_shape)
def to_dense(pattern: Pattern, values: Any, duplicates: str) -> Any:
    return Csr(pattern, values).to_dense(duplicates)


@to_dense.gradients
def _(grad: Any, pattern: Pattern, duplicates: str) -> Any:
    return {"values": lambda: gather(pattern, grad, duplicates)}


def _scatter_shape(pattern: Pattern, values: Any, dense: Any) -> Any:
    _require("dense", dense, pattern.shape, _heads(pattern, values))
    return dense.shape


@custom_op("scatter_add(Pattern pattern, Tensor values, Tensor dense) -> Tensor", _scatter_shape)
def scatter_add(pattern: Pattern, values: Any, dense: Any) -> Any:
    return sparse.scatter_add(Csr(pattern, values), dense.astype(weft.result_type(values, dense)))


@scatter_add.gradients
def _(grad: Any, pattern: Pattern) -> Any:
    return {"values": lambda: gather(pattern, grad, "add"), "dense": lambda: grad}


def _add_shape(union: Pattern, places: list[Any], a: Any, b: Any) -> Any:
    heads = _require("a", a, places[0].shape)
    _require("b", b, places[1].shape, heads)
    return union.nnz, *heads


@custom_op("add(Pattern union, Tensor[] places, Tensor a, Tensor b) -> Tensor", _add_shape)
def add(union: Pattern, places: list[Any], a: Any, b: Any) -> Any:
    return AddPlan(union, places[0], places[1], places[2:]).add(a, b)


@add.gradients
def _(grad: Any, places: list[Any]) -> Any:
    return {"a": lambda: grad.index_select(0, places[0]), "b": lambda: grad.index_select(0, places[1])}


def products_for_gradients(at: Any, a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> tuple[Product, Product]:
    """The products that are the gradients of `a` and of `b`, where `at` holds the gradient of the result."""
    return (
        (a, b, at, transpose_b, True) if transpose_a else (a, at, b, False, not transpose_b),
        (b, at, a, True, transpose_a) if transpose_b else (b, a, at, not transpose_a, False),
    )


def _sampled_sparse_shape(at: Pattern, left: Pattern, a: Any, right: Pattern, b: Any, *_: Any) -> Any:
    heads = _require("a", a, (left.nnz,))
    _require("b", b, (right.nnz,), heads)
    return at.nnz, *heads


@custom_op(
    "sampled_sparse_matmul(Pattern at, Pattern left, Tensor a, Pattern right, Tensor b, bool transpose_a,"
    " bool transpose_b, Tensor[] limits) -> Tensor",
    _sampled_sparse_shape,
)
def sampled_sparse_matmul(
    at: Pattern, left: Pattern, a: Any, right: Pattern, b: Any, transpose_a: bool, transpose_b: bool, limits: list[Any]
) -> Any:
    """`limits` have a row for each term of this product, and of the products that are its two gradients."""
    operands = Csr(left, a), Csr(right, b)
    return sparse.sampled_sparse_matmul(
        at, *operands, transpose_a=transpose_a, transpose_b=transpose_b, limit=limits[0].shape[0]
    ).values


@sampled_sparse_matmul.gradients
def _(
    grad: Any, at: Pattern, left: Pattern, a: Any, right: Pattern, b: Any, transpose_a: bool, transpose_b: bool,
    limits: list[Any],
) -> Any:  # fmt: skip
    def product(which: int) -> Any:
        operands = (at, grad), (left, a.conj_physical()), (right, b.conj_physical())
        where, first, second, *transposes = products_for_gradients(*operands, transpose_a, transpose_b)[which]
        return sampled_sparse_matmul(where[0], *first, *second, *transposes, [limits[1 + which]])

    if len(limits) == 1:
        raise Error("sampled_sparse_matmul: second derivatives are not supported")
    return {"a": lambda: product(0), "b": lambda: product(1)}

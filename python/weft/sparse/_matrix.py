"""The matrix class and its ops."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from .. import _core, _folds, _trace, _views
from .._array import asarray
from .._elementwise import TABLE, astype
from .._jit import located_op, op
from .._tensor import Tensor, to_handle, to_shape, to_size
from .._trace import refuse
from ._bounds import Bounds, product_bounds, sampled_limit
from ._pattern import Pattern, Record


def _device_of(array: Any) -> tuple[int, int] | None:
    return (int(array.__dlpack_device__()[0]), array.__dlpack_device__()[1]) if _core.is_array(array) else None


class Csr(Record):
    """A pattern and a value for each of its entries. The values may have more axes, such as heads.

    Columns may be unsorted and may repeat; repeats add. `weft.sparse.csr` makes one.
    """

    __array_ufunc__ = None

    @property
    def pattern(self) -> Pattern:
        pattern: Pattern = self._parts[0]
        return pattern

    values = property(lambda self: self._parts[1])
    dtype = property(lambda self: self.values.dtype)
    offsets = property(lambda self: self.pattern.offsets)
    columns = property(lambda self: self.pattern.columns)
    rows = property(lambda self: self.pattern.rows, doc="Each entry's row.")
    shape = property(lambda self: self.pattern.shape)
    nnz = property(lambda self: self.pattern.nnz)

    @property
    def handle(self) -> _core.Csr:
        return _core.Csr(self.pattern.handle, to_handle(self.values))

    def with_values(self, values: Any) -> "Csr":
        """A matrix with the same pattern."""
        if _trace.is_tracing():
            return Csr(self.pattern, Tensor(_core.sparse_with_values(self.pattern.handle, to_handle(values)).values))
        if not _core.is_array(values) or tuple(values.shape[:1]) != (self.nnz,):
            raise refuse(f"with_values: needs an array with a value for each of {self.nnz} entries")
        if _device_of(values) != _device_of(self.columns):
            raise refuse("with_values: the values are not on the pattern's device")
        return Csr(self.pattern, values)

    def map(self, function: Callable[[Any], Any]) -> "Csr":
        """Applies a function to the stored values."""
        return self.with_values(function(self.values))

    def astype(self, dtype: Any) -> "Csr":
        return self.map(lambda values: astype(values, dtype))

    def to(self, device: str) -> "Csr":
        """A copy in `weft.Array`s on "cpu", "cuda" or "cuda:N"."""
        return cast(Csr, _core.map_tree(self, lambda part: None if part is None else asarray(part, device=device)))

    def transpose_with_permutation(self) -> tuple["Csr", Any]:
        pattern, permutation = self.pattern.transpose_with_permutation()
        return Csr(pattern, _views.gather(self.values, permutation)), permutation

    @property
    def T(self) -> "Csr":
        # What a traced function works out is not kept, so there the values may as well go through the sort.
        if _trace.is_tracing() and not self.pattern.has_transposition:
            return _from_handle(_core.sparse_transpose(self.handle))
        return self.transpose_with_permutation()[0]

    def row_softmax(self) -> "Csr":
        return Csr(self.pattern, _row_softmax(self))

    def row_sum(self) -> Any:
        return _folds.sum(self.values, 0, offsets=self.offsets)

    def row_reduce(self, combine: Callable[..., Any], init: Any = None) -> Any:
        """`weft.reduce` over each row's stored values."""
        return _folds.reduce(self.values, combine, init, 0, self.offsets)

    def to_dense(self, duplicates: str = "add") -> Any:
        """With `duplicates="last"`, the last of a place's entries wins."""
        return _to_dense(self, duplicates)

    def to_scipy(self) -> Any:
        host = [np.array(asarray(part, device="cpu")) for part in (self.values, self.columns, self.offsets)]
        return importlib.import_module("scipy.sparse").csr_array(tuple(host), shape=self.shape)

    def to_cupy(self) -> Any:
        cupy = importlib.import_module("cupy")
        parts = tuple(cupy.from_dlpack(part) for part in (self.values, self.columns, self.offsets))
        return importlib.import_module("cupyx.scipy.sparse").csr_matrix(parts, shape=self.shape)

    def to_torch(self) -> Any:
        """PyTorch needs sorted, distinct columns, so they are made so."""
        torch = importlib.import_module("torch")
        tidy = self if self.pattern.tidy else from_coo(self.rows, self.columns, self.values, self.shape)
        offsets, columns, values = (torch.from_dlpack(part) for part in (tidy.offsets, tidy.columns, tidy.values))
        return torch.sparse_csr_tensor(
            offsets, columns, values, (*self.shape, *values.shape[1:]), check_invariants=False
        )

    def __matmul__(self, other: Any) -> Any:
        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _times_transposed(other, self.T)

    def __add__(self, other: Any) -> Any:
        return add(self, other) if isinstance(other, Csr) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return add(self, other, beta=-1) if isinstance(other, Csr) else NotImplemented

    def __neg__(self) -> "Csr":
        return self.map(TABLE["negative"])

    def _scaled(self, name: str, number: Any) -> Any:
        if isinstance(number, Csr) or getattr(number, "ndim", 0) != 0:
            return NotImplemented
        return self.map(lambda values: TABLE[name](values, number))

    def __mul__(self, number: Any) -> Any:
        return self._scaled("multiply", number)

    __rmul__ = __mul__

    def __truediv__(self, number: Any) -> Any:
        return self._scaled("divide", number)

    def __repr__(self) -> str:
        return f"weft.sparse.Csr(shape={self.shape}, nnz={self.nnz}, dtype={self.dtype})"


def _from_handle(handle: _core.Csr) -> Csr:
    return Csr(Pattern.from_handle(handle.pattern), Tensor(handle.values))


def _pattern_of(matrix: Csr | Pattern) -> Pattern:
    if not isinstance(matrix, Csr | Pattern):
        raise refuse(f"expected a weft.sparse matrix or pattern, not {type(matrix).__name__}; see weft.sparse.asmatrix")
    return matrix.pattern if isinstance(matrix, Csr) else matrix


def _duplicates(name: str) -> _core.Duplicates:
    if name not in _core.Duplicates.__members__:
        raise refuse(f"duplicates is add or last, not {name!r}")
    return _core.Duplicates[name]


def shape_of(shape: Any) -> list[_core.Size]:
    sizes = to_shape(shape)
    if len(sizes) != 2:
        raise refuse(f"a matrix's shape is two sizes, not {shape}")
    return sizes


@located_op
def from_coo(rows: Any, columns: Any, values: Any, shape: Any, *, sum_duplicates: bool = True) -> Any:
    """Sorted, with repeats added. With `sum_duplicates=False`, entries keep their order within each row."""
    handles = to_handle(rows), to_handle(columns), to_handle(values)
    height, width = shape_of(shape)
    return _from_handle(_core.sparse_from_coo(*handles, height, width, sum_duplicates))


@op
def from_dense(dense: Any) -> Any:
    """The elements that are not zero."""
    return _from_handle(_core.sparse_from_dense(to_handle(dense)))


# A dense operand comes first in these, so that the result is of its kind.
@op
def _times(x: Any, a: Csr) -> Any:
    return Tensor(_core.sparse_matmul(a.handle, to_handle(x)))


@op
def _times_transposed(x: Any, a: Csr) -> Any:
    return _times(Tensor(to_handle(x)).T, a).T


@op
def _sampled(left: Any, right: Any, pattern: Pattern) -> Any:
    return Tensor(_core.sparse_sampled_matmul(pattern.handle, to_handle(left), to_handle(right)).values)


@op
def _gather(dense: Any, pattern: Pattern) -> Any:
    return Tensor(_core.sparse_gather(pattern.handle, to_handle(dense)))


@op
def _scatter_add(dense: Any, a: Csr) -> Any:
    return Tensor(_core.sparse_scatter_add(a.handle, to_handle(dense)))


@op
def _to_dense_backward(gradient: Any, pattern: Pattern, duplicates: str) -> Any:
    return Tensor(_core.sparse_to_dense_backward(pattern.handle, to_handle(gradient), _duplicates(duplicates)))


@op
def _to_dense(a: Csr, duplicates: str) -> Any:
    return Tensor(_core.sparse_to_dense(a.handle, _duplicates(duplicates)))


@op
def _row_softmax(a: Csr) -> Any:
    return Tensor(_core.sparse_row_softmax(a.handle).values)


def sampled_matmul(a: Csr | Pattern, left: Any, right: Any) -> Csr:
    """`left @ right` at each entry of `a`, whose values are ignored. Heads lie between the two axes of each."""
    return Csr(_pattern_of(a), _sampled(left, right, _pattern_of(a)))


def gather(a: Csr | Pattern, dense: Any) -> Any:
    """The element of a dense matrix at each entry."""
    return _gather(dense, _pattern_of(a))


def scatter_add(a: Csr, dense: Any) -> Any:
    """A new array: `dense` with each entry added to its element."""
    return _scatter_add(dense, a)


def to_dense_backward(a: Csr | Pattern, gradient: Any, duplicates: str = "add") -> Any:
    """The gradient of the values, given that of `to_dense`. An entry that a later one shadows gets 0."""
    return _to_dense_backward(gradient, _pattern_of(a), duplicates)


class AddPlan(NamedTuple):
    """The sorted union of two patterns, and each left and right entry's place in it."""

    pattern: Pattern
    left: Any
    right: Any
    sharing: list[Any]

    def add(self, a: Any, b: Any, alpha: Any = 1, beta: Any = 1) -> Any:
        """The values of the sum, from the values of the two matrices."""
        return _add_values(self, a, b, alpha, beta)


@op
def _add_values(plan: AddPlan, *operands: Any) -> Any:
    pattern, left, right, sharing = plan
    handle = _core.AddPlan(pattern.handle, to_handle(left), to_handle(right), [*map(to_handle, sharing)])
    return Tensor(_core.sparse_add(handle, *map(to_handle, operands)).values)


@op
def add_prepare(a: Csr | Pattern, b: Csr | Pattern) -> Any:
    """A plan for adding any matrices with these two patterns."""
    plan = _core.sparse_add_prepare(_pattern_of(a).handle, _pattern_of(b).handle)
    return AddPlan(
        Pattern.from_handle(plan.pattern), Tensor(plan.left), Tensor(plan.right), [*map(Tensor, plan.sharing)]
    )


@op
def add(a: Csr, b: Csr, alpha: Any = 1, beta: Any = 1, *, plan: AddPlan | None = None) -> Any:
    """`alpha * a + beta * b`"""
    plan = plan or add_prepare(a, b)
    return Csr(plan.pattern, plan.add(a.values, b.values, alpha, beta))


@op
def _product(a: Csr, b: Csr, bounds: Bounds) -> Any:
    return _from_handle(_core.sparse_product(a.handle, b.handle, bounds.handle))


@op
def _product_pattern(a: Pattern, b: Pattern, bounds: Bounds) -> Any:
    return Pattern.from_handle(_core.sparse_product_pattern(a.handle, b.handle, bounds.handle))


@op
def _sampled_product(pattern: Pattern, a: Csr, b: Csr, limit: Any) -> Any:
    return Tensor(_core.sparse_sampled_sparse_matmul(pattern.handle, a.handle, b.handle, to_size(limit)).values)


def matmul(a: Csr, x: Any, *, transpose: bool = False, limit: Any = None, row_limit: Any = None) -> Any:
    """`a @ x`, or `a.T @ x`, for a dense or a sparse `x`. Heads of the values follow the first axis of `x`."""
    a = a.T if transpose else a
    if not isinstance(x, Csr):
        return _times(x, a)
    return _product(a, x, product_bounds(a.pattern, x.pattern, limit, row_limit))


def product_pattern(a: Csr | Pattern, b: Csr | Pattern, *, limit: Any = None, row_limit: Any = None) -> Any:
    """Where `a @ b` has entries: sorted, distinct, and with no zero pruned."""
    left, right = _pattern_of(a), _pattern_of(b)
    return _product_pattern(left, right, product_bounds(left, right, limit, row_limit))


def sampled_sparse_matmul(
    at: Csr | Pattern, a: Csr, b: Csr, *, transpose_a: bool = False, transpose_b: bool = False, limit: Any = None
) -> Csr:
    """`a @ b` at each entry of `at`, and 0 where the product has none."""
    pattern, a, b = _pattern_of(at), a.T if transpose_a else a, b.T if transpose_b else b
    return Csr(pattern, _sampled_product(pattern, a, b, sampled_limit(pattern, a.pattern, limit)))

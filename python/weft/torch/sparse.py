"""CSR ops on PyTorch's tensors, with gradients, in eager PyTorch and under `torch.compile`.

A matrix is a `weft.sparse.Pattern` and a tensor of values, one for each entry, which may have more axes, such as heads.
Patterns and plans are made once, outside the compiled function, since making them waits for the device.
"""

import functools
from typing import Any, NamedTuple, cast

import torch

from .. import sparse as _plain
from .._core import Error
from .._jit import F
from ..sparse import AddPlan, Pattern
from ..sparse._bounds import sampled_limit
from . import _sparse_ops
from ._custom import require_pattern, require_tensor

__all__ = [
    "SampledPlan", "add", "add_prepare", "from_matrix", "gather", "matmul", "pattern", "row_softmax", "sampled_matmul",
    "sampled_sparse_matmul", "sampled_sparse_prepare", "scatter_add", "to_dense",
]  # fmt: skip


def _outside_graphs(function: F) -> F:
    """An eager call goes straight there, so that an error names the caller's line and not PyTorch's."""
    disabled = torch.compiler.disable(function, reason="a pattern or a plan waits for the device; make it beforehand")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return (disabled if torch.compiler.is_compiling() else function)(*args, **kwargs)

    return cast(F, call)


def _analysed(op: str, pattern: Pattern) -> Pattern:
    """A compiled function can use what a pattern keeps, but cannot add to it."""
    require_pattern(op, pattern)
    pattern.transpose_with_permutation()
    _ = pattern.rows
    return pattern


@_outside_graphs
def pattern(offsets: torch.Tensor, columns: torch.Tensor, shape: tuple[int, int]) -> Pattern:
    """A checked pattern on these int32 or int64 tensors, which keeps its transposition and each entry's row."""
    require_tensor("pattern", "offsets", offsets)
    require_tensor("pattern", "columns", columns)
    return _analysed("pattern", _plain.csr(offsets, columns, columns, shape).pattern)


@_outside_graphs
def from_matrix(matrix: Any, device: torch.device | str | None = None) -> tuple[Pattern, torch.Tensor]:
    """The pattern and the values of a sparse matrix: PyTorch's, whose gradient flows on, Weft's, SciPy's or CuPy's."""
    matrix = _plain.asmatrix(matrix)
    offsets, columns, values = (
        (part if isinstance(part, torch.Tensor) else torch.from_dlpack(part)).to(device)
        for part in (matrix.offsets, matrix.columns, matrix.values)
    )
    return pattern(offsets, columns, matrix.shape), values


def matmul(pattern: Pattern, values: torch.Tensor, x: torch.Tensor, *, transpose: bool = False) -> torch.Tensor:
    """The matrix, or its transpose, times `x`. Heads of the values follow the first axis of `x`."""
    return _sparse_ops.matmul(pattern, values, x, bool(transpose))


def sampled_matmul(pattern: Pattern, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """`left @ right` at each entry. With heads, they are `[rows, heads, depth]` and `[depth, heads, columns]`."""
    return _sparse_ops.sampled_matmul(pattern, left, right)


def row_softmax(pattern: Pattern, values: torch.Tensor) -> torch.Tensor:
    """The softmax of each row's stored values."""
    return _sparse_ops.row_softmax(pattern, values)


def gather(pattern: Pattern, dense: torch.Tensor) -> torch.Tensor:
    """The element of a dense matrix at each entry."""
    return _sparse_ops.gather(pattern, dense, "add")


def scatter_add(pattern: Pattern, values: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
    """A new tensor: `dense` with each entry added to its element."""
    return _sparse_ops.scatter_add(pattern, values, dense)


def to_dense(pattern: Pattern, values: torch.Tensor, duplicates: str = "add") -> torch.Tensor:
    """With `duplicates="last"`, the last of a place's entries wins, and the others get a gradient of 0."""
    if duplicates not in ("add", "last"):
        raise Error(f"to_dense: duplicates is add or last, not {duplicates!r}")
    return _sparse_ops.to_dense(pattern, values, duplicates)


@_outside_graphs
def add_prepare(a: Pattern, b: Pattern) -> AddPlan:
    """A plan for `add`. Its `pattern` is that of the sum: the sorted union."""
    require_pattern("add_prepare", a)
    require_pattern("add_prepare", b)
    plan: AddPlan = _plain.add_prepare(a, b)
    _analysed("add_prepare", plan.pattern)
    return plan


def add(plan: AddPlan, a: torch.Tensor, b: torch.Tensor, alpha: Any = 1, beta: Any = 1) -> torch.Tensor:
    """The values of `alpha * A + beta * B`, from those of `A` and `B`. A factor is a number or a tensor."""
    if not isinstance(plan, AddPlan):
        raise Error(f"add: needs a plan from add_prepare, not {type(plan).__name__}")
    require_tensor("add", "a", a)
    require_tensor("add", "b", b)
    a, b = (x if isinstance(factor, int) and factor == 1 else x * factor for x, factor in ((a, alpha), (b, beta)))
    return _sparse_ops.add(plan.pattern, [plan.left, plan.right, *plan.sharing], a, b)


class SampledPlan(NamedTuple):
    """The patterns of a sampled product of two sparse matrices, and how many terms it and its gradients have."""

    pattern: Pattern
    a: Pattern
    b: Pattern
    transpose_a: bool
    transpose_b: bool
    #: Each count is the length of a tensor with no elements, so that `torch.compile` treats it as any other size.
    limits: list[torch.Tensor]


@_outside_graphs
def sampled_sparse_prepare(
    at: Pattern, a: Pattern, b: Pattern, *, transpose_a: bool = False, transpose_b: bool = False
) -> SampledPlan:
    """A plan for `sampled_sparse_matmul`: the product of matrices with the patterns `a` and `b`, at those of `at`."""
    at, a, b = (_analysed("sampled_sparse_prepare", one) for one in (at, a, b))
    product = at, a, b, bool(transpose_a), bool(transpose_b)
    first, second = (
        list(one.shape[::-1] if turned else one.shape) for one, turned in zip(product[1:3], product[3:], strict=True)
    )
    if first[1] != second[0] or (first[0], second[1]) != at.shape:
        raise Error(f"sampled_sparse_prepare: {first} times {second} is not a matrix of {list(at.shape)}")
    limits = [
        at.columns.new_empty(sampled_limit(where, left.transpose_with_permutation()[0] if turned else left, None), 0)
        for where, left, _, turned, _ in (product, *_sparse_ops.products_for_gradients(*product))
    ]
    return SampledPlan(*product, limits)


def sampled_sparse_matmul(plan: SampledPlan, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """From the values of two matrices, their product at each entry of `plan.pattern`, and 0 where it has none."""
    if not isinstance(plan, SampledPlan):
        raise Error(f"sampled_sparse_matmul: needs a plan from sampled_sparse_prepare, not {type(plan).__name__}")
    return _sparse_ops.sampled_sparse_matmul(
        plan.pattern, plan.a, a, plan.b, b, plan.transpose_a, plan.transpose_b, plan.limits
    )

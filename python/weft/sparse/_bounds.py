"""How large a product of two sparse matrices is. Inside `jit` the caller says; outside, it is counted first."""

from typing import Any, NamedTuple

import numpy as np

from .. import _core, _trace
from .._array import asarray
from .._jit import op
from .._tensor import Tensor, to_handle, to_size
from .._trace import refuse
from ._pattern import Pattern


class Bounds(NamedTuple):
    """The most terms in all and in a row, and perhaps the result's offsets, its entries and the most in a row."""

    terms: Any
    row_terms: Any = None
    sizes: tuple[Any, Any, Any] | None = None

    @property
    def handle(self) -> _core.ProductBounds:
        sizes = self.sizes and _core.GroupSizes(to_handle(self.sizes[0]), *map(to_size, self.sizes[1:]))
        row_terms = None if self.row_terms is None else to_size(self.row_terms)
        return _core.ProductBounds(to_size(self.terms), row_terms, sizes)


def _total_and_most(counts: Tensor) -> Tensor:
    most = counts.max() if counts.shape[0] > 0 else counts.sum()
    return Tensor(_core.stack([to_handle(counts.sum()), to_handle(most)], 0))


@op
def _terms(a: Pattern, b: Pattern) -> Any:
    return _total_and_most(Tensor(_core.sparse_product_terms(a.handle, b.handle)))


@op
def _entries(a: Pattern, b: Pattern, bounds: Bounds) -> Any:
    offsets: Any = Tensor(_core.sparse_product_offsets(a.handle, b.handle, bounds.handle))
    return offsets, _total_and_most(offsets[1:] - offsets[:-1])


@op
def _sampled_terms(pattern: Pattern, a: Pattern) -> Any:
    return Tensor(_core.sparse_sampled_terms(pattern.handle, a.handle))


def fetch(numbers: Any) -> Any:
    return np.asarray(asarray(numbers, device="cpu")).tolist()


def _require_eager() -> None:
    if _trace.is_tracing():
        raise refuse("inside weft.jit, a product of two sparse matrices needs limit=, the most terms that it may have")


def product_bounds(a: Pattern, b: Pattern, limit: Any, row_limit: Any) -> Bounds:
    if limit is not None:
        return Bounds(limit, row_limit)
    _require_eager()
    bounds = Bounds(*fetch(_terms(a, b)))
    if bounds.row_terms > _core.groups_on_chip:
        return bounds
    offsets, sizes = _entries(a, b, bounds)
    total, most = fetch(sizes)
    return bounds._replace(sizes=(offsets, total, most))


def sampled_limit(pattern: Pattern, a: Pattern, limit: Any) -> Any:
    if limit is not None:
        return limit
    _require_eager()
    return fetch(_sampled_terms(pattern, a))

"""Sorting, searching, scattering, segments, and the ops whose results have a size that depends on data."""

import operator
from typing import Any

from . import _core
from ._elementwise import TABLE
from ._jit import located_op, op
from ._states import Function, Handles, State, binary, optional
from ._tensor import Size, Tensor, to_handle, to_size
from ._trace import refuse
from ._views import to_boundary

__all__ = [
    "argsort", "check", "expand", "expand_counts", "group", "histogram", "nonzero", "offsets_of", "reduce_by_key",
    "run_length_encode", "scatter", "search", "searchsorted", "select", "sort", "sort_by_key", "unique",
]  # fmt: skip

_SCATTER_MODES = {"error": "checked", "drop": "constant", "clamp": "edge", "wrap": "repeat"}


def _tensors(handles: Handles) -> tuple[Tensor, ...]:
    return tuple(map(Tensor, handles))


def _along(x: Any, axis: int | None) -> tuple[_core.Tensor, int]:
    return (Tensor(to_handle(x)).ravel().handle, 0) if axis is None else (to_handle(x), operator.index(axis))


@op
def sort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """Sorted values. NaN is largest, and equal elements always keep their order."""
    return Tensor(_core.sort(*_along(x, axis), descending))


@op
def argsort(x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """The positions that `sort` takes its elements from."""
    return Tensor(_core.argsort(*_along(x, axis), descending))


@op
def sort_by_key(keys: Any, values: Any, axis: int = -1, *, descending: bool = False, below: Any = None) -> Any:
    """The sorted keys, and `values`, an array or a tuple of them, moved with the keys.

    `below` promises that the keys are integers from 0 to just below it, which spares passes.
    """
    state = State(values)
    bound = None if below is None else to_size(below)
    first, *rest = _core.sort_by_key(to_handle(keys), state.flatten(values), operator.index(axis), descending, bound)
    return Tensor(first), state.rebuild(rest)


@op
def search(sorted: Any, keys: Any, /, side: str = "left", *, low: Any = None, high: Any = None) -> Any:
    """Where each key would go in the last axis of `sorted`, or in its range from `low` up to `high`.

    The keys' leading axes are the other axes of `sorted`.
    """
    if side not in ("left", "right"):
        raise refuse(f"search: side is left or right, not {side!r}")
    return Tensor(_core.search(to_handle(sorted), to_handle(keys), side == "right", optional(low), optional(high)))


searchsorted = search


@located_op
def scatter(
    x: Any,
    indices: Any,
    values: Any,
    combine: Function | None = None,
    axis: int = 0,
    *,
    mode: str = "error",
    mask: Any = None,
    unique: bool = False,
) -> Any:
    """A new array: `x` with each slice of `values` combined into the slice at its index. It mirrors `gather`.

    `combine(there, arriving)` must be associative; with none, the last to arrive wins. An index outside `[0, n)` is an
    error, unless `mode` is "drop", "clamp" or "wrap", or `mask` is false there. `unique` promises distinct indices.
    """
    rule, combiner = to_boundary("scatter: mode", mode, _SCATTER_MODES), binary(combine) if combine else None
    handles = to_handle(x), to_handle(indices), to_handle(values)
    return Tensor(_core.scatter(*handles, combiner, operator.index(axis), rule, optional(mask), unique))


@located_op
def histogram(x: Any, /, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    """NumPy's counts and edges, for a number of equal bins or for an array of edges."""
    if not isinstance(bins, Size) and (isinstance(bins, Tensor) or _core.is_array(bins)):
        return _tensors(_core.histogram(to_handle(x), to_handle(bins), optional(weights)))
    if isinstance(bins, list | tuple):
        edges = _core.stack([_core.astype(to_handle(edge), _core.DType.float64) for edge in bins], 0)
        return _tensors(_core.histogram(to_handle(x), edges, optional(weights)))
    ends = None if range is None else (to_handle(range[0]), to_handle(range[1]))
    return _tensors(_core.histogram(to_handle(x), to_size(bins), ends, optional(weights)))


@located_op
def expand(offsets: Any, size: Any, /) -> Any:
    """For each of `size` entries, its segment and its position there."""
    return _tensors(_core.expand(to_handle(offsets), to_size(size)))


@located_op
def expand_counts(counts: Any, limit: Any, /) -> Any:
    """The same for segments of these lengths, which must add up to at most `limit`."""
    return _tensors(_core.expand_counts(to_handle(counts), to_size(limit)))


@located_op
def offsets_of(counts: Any, /) -> Any:
    """0, and then the running sums."""
    return Tensor(_core.offsets_of(to_handle(counts)))


@located_op
def group(
    keys: Any, values: Any, combine: Function | None = None, *, offsets: Any, below: Any, longest: Any = None
) -> Any:
    """New offsets, each segment's distinct keys in rising order, and their values, combined in order or else added.

    The keys are integers from 0 to just below `below`. `longest` promises that no segment has more entries; up to
    3,072, that spares a sort.
    """
    state, bound = State(values), None if longest is None else to_size(longest)
    combiner = state.combiner(combine or TABLE["add"])
    starts, distinct, *rest = _core.group(
        to_handle(keys), state.flatten(values), combiner, to_handle(offsets), to_size(below), bound
    )
    return Tensor(starts), Tensor(distinct), state.rebuild(rest)


@op
def select(x: Any, mask: Any, /) -> Any:
    """`x[mask]`"""
    return Tensor(_core.select(to_handle(x), to_handle(mask)))


@op
def nonzero(x: Any, /) -> Any:
    """For each axis, the coordinates of the elements that are not zero."""
    return _tensors(_core.nonzero(to_handle(x)))


@op
def reduce_by_key(keys: Any, values: Any, combine: Function = TABLE["add"], equal: Function = TABLE["equal"]) -> Any:
    """For each run of neighbouring keys that are equal: its first key, and the combination of its values."""
    state = State(values)
    first, *rest = _core.reduce_by_key(to_handle(keys), state.flatten(values), state.combiner(combine), binary(equal))
    return Tensor(first), state.rebuild(rest)


@op
def run_length_encode(x: Any, /) -> Any:
    """The value and the length of each run of equal neighbours."""
    return _tensors(_core.run_length_encode(to_handle(x)))


@op
def unique(x: Any, /, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False) -> Any:
    """NumPy's `unique`, over all axes."""
    values, *rest = _tensors(_core.unique(to_handle(x)))
    wanted = [part for part, asked in zip(rest, (return_index, return_inverse, return_counts), strict=True) if asked]
    return (values, *wanted) if wanted else values


@located_op
def check(x: Any, condition: Any, message: str, /) -> Any:
    """`x`, but wherever the result is used and `condition` is false, the call fails with this message."""
    return Tensor(_core.check(to_handle(x), to_handle(condition), message))


for _name, _method in {"argsort": argsort, "nonzero": nonzero}.items():
    setattr(Tensor, _name, _method)

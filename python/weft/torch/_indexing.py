"""Reading and writing by index tensors."""

import math
from typing import Any

import torch

import weft

from ._table import aten, cast, precise, tensor, translates

_ANY = "c8"


def _has_no_mask(_out: Any, _x: Any, indices: list[Any], *_: Any) -> bool:
    return all(index is None or index.dtype not in (torch.bool, torch.uint8) for index in indices)


def _key(indices: list[Any]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _with_an_axis(x: Any) -> Any:
    return x if x.ndim else x[None]


@translates(aten.index.Tensor, aten._unsafe_index, when=_has_no_mask, takes=_ANY)
def _index(_out: Any, x: Any, indices: list[Any]) -> Any:
    return x[_key(indices)]


@translates(aten.embedding, takes=_ANY)
def _embedding(_out: Any, table: Any, ids: Any, *_: Any) -> Any:
    return weft.gather(table, ids)


@translates(aten.index_select.default, takes=_ANY)
def _index_select(_out: Any, x: Any, axis: int, indices: Any) -> Any:
    picked = weft.gather(_with_an_axis(x), indices.ravel(), axis)
    return picked if x.ndim else picked[0]


def _corner(x: Any, shape: Any, but: int | None = None) -> Any:
    """The start of each axis, as far as a shape goes."""
    return x[tuple(slice(None if axis == but else size) for axis, size in enumerate(shape))]


def _in_range(indices: Any, size: Any) -> Any:
    """Weft's indexing counts a negative index from the end, where these ops of PyTorch's refuse it."""
    return weft.where(indices < 0, size, indices)


@translates(aten.gather.default, takes=_ANY)
def _gather(out: Any, x: Any, axis: int, indices: Any, _sparse: bool) -> Any:
    if 0 in indices.shape:
        return weft.empty(indices.shape, out.dtype)
    x, wanted = _with_an_axis(x), _with_an_axis(indices)
    picked = weft.take_along_axis(_corner(x, wanted.shape, axis % x.ndim), _in_range(wanted, x.shape[axis]), axis)
    return picked.reshape(indices.shape)


def _combined(x: Any, key: tuple[Any, ...], values: Any, combine: Any) -> Any:
    """`x` with the values combined into `x[key]`. Where the key leaves the last axes whole, they move as rows."""
    lead = len(key)
    places = weft.arange(math.prod(x.shape[:lead])).reshape(x.shape[:lead])[key]
    is_together = all(isinstance(entry, weft.Tensor) for entry in key)
    if not is_together and lead < x.ndim:
        return _combined(x, (*key, *[slice(None)] * (x.ndim - lead)), values, combine)
    rows = x.reshape(math.prod(x.shape[:lead]), *x.shape[lead:])
    return weft.scatter(rows, places, values, combine).reshape(x.shape)


def _fills_or_has_no_mask(out: Any, x: Any, indices: list[Any], values: Any, _accumulate: bool) -> bool:
    return _has_no_mask(out, x, indices) or (len(indices) == 1 and indices[0].dtype == torch.bool and values.dim() == 0)


@translates(aten.index_put.default, aten._unsafe_index_put, when=_fills_or_has_no_mask, takes="c")
def _index_put(out: Any, x: Any, indices: list[Any], values: Any, accumulate: bool) -> Any:
    key, values = _key(indices), cast(values, out.dtype)
    if indices[0] is not None and indices[0].dtype.name == "bool":
        mask = indices[0][(..., *[None] * (x.ndim - indices[0].ndim))]
        return weft.where(mask, x + values if accumulate else values, x)
    values = values.reshape(values.shape[max(values.ndim - x[key].ndim, 0) :])
    return _combined(x, key, values, weft.add) if accumulate else weft.update(x, key, values)


_COMBINERS = {"add": weft.add, "sum": weft.add, "mean": weft.add, "multiply": weft.multiply, "prod": weft.multiply}
_COMBINERS |= {"amax": weft.maximum, "amin": weft.minimum}


@translates(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce, takes="c")
def _scatter(out: Any, base: Any, axis: int, indices: Any, values: Any, how: str | None = None) -> Any:
    if 0 in indices.shape:
        return base
    x, indices, values = _with_an_axis(base), _with_an_axis(indices), tensor(values, base.dtype)
    values = _corner(values, indices.shape) if values.ndim else values
    key = [weft.iota(indices.shape, k) for k in range(x.ndim)]
    key[axis] = _in_range(indices, x.shape[axis])
    if not how and all(size == (1 if k == axis % x.ndim else x.shape[k]) for k, size in enumerate(indices.shape)):
        # One place in each line, as in a loss's gradient, is a choice that fuses with what reads it.
        place = weft.check(indices, (indices >= 0) & (indices < x.shape[axis]), "scatter: an index is out of range")
        return weft.where(weft.iota(x.shape, axis) == place, values, x).reshape(base.shape)
    result = _combined(x, tuple(key), values, _COMBINERS[how]) if how else weft.update(x, tuple(key), values)
    return result.reshape(base.shape)


translates(aten.scatter_add.default, takes="c")(lambda out, *arguments: _scatter(out, *arguments, "add"))


@translates(aten.scatter_reduce.two)
def _scatter_reduce(out: Any, x: Any, axis: int, indices: Any, values: Any, how: str, with_own: bool) -> Any:
    if not with_own:
        # Any one of the values does as the start of an extreme.
        x = _scatter(out, x, axis, indices, {"sum": 0, "mean": 0, "prod": 1}.get(how, values))
    total = _scatter(out, precise(x), axis, indices, values, how)
    if how != "mean":
        return total
    count = weft.maximum(_scatter(out, weft.full(x.shape, int(with_own), "int32"), axis, indices, 1, "add"), 1)
    return total / count if out.is_floating_point() else total // count

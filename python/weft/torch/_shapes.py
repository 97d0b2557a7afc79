"""Views, and ops that make or rearrange tensors by position."""

import itertools
import math
from typing import Any

import torch
from torch._prims_common import is_non_overlapping_and_dense_or_false

import weft

from ._table import aten, cast, prims, tensor, translates

_ANY = "c8"


def along(axis: int, rank: int, entry: Any) -> tuple[Any, ...]:
    """An index that is `entry` at one axis."""
    return (slice(None),) * (axis % rank) + (entry,)


def _slice(start: Any, end: Any, step: Any) -> slice:
    return slice(start, None if isinstance(end, int) and end >= 2**62 else end, step)


@translates(aten.sym_size.int, takes=_ANY)
def _size(_out: Any, x: Any, axis: int) -> Any:
    return x.shape[axis]


@translates(aten.sym_numel.default, takes=_ANY)
def _count(_out: Any, x: Any) -> Any:
    return x.size


@translates(aten.view.default, aten._unsafe_view, takes=_ANY)
def _reshape(_out: Any, x: Any, shape: list[Any]) -> Any:
    return weft.reshape(x, shape)


@translates(
    aten.view.dtype, when=lambda out, x, _: out.shape == x.shape and torch.bool not in (out.dtype, x.dtype), takes="8"
)
def _reinterpret(out: Any, x: Any, _dtype: Any) -> Any:
    return weft.bitcast(x, out.dtype)


@translates(aten.permute, takes=_ANY)
def _permute(_out: Any, x: Any, axes: list[int]) -> Any:
    return weft.permute_dims(x, axes) if axes else x


@translates(aten.expand, takes=_ANY)
def _expand(_out: Any, x: Any, shape: list[Any], _implicit: bool) -> Any:
    kept = [x.shape[k - len(shape)] if isinstance(size, int) and size == -1 else size for k, size in enumerate(shape)]
    return weft.broadcast_to(x, kept)


@translates(prims.broadcast_in_dim, takes=_ANY)
def _broadcast_in_dim(_out: Any, x: Any, shape: list[Any], axes: list[int]) -> Any:
    return weft.broadcast_to(x[tuple(slice(None) if axis in axes else None for axis in range(len(shape)))], shape)


@translates(aten.unsqueeze, takes=_ANY)
def _unsqueeze(_out: Any, x: Any, axis: int) -> Any:
    return weft.expand_dims(x, axis)


@translates(aten.squeeze.dims, aten.squeeze.dim, prims.squeeze, takes=_ANY)
def _squeeze(_out: Any, x: Any, axes: Any) -> Any:
    return weft.squeeze(
        x, [axis for axis in ([axes] if isinstance(axes, int) else axes) if x.ndim and x.shape[axis] == 1]
    )


@translates(aten.slice.Tensor, takes=_ANY)
def _narrow(_out: Any, x: Any, axis: int, start: Any, end: Any, step: Any) -> Any:
    return x[along(axis, x.ndim, _slice(start, end, step))]


@translates(aten.select.int, takes=_ANY)
def _select(_out: Any, x: Any, axis: int, index: Any) -> Any:
    return x[along(axis, x.ndim, index)]


@translates(aten.split_with_sizes, takes=_ANY)
def _split(_out: Any, x: Any, sizes: list[Any], axis: int) -> Any:
    ends = list(itertools.accumulate(sizes))
    return [x[along(axis, x.ndim, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True)]


@translates(aten.diagonal.default, takes=_ANY)
def _diagonal(_out: Any, x: Any, offset: int, first: int, second: int) -> Any:
    pair = [first % x.ndim, second % x.ndim]
    return weft.diagonal(x.transpose([axis for axis in range(x.ndim) if axis not in pair] + pair), offset)


@translates(aten.unfold, takes=_ANY)
def _unfold(_out: Any, x: Any, axis: int, size: Any, step: int) -> Any:
    if x.ndim == 0:
        return weft.broadcast_to(x, [size])
    axis %= x.ndim
    shape = [*x.shape[:axis], (x.shape[axis] - size) // step + 1, *x.shape[axis + 1 :], size]
    return weft.view(x, shape, lambda *p: (*p[:axis], p[axis] * step + p[-1], *p[axis + 1 : -1]))


def _lies_within(_out: Any, x: Any, shape: list[Any], strides: list[Any], offset: Any) -> bool:
    """Whether a strided view sees only the elements of a row-major tensor that starts its storage."""
    last = (offset or 0) + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    return bool(x.is_contiguous() and x.storage_offset() == 0 and last < x.numel())


@translates(aten.as_strided, when=_lies_within, takes=_ANY)
def _as_strided(_out: Any, x: Any, shape: list[Any], strides: list[Any], offset: Any) -> Any:
    return weft.view(x.ravel(), shape, lambda *p: [(offset or 0) + sum(map(math.prod, zip(p, strides, strict=True)))])


@translates(aten.flip, prims.rev, takes=_ANY)
def _flip(_out: Any, x: Any, axes: list[int]) -> Any:
    return weft.flip(x, axes) if x.ndim and axes else x


@translates(aten.cat.default, takes=_ANY)
def _concatenate(out: Any, parts: list[Any], axis: int) -> Any:
    # PyTorch lets an empty tensor of one axis stand among any others.
    return weft.concat([cast(part, out.dtype) for part in parts if part.ndim == out.dim()], axis)


@translates(aten.repeat, takes=_ANY)
def _tile(_out: Any, x: Any, repetitions: list[Any]) -> Any:
    return weft.tile(x, repetitions)


def _padded(x: Any, widths: list[Any], boundary: str, value: Any = 0) -> Any:
    """The widths go from the last axis to the first, and may be negative."""
    pairs = [(0, 0)] * (x.ndim - len(widths) // 2) + list(zip(widths[::2], widths[1::2], strict=True))[::-1]
    sizes = [low + size + high for size, (low, high) in zip(x.shape, pairs, strict=True)]
    return weft.window(x, [-low for low, _ in pairs], sizes, boundary, value)


translates(aten.constant_pad_nd, takes=_ANY)(lambda _out, x, widths, value: _padded(x, widths, "constant", value))
for _name, _boundary in (("reflection", "mirror"), ("replication", "edge")):
    translates(*(getattr(aten, f"{_name}_pad{rank}d") for rank in (1, 2, 3)), takes=_ANY)(
        lambda _out, x, widths, boundary=_boundary: _padded(x, widths, boundary)
    )


@translates(aten.slice_scatter, takes=_ANY)
def _slice_scatter(out: Any, x: Any, part: Any, axis: int, start: Any, end: Any, step: Any) -> Any:
    return weft.update(x, along(axis, x.ndim, _slice(start, end, step)), cast(part, out.dtype))


@translates(aten.slice_backward, takes=_ANY)
def _slice_gradient(out: Any, part: Any, shape: list[Any], axis: int, start: Any, end: Any, step: Any) -> Any:
    """With no step it is a window, which fuses with its readers."""
    if step != 1:
        return _slice_scatter(out, weft.zeros(shape, out.dtype), part, axis, start, end, step)
    first = max(start + shape[axis], 0) if start < 0 else min(start, shape[axis])
    return weft.window(part, [-first if k == axis % part.ndim else 0 for k in range(part.ndim)], shape, "constant", 0)


@translates(aten.select_scatter, takes=_ANY)
def _select_scatter(out: Any, x: Any, part: Any, axis: int, index: Any) -> Any:
    return weft.update(x, along(axis, x.ndim, index), cast(part, out.dtype))


@translates(aten.diagonal_scatter, takes=_ANY)
def _diagonal_scatter(out: Any, x: Any, part: Any, *where: int) -> Any:
    result = x.copy()
    _diagonal(out, result, *where)[...] = cast(part, out.dtype)
    return result


translates(aten.tril, takes="c")(lambda _out, x, diagonal: weft.tril(x, diagonal))
translates(aten.triu, takes="c")(lambda _out, x, diagonal: weft.triu(x, diagonal))


@translates(aten.full.default, takes=_ANY)
def _full(out: Any, shape: list[Any], value: Any, *_: Any) -> Any:
    return weft.full(shape, value, out.dtype)


@translates(aten.full_like, when=lambda out, *_: is_non_overlapping_and_dense_or_false(out), takes=_ANY)
def _full_like(out: Any, x: Any, value: Any, *_: Any) -> Any:
    return weft.full(x.shape, value, out.dtype)


@translates(aten.scalar_tensor, takes=_ANY)
def _scalar(out: Any, value: Any, *_: Any) -> Any:
    return tensor(value, out.dtype)


@translates(
    aten.empty.memory_format, aten.empty_strided, aten.empty_permuted,
    when=lambda out, *_: is_non_overlapping_and_dense_or_false(out), takes=_ANY,
)  # fmt: skip
def _empty(out: Any, shape: list[Any], *_: Any) -> Any:
    return weft.empty(shape, out.dtype)


@translates(prims.iota)
def _iota(_out: Any, length: Any, start: Any, step: Any, *_: Any) -> Any:
    return (
        weft.arange(start, start + length * step, step) if isinstance(step, int) else weft.arange(length) * step + start
    )

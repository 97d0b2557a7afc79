"""Ops that rearrange elements, and reading and writing by index."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from . import _core
from ._jit import located_op, op
from ._tensor import Size, Tensor, to_handle, to_indices, to_sequence, to_shape, to_size
from ._trace import refuse

__all__ = [
    "broadcast_arrays", "broadcast_to", "concat", "concatenate", "diagonal", "expand_dims", "flip", "gather",
    "matrix_transpose", "moveaxis", "pad", "permute_dims", "repeat", "reshape", "roll", "split", "squeeze", "stack",
    "swapaxes", "take", "take_along_axis", "tile", "transpose", "unstack", "update", "view", "window",
]  # fmt: skip

_BOUNDARIES = dict(_core.Boundary.__members__)
_PAD_MODES = {"constant": "constant", "edge": "edge", "wrap": "repeat", "reflect": "mirror"}
_GATHER_MODES = {"error": "checked", "fill": "constant", "drop": "constant", "clamp": "edge", "wrap": "repeat"}


def to_boundary(what: str, given: str, names: dict[str, str] | None = None) -> _core.Boundary:
    choices = names or {name: name for name in _BOUNDARIES}
    if given not in choices:
        raise refuse(f"{what} is one of {', '.join(choices)}, not {given!r}")
    return _BOUNDARIES[choices[given]]


def _axis(axis: Any) -> int | None:
    return None if axis is None else operator.index(axis)


def _axes(axes: Any) -> list[int] | None:
    return None if axes is None else [operator.index(axis) for axis in to_sequence(axes)]


@op
def window(
    x: Any,
    offsets: Any,
    sizes: Any,
    boundary: str = "constant",
    value: Any = 0,
    *,
    strides: Any = None,
    permutation: Any = None,
) -> Any:
    """A view whose element `i` along each axis is `x[offset + i * stride]`, with a boundary rule outside `x`.

    The rule is "constant" (reads `value`), "edge", "repeat", "mirror" or "unchecked". Offsets are signed integers,
    run-time ones included, or integer arrays of rank 0. `permutation` then reorders the axes. A slice of the window
    keeps the bounds of the whole of `x`; a write to it drops what falls outside.
    """
    starts = [to_handle(offset) for offset in to_sequence(offsets)]
    steps = [] if strides is None else to_shape(strides)
    rule = to_boundary("window: boundary", boundary)
    return Tensor(
        _core.window(to_handle(x), starts, to_shape(sizes), rule, to_handle(value), steps, _axes(permutation) or [])
    )


@located_op
def view(x: Any, shape: Any, index_map: Callable[..., Any], boundary: str = "checked", value: Any = 0) -> Any:
    """The general view: element `(i, j, ...)` is `x[index_map(i, j, ...)]`. The map may use + - * // and %."""
    sizes = to_shape(shape)
    coordinates = to_shape(index_map(*(Size(_core.Size.axis(k)) for k in range(len(sizes)))))
    return Tensor(
        _core.view(to_handle(x), sizes, coordinates, to_boundary("view: boundary", boundary), to_handle(value))
    )


@op
def broadcast_to(x: Any, /, shape: Any) -> Any:
    return Tensor(_core.broadcast_to(to_handle(x), to_shape(shape)))


@op
def broadcast_arrays(*arrays: Any) -> Any:
    return [Tensor(handle) for handle in _core.broadcast_arrays([to_handle(array) for array in arrays])]


@op
def reshape(x: Any, /, shape: Any) -> Any:
    return Tensor(to_handle(x)).reshape(shape)


@op
def permute_dims(x: Any, /, axes: Any = None) -> Any:
    return Tensor(to_handle(x)).transpose(() if axes is None else axes)


transpose = permute_dims


@op
def swapaxes(x: Any, /, axis1: int, axis2: int) -> Any:
    return Tensor(to_handle(x)).swapaxes(axis1, axis2)


@op
def matrix_transpose(x: Any, /) -> Any:
    return Tensor(to_handle(x)).mT


@op
def moveaxis(x: Any, /, source: int, destination: int) -> Any:
    return Tensor(_core.moveaxis(to_handle(x), operator.index(source), operator.index(destination)))


@op
def expand_dims(x: Any, /, axis: int = 0) -> Any:
    return Tensor(_core.expand_dims(to_handle(x), operator.index(axis)))


@op
def squeeze(x: Any, /, axis: Any = None) -> Any:
    return Tensor(_core.squeeze(to_handle(x), _axes(axis)))


@op
def flip(x: Any, /, axis: Any = None) -> Any:
    return Tensor(_core.flip(to_handle(x), _axes(axis)))


@op
def diagonal(x: Any, /, offset: int = 0) -> Any:
    """A diagonal of the last two axes."""
    return Tensor(_core.diagonal(to_handle(x), to_size(offset)))


@op
def split(x: Any, /, sections: Any, axis: int = 0) -> Any:
    """That many equal parts, or the parts between the given positions."""
    if not isinstance(sections, Sequence):
        return [Tensor(part) for part in _core.split(to_handle(x), operator.index(sections), operator.index(axis))]
    first = moveaxis(x, axis, 0)
    return [moveaxis(first[start:stop], 0, axis) for start, stop in zip([0, *sections], [*sections, None], strict=True)]


@op
def unstack(x: Any, /, axis: int = 0) -> Any:
    return tuple(moveaxis(x, axis, 0))


@op
def roll(x: Any, /, shift: Any, axis: Any = None) -> Any:
    handle, shifts = to_handle(x), to_sequence(shift)
    axes = [None] if axis is None else to_sequence(axis)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise refuse(f"roll: {len(shifts)} shifts do not match {len(axes)} axes")
    for k in range(max(len(shifts), len(axes))):
        handle = _core.roll(handle, to_handle(shifts[k % len(shifts)]), _axis(axes[k % len(axes)]))
    return Tensor(handle)


@op
def pad(x: Any, /, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    """NumPy's `pad`, with the modes "constant", "edge", "wrap" and "reflect"."""
    handle, given = to_handle(x), to_sequence(pad_width)
    pairs = [to_shape(pair) for pair in (given if given and isinstance(given[0], Sequence) else [given])]
    if any(len(pair) not in (1, 2) for pair in pairs):
        raise refuse("pad: a width is one number, or a pair of the counts before and after")
    widths = [(pair[0], pair[-1]) for pair in pairs] * (len(handle.shape()) if len(pairs) == 1 else 1)
    return Tensor(_core.pad(handle, widths, to_boundary("pad: mode", mode, _PAD_MODES), to_handle(constant_values)))


@op
def tile(x: Any, repetitions: Any, /) -> Any:
    return Tensor(_core.tile(to_handle(x), to_shape(repetitions)))


@op
def repeat(x: Any, repeats: int, /, axis: int | None = None) -> Any:
    return Tensor(_core.repeat(to_handle(x), to_size(repeats), _axis(axis)))


@op
def concat(arrays: Sequence[Any], /, axis: int | None = 0) -> Any:
    parts = arrays if axis is not None else [reshape(array, -1) for array in arrays]
    return Tensor(_core.concat([to_handle(part) for part in parts], _axis(axis) or 0))


concatenate = concat


@op
def stack(arrays: Sequence[Any], /, axis: int = 0) -> Any:
    return Tensor(_core.stack([to_handle(array) for array in arrays], operator.index(axis)))


@located_op
def gather(x: Any, indices: Any, axis: int = 0, *, mode: str = "error", fill_value: Any = 0, mask: Any = None) -> Any:
    """The slices of `x` at these indices along an axis.

    An index outside `[0, n)`, a negative one included, is an error, unless `mode` is "fill", "clamp" or "wrap". Where
    `mask` is false the index is ignored and the result is `fill_value`.
    """
    rule, keep = to_boundary("gather: mode", mode, _GATHER_MODES), None if mask is None else to_handle(mask)
    return Tensor(
        _core.gather(to_handle(x), to_handle(indices), operator.index(axis), rule, to_handle(fill_value), keep)
    )


@located_op
def take(x: Any, indices: Any, /, axis: int | None = None) -> Any:
    return Tensor(_core.take(to_handle(x), to_handle(indices), _axis(axis)))


@located_op
def take_along_axis(x: Any, indices: Any, /, axis: int = -1) -> Any:
    return Tensor(_core.take_along_axis(to_handle(x), to_handle(indices), operator.index(axis)))


@located_op
def update(x: Any, index: Any, value: Any, /) -> Any:
    """A new array: `x` with `x[index]` replaced. Write the index with `numpy.s_[...]`."""
    return Tensor(_core.update(to_handle(x), to_indices(index), to_handle(value)))

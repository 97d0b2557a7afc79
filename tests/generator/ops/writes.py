"""Writes to parts of tensors. Most end up in the input that they started from, which makes them writes in place."""

import numpy as np

import weft

from ..rules import monotone, promising, sums
from ..table import idiom, op
from .dtypes import NUMBERS
from .indexing import draw_array_key
from .views import RANKS, draw_key, draw_window


def _write(d, name, x, *operands, **options):
    result = d.step(name, x, *operands, **options)
    if d.chance(0.8):
        d.overwrites[result.ref] = d.overwrites.get(x.ref, x.ref)
    return result


def _target(d, *args, **options):
    """Most often an input, or what has been written to one."""
    x = d.tensor(*args, **options)
    if x.ref in d.overwrites or x.value.counted or d.chance(0.3):
        return x
    return d.input(x.dtype, x.dims)


def _value_for(d, part):
    """Something to store in that part of a tensor, which may be computed from what it holds."""
    if d.chance(0.2):
        return d.number(part.dtype)
    if part.ndim and d.chance(0.3):
        return d.step("flip", part, axis=d.axis(part))
    return d.beside(part)


def _assign(x, value, key):
    x = x.copy()
    x[key] = value
    return x


def _draw_write(d, name):
    x = _target(d, ranks=range(1, 6))
    key = draw_array_key(d, x) if x.size and d.chance(0.3) else draw_key(d, x)
    _write(d, name, x, _value_for(d, d.step("getitem", x, key=key)), key=key)


op("assign", monotone, _assign)(_draw_write)
op("update", monotone, lambda x, value, key: weft.update(x, key, value))(_draw_write)


def _accumulate(x, value, key):
    x = x.copy()
    x[key] += value
    return x


@op("accumulate", sums, _accumulate)
def _draw_accumulate(d, name):
    x = _target(d, NUMBERS, RANKS)
    key = draw_key(d, x)
    _write(d, name, x, d.beside(d.step("getitem", x, key=key)), key=key)


def _assign_window(x, value, **options):
    x = x.copy()
    weft.window(x, **options)[...] = value
    return x


@op("assign_window", promising(lambda *_, strides=(), **__: 0 not in strides, monotone), _assign_window)
def _draw_assign_window(d, name):
    x = _target(d, ranks=range(1, 5))
    options = draw_window(d, x)
    _write(d, name, x, _value_for(d, d.step("window", x, **options)), **options)


def _assemble(first, second, axis):
    """Fills a tensor of unspecified contents with two interleaved parts."""
    shape = [*first.shape]
    shape[axis] *= 2
    whole = weft.empty(shape, first.dtype)
    for start, part in enumerate((first, second)):
        weft.moveaxis(whole, axis, 0)[start::2] = weft.moveaxis(weft.asarray(part), axis, 0)
    return whole


@op("interleave", monotone, _assemble)
def _interleave(d, name):
    x = d.tensor(ranks=RANKS)
    d.step(name, x, d.shaped(x.dtype, x.dims), axis=d.randrange(x.ndim))


@idiom
def _assign_by_mask(d):
    x = _target(d, ranks=RANKS)
    mask = d.shaped(np.bool_, x.dims[: d.randint(1, x.ndim)])
    _write(d, "assign", x, d.number(x.dtype), key=mask)


@idiom
def _shift(d):
    x = _target(d, ranks=RANKS)
    by, before = d.choice([1, 1, 2, 4, 16, 33]), [slice(None)] * d.randrange(x.ndim)
    keys = [(*before, slice(by, None)), (*before, slice(None, -by))]
    d.shuffle(keys)
    name = "accumulate" if x.dtype in NUMBERS and d.chance(0.3) else "assign"
    _write(d, name, x, d.step("getitem", x, key=keys[0]), key=keys[1])


@idiom
def _swap_parts(d):
    x = _target(d, ranks=RANKS, filled=True)
    axis = d.randrange(x.ndim)
    keys = [(*[slice(None)] * axis, d.input("int64", None, "below", x.dims[axis])) for _ in range(2)]
    first, second = (d.step("getitem", x, key=key) for key in keys)
    _write(d, "assign", _write(d, "assign", x, second, key=keys[0]), first, key=keys[1])


@idiom
def _onto_itself(d):
    side = d.size(int(d.elements**0.5))
    x = d.input(d.dtype(NUMBERS), (*[2] * d.chance(0.2), side, side))
    name, options = d.choice([("matrix_transpose", {}), ("flip", {"axis": -1}), ("roll", {"shift": 1, "axis": -2})])
    moved = d.step(name, x, **options)
    _write(d, d.choice(["assign", "accumulate"]), x, moved, key=...)

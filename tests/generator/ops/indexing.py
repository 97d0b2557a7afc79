"""Gathers, scatters and histograms."""

import math

import numpy as np
from checks import FLOATS, INTEGERS

import weft

from ..data import draw_shape
from ..rules import exact, monotone, promising, sums
from ..table import idiom, op
from ..values import require
from .combiners import COMBINERS, combined, draw_combiner
from .dtypes import REALS
from .views import RANKS, draw_slice


def _index_shape(d, x, axis):
    others = [size for k, size in enumerate(x.shape) if k != axis]
    return draw_shape(d, min(d.choice([0, 1, 1, 1, 1, 1, 2, 2]), 9 - x.ndim), d.room(*others))


@op("modulo_size", exact, lambda x, size: x.astype("int64") % size)
def _modulo_size(d, name):
    d.step(name, d.tensor(INTEGERS, exact=True), size=d.choice(d.tensor(ranks=RANKS).dims))


def _draw_indices(d, x, axis, recipe):
    """An input, or indices that the program computes."""
    shape, end = _index_shape(d, x, axis), x.dims[axis]
    if recipe == "distinct":
        return d.indices((d.size(x.shape[axis] - 1),), end, recipe)
    if d.chance(0.7) or not x.shape[axis]:
        return d.indices(shape, end, recipe)
    small = [y for y in d.pool if y.dtype in INTEGERS and y.size <= 2 * math.prod(shape) and y.ndim + x.ndim <= 9]
    if small and d.chance(0.7):
        source = d.choice(small)
    else:
        source = d.step("arange", d.randint(-2, 2), stop=math.prod(shape), step=d.choice([1, 1, 2]), dtype="int32")
    return source if recipe == "around" else d.step("modulo_size", source, size=end)


@op("gather", monotone)
def _gather(d, name):
    x = d.tensor(ranks=RANKS)
    axis = d.choice([0, d.randrange(x.ndim)])
    mode = d.choice(["error", "error", "fill", "clamp", "wrap"]) if x.shape[axis] else "fill"
    indices = _draw_indices(d, x, axis, "below" if mode == "error" else "around")
    mask = {"mask": d.beside(indices, np.bool_)} if d.chance(0.25) else {}
    d.step(name, x, indices=indices, axis=axis, mode=mode, **mask, **d.some(fill_value=d.number(x.dtype)))


@op("take", monotone, lambda x, indices, axis: weft.take(x, indices, axis))
def _take(d, name):
    x = d.tensor(ranks=RANKS, filled=True)
    axis = d.randrange(x.ndim)
    indices = _draw_indices(d, x, axis, "either_end")
    d.step(name, x, indices=indices, axis=axis if d.chance(0.8) else None)


@op("take_along_axis", monotone, lambda x, indices, axis: weft.take_along_axis(x, indices, axis))
def _take_along_axis(d, name):
    x = d.tensor(ranks=RANKS, filled=True)
    axis = d.randrange(x.ndim)
    dims = [dim if d.chance(0.85) else 1 for dim in x.dims]
    dims[axis] = d.choice([x.dims[axis], 1, d.size(x.shape[axis])])
    d.step(name, x, indices=d.indices(dims, x.dims[axis], "either_end"), axis=axis)


def draw_array_key(d, x):
    """A key with index arrays on some axes."""
    chosen = d.sample(range(x.ndim), d.randint(1, min(x.ndim, 3)))
    shape = draw_shape(d, d.randint(1, 2), d.room(*(size for k, size in enumerate(x.shape) if k not in chosen)))
    return tuple(
        d.indices([n if d.chance(0.85) else 1 for n in shape], dim, "either_end")
        if k in chosen
        else draw_slice(d, size)
        for k, (size, dim) in enumerate(zip(x.shape, x.dims, strict=True))
    )


@idiom
def _index_by_arrays(d):
    x = d.tensor(ranks=range(1, 6), filled=True)
    d.step("getitem", x, key=draw_array_key(d, x))


def _scatter(x, values, indices, combine, **options):
    return weft.scatter(x, indices, values, combine and COMBINERS[combine].function, **options)


def _scattered(call):
    indices = call.options["indices"]
    if call.options["unique"]:
        require(np.unique(indices).size == indices.size and call.options["mode"] in ("error", "drop"), "repeats")
    return combined(call) if call.options["combine"] else monotone(call)


@op("scatter", _scattered, _scatter)
def _draw_scatter(d, name):
    combine = draw_combiner(d, tuples=False) if d.chance(0.75) else None
    x = d.tensor(COMBINERS[combine or "last"].members[0], range(1, 7), exact=combine not in (None, "add"))
    if d.chance(0.3) and not x.value.counted:
        x = d.input(x.dtype, (d.size(d.choice([8, 1100])), *x.dims[1:][: x.size < 300]))
    axis, unique = d.choice([0, d.randrange(x.ndim)]), d.chance(0.15)
    mode = d.choice(["error", "error", "drop", *["clamp", "wrap"] * (not unique)]) if x.shape[axis] else "drop"
    indices = _draw_indices(d, x, axis, "distinct" if unique else "below" if mode == "error" else "around")
    dims = (*x.dims[:axis], *indices.dims, *x.dims[axis + 1 :])
    values = d.shaped(x.dtype, dims if d.chance(0.85) else dims[d.randint(0, len(dims)) :])
    mask = {"mask": d.beside(indices, np.bool_)} if d.chance(0.25) else {}
    result = d.step(name, x, values, indices=indices, combine=combine, axis=axis, mode=mode, unique=unique, **mask)
    if d.chance(0.5):
        d.overwrites[result.ref] = d.overwrites.get(x.ref, x.ref)


def _histogram(*weights, of, bins, ends=None):
    counts, edges = weft.histogram(of, bins, ends, weights=weights[0] if weights else None)
    return edges, counts


def _has_exact_edges(*weights, of, bins, ends=None):
    return (np.diff(bins.astype(float)) >= 0).all() if ends is None else int(bins).bit_count() == 1


@op("histogram", promising(_has_exact_edges, sums), _histogram)
def _draw_histogram(d, name):
    x = d.tensor(REALS, exact=True)
    weights = [d.shaped(d.dtype([np.int32, np.float32, np.float64]), x.dims)] if d.chance(0.4) else []
    if d.chance(0.6):
        d.steps(name, *weights, of=x, bins=2 ** d.randint(0, 12), ends=d.choice([(-4, 4), (0, 2), (-1.0, 127.0)]))
    else:
        edges = d.step("sort", d.input(d.dtype([np.int32, *FLOATS]), (d.size(70) + 2,), "dyadic"))
        d.steps(name, *weights, of=x, bins=edges)

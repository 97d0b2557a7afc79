"""Shapes of program that the passes look for, and that single random steps would seldom make."""

import numpy as np
from checks import FLOATS, INTEGERS

from ..table import idiom
from ..values import require
from .dtypes import NUMBERS, REALS
from .folds import draw_axes
from .views import BOUNDARIES, RANKS


@idiom
def _stencil(d):
    x = d.tensor(NUMBERS, range(1, 4), filled=True)
    boundary = d.choice(BOUNDARIES)
    for _ in range(d.choice([1, 1, 2])):
        total = x
        for _ in range(d.randint(1, 4)):
            offsets = [d.choice([-2, -1, -1, 0, 0, 1, 1, 2]) for _ in x.shape]
            neighbour = d.step("window", x, offsets=offsets, sizes=x.dims, boundary=boundary)
            total = d.step(d.choice(["add", "subtract"]), total, neighbour)
        x = total


@idiom
def _sweeps(d):
    """Statistics of rows that are fed back into those rows, all exact."""
    x = d.tensor(REALS, RANKS, filled=True)
    axis = d.choice([-1, d.axis(x), d.sample(range(x.ndim), d.randint(1, x.ndim))])
    for _ in range(d.randint(1, 3)):
        statistic = d.step(d.choice(["sum", "max", "max", "min"]), x, axis=axis, keepdims=True)
        x = d.step(d.choice(["subtract", "add", "minimum"]), x, statistic)
    if d.chance(0.5):
        d.step(d.choice(["sum", "max"]), x, axis=axis)


@idiom
def _fold_and_rejoin(d):
    """Any fold, whose result meets something from before it."""
    x = d.tensor(REALS, RANKS, filled=True)
    name = d.choice(["sum", "sum", "max", "min", "argmax", "any", "cumsum", "cummax", "sort"])
    if name in ("cumsum", "cummax", "sort"):
        y = d.step(name, x, axis=d.axis(x))
    else:
        y = d.step(name, x, axis=d.choice([d.axis(x), d.axis(x), None]), keepdims=True)
    for _ in range(d.randint(0, 2)):
        y = d.step("flip", y, axis=d.axis(y)) if d.chance(0.4) else d.step("add", y, d.beside(y))
    name, earlier = d.choice(["add", "maximum"]), d.shaped(y.dtype, x.dims) if d.chance(0.5) else x
    require((earlier.dtype, y.dtype) != (np.uint64, np.int64), "no common dtype")
    d.step(name, earlier, y)


@idiom
def _siblings(d):
    """Several reductions of one tensor."""
    x = d.tensor(REALS, RANKS, exact=True, filled=True)
    options = draw_axes(d, x)
    for name in d.sample(["sum", "max", "min", "argmax", "any"], d.randint(2, 3)):
        d.step(name, x, **(options if d.chance(0.8) else draw_axes(d, x)))


@idiom
def _softmax_typed_out(d):
    x = d.tensor(FLOATS, RANKS, filled=True)
    over = {"axis": d.axis(x), "keepdims": True}
    weights = d.step("exp", d.step("subtract", x, d.step("max", x, **over)))
    weights = d.step("divide", weights, d.step("sum", weights, **over))
    if d.chance(0.6):
        d.step("sum", d.step("multiply", weights, d.beside(x)), **over)


@idiom
def _embedding_bag(d):
    width = d.size(140)
    table = d.input(d.dtype(NUMBERS), (max(d.size(200), 1), width))
    ids = d.indices((d.size(2 * d.room(width)),), table.dims[0])
    rows = d.step("gather", table, indices=ids)
    if d.chance(0.4):
        rows = d.step("multiply", rows, d.input(rows.dtype, (ids.dims[0], 1)))
    name = d.choice(["sum", "sum", "max" if rows.dtype in REALS else "sum"])
    d.step(name, rows, axis=0, offsets=d.offsets(ids.dims[0]))


@idiom
def _segment_sweeps(d):
    """Statistics of segments that are fed back to their entries."""
    x = d.tensor(REALS, range(1, 3))
    offsets = d.offsets(x.dims[0])
    segments, _ = d.steps("expand", offsets, x.dims[0])
    for _ in range(d.randint(1, 2)):
        statistic = d.step(d.choice(["sum", "max"]), x, axis=0, offsets=offsets)
        x = d.step("subtract", x, d.step("gather", statistic, indices=segments))
    if d.chance(0.6):
        d.step("sum", x, axis=0, offsets=offsets)


@idiom
def _outer(d):
    """Two results meet along different axes."""
    x, y = (d.tensor(NUMBERS, range(1, 3)) for _ in range(2))
    y = d.step("getitem", y, key=(*[0] * (y.ndim - 1) * bool(y.size), slice(d.size(d.room(*x.shape) + 4))))
    x = d.step("getitem", x, key=(..., *[None] * y.ndim))
    d.step(d.choice(["add", "multiply"]), x, d.step("astype", y, dtype=x.dtype.name))


@idiom
def _transposed_sum(d):
    x = d.tensor(NUMBERS, range(2, 5))
    order = d.sample(range(x.ndim), x.ndim)
    other = d.shaped(x.dtype, [x.dims[order.index(axis)] for axis in range(x.ndim)])
    d.step("add", x, d.step("permute_dims", other, axes=order))


@idiom
def _diamonds(d):
    """A long chain in which each value is used twice."""
    x = d.tensor(INTEGERS, exact=True)
    earlier = [x]
    for _ in range(d.choice([3, 6, 12]) if x.size < 5000 else 3):
        other = d.choice(earlier[-3:])
        if x.ndim and d.chance(0.3):
            other = d.step("roll", other, shift=d.choice([1, -1, 3]), axis=d.axis(x))
        earlier.append(d.step(d.choice(["add", "multiply", "bitwise_xor", "subtract"]), earlier[-1], other))


@idiom
def _sort_and_move(d):
    x = d.tensor(REALS, RANKS, exact=True)
    axis = d.axis(x)
    order = d.step("argsort", x, axis=axis, descending=d.chance(0.5))
    d.step("take_along_axis", d.shaped(d.dtype(), x.dims), indices=order, axis=axis)


@idiom
def _unpack_nibbles(d):
    x = d.tensor([np.uint8], range(1, 4), exact=True, filled=True, recipe="any")
    halves = d.step("stack", d.step("bitwise_and", x, 15), d.step("bitwise_right_shift", x, 4), axis=-1)
    d.step("astype", d.step("reshape", halves, shape=(*x.dims[:-1], -1)), dtype=d.dtype(FLOATS).name)

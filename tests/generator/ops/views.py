"""Ops that rearrange elements, and those that make tensors from their positions."""

import numpy as np
from checks import DTYPES, FLOATS

import weft

from ..rules import exact, monotone
from ..table import op
from ..values import epsilon, require, rounded, wide
from .dtypes import COMPUTED

RANKS = range(1, 9)
BOUNDARIES = ["constant", "edge", "repeat", "mirror"]


def draw_slice(d, size):
    def bound():
        if d.chance(0.1):
            return d.input("int64", None, "small")
        return d.choice([1, 2, -1, -2, 4, 8, size // 2, d.randint(-size - 1, size + 1)])

    if d.chance(0.35):
        return slice(None)
    start, stop = (bound() if d.chance(0.45) else None for _ in range(2))
    if all(isinstance(end, int) for end in (start, stop)) and not range(size)[start:stop] and d.chance(0.9):
        stop = None
    return slice(start, stop, d.choice([None, None, None, None, 2, 2, 3, -1, -1, -2]))


def draw_key(d, x):
    """Slices, integers, new axes and an ellipsis."""
    key = []
    for size, dim in zip(x.shape, x.dims, strict=True):
        if size and d.chance(0.15):
            given = [d.randrange(-size, size), d.input("int64", None, "either_end", dim), d.indices((), dim)]
            key.append(d.choice(given))
        else:
            key.append(draw_slice(d, size))
    if x.ndim < 7 and d.chance(0.15):
        key.insert(d.randint(0, len(key)), None)
    if key and d.chance(0.1):
        key[d.randrange(len(key))] = ...
    return tuple(key)


@op("getitem", monotone, lambda x, key: x[key])
def _getitem(d, name):
    x = d.tensor(ranks=RANKS)
    d.step(name, x, key=draw_key(d, x))


def draw_window(d, x):
    def offset(size, dim):
        if d.chance(0.25):
            return d.input(*d.choice([("int64", None), ("int32", ()), ("int64", ())]), "either_end", dim + 3)
        return d.choice([0, 0, 1, -1, 2, -2, -4, 8, d.randint(-3 * size, 3 * size)])

    def extent(size, dim):
        return d.choice([dim, dim, dim + 2, dim + d.randint(-min(size, 3), 3), d.size(size + 2)])

    options = {
        "offsets": [offset(*pair) for pair in zip(x.shape, x.dims, strict=True)],
        "sizes": [extent(*pair) if x.ndim < 5 else pair[1] for pair in zip(x.shape, x.dims, strict=True)],
        "boundary": d.choice(BOUNDARIES) if x.size else "constant",
    }
    if d.chance(0.25):
        options["strides"] = [d.choice([1, 1, 2, 3, -1]) for _ in x.shape]
    if d.chance(0.15):
        options["permutation"] = d.sample(range(x.ndim), x.ndim)
    return options


@op("window", monotone)
def _window(d, name):
    x = d.tensor(ranks=RANKS)
    if d.chance(0.1) and min(x.shape) >= 2:
        offsets = [d.randint(0, 2) for _ in x.shape]
        d.step(name, x, offsets=offsets, sizes=[dim + -2 for dim in x.dims], boundary="unchecked")
    else:
        d.step(name, x, **draw_window(d, x), **d.some(value=d.number(x.dtype)))


def _view(x, shape, terms, **options):
    def index_map(*axes):
        sums = [sum(k * i for k, i in zip(factors, axes, strict=True)) + start for factors, start, _, _ in terms]
        divided = [total // divisor for total, (_, _, divisor, _) in zip(sums, terms, strict=True)]
        return [c if period is None else c % period for c, (_, _, _, period) in zip(divided, terms, strict=True)]

    return weft.view(x, shape, index_map, **options)


@op("view", monotone, _view)
def _draw_view(d, name):
    x = d.tensor(ranks=range(1, 4), filled=True)
    shape = [*d.sample(x.dims, d.randint(1, x.ndim)), *([d.randint(1, 4)] * d.chance(0.4))]
    terms = [
        (
            [d.choice([0, 0, 0, 1, 1, 1, -1, 2, 3]) for _ in shape],
            d.randint(-3, 3),
            d.choice([1, 1, 1, 2, 3, 4]),
            d.choice([None, None, None, dim, 2, 5, 8]),
        )
        for dim in x.dims
    ]
    d.step(name, x, shape=shape, terms=terms, boundary=d.choice(BOUNDARIES), **d.some(value=d.number(x.dtype)))


@op("reshape", monotone)
def _reshape(d, name):
    x = d.tensor(ranks=range(8), filled=True)
    first = d.randint(0, max(x.ndim - 1, 0))
    end = d.randint(min(first + 1, x.ndim), x.ndim)
    count = int(np.prod(x.shape[first:end]))
    parts = [-1, *([d.choice([k for k in range(1, 130) if count % k == 0][-6:])] * d.chance(0.7))]
    d.shuffle(parts)
    d.step(name, x, shape=(*x.dims[:first], *parts, *x.dims[end:]))


@op("permute_dims", monotone)
def _permute(d, name):
    x = d.tensor(ranks=RANKS[1:])
    d.step(name, x, axes=d.sample(range(x.ndim), x.ndim))


@op("matrix_transpose", monotone)
def _transpose(d, name):
    d.step(name, d.tensor(ranks=RANKS[1:]))


@op("swapaxes moveaxis", monotone)
def _two_axes(d, name):
    x = d.tensor(ranks=RANKS[1:])
    names = ("axis1", "axis2") if name == "swapaxes" else ("source", "destination")
    d.step(name, x, **dict(zip(names, d.sample(range(x.ndim), 2), strict=True)))


@op("expand_dims flip", monotone)
def _one_axis(d, name):
    x = d.tensor(ranks=range(1, 8))
    d.step(name, x, axis=d.axis(x))


@op("squeeze", monotone)
def _squeeze(d, name):
    x = d.tensor(ranks=RANKS, filled=True)
    axis = d.randrange(x.ndim)
    d.step(name, d.step("getitem", x, key=(*[slice(None)] * axis, slice(-1, None))), axis=axis)


@op("diagonal", monotone)
def _diagonal(d, name):
    d.step(name, d.tensor(ranks=RANKS[1:]), offset=d.randint(-2, 2))


@op("tril triu", monotone)
def _triangle(d, name):
    d.step(name, d.tensor(ranks=RANKS[1:]), k=d.choice([0, 0, 1, -1, 5, -33]))


@op("broadcast_to", monotone)
def _broadcast(d, name):
    x = d.tensor(ranks=range(7))
    if d.chance(0.5):
        x = d.step("expand_dims", x, axis=d.randint(0, x.ndim))
    shape = [d.size(d.room(*x.shape)), *x.dims]
    if 1 in x.shape and not x.value.counted:
        shape[1 + x.shape.index(1)] = shape[0]
        del shape[0]
    d.step(name, x, shape=shape)


@op("broadcast_arrays", monotone)
def _broadcast_arrays(d, name):
    x = d.tensor()
    d.steps(name, x, d.beside(x))


@op("split", monotone)
def _split(d, name):
    x = d.tensor(ranks=RANKS)
    axis = d.axis(x)
    equal = [parts for parts in (2, 3, 4) if x.shape[axis] % parts == 0]
    cuts = sorted(d.randint(0, x.shape[axis]) for _ in range(d.randint(1, 2)))
    d.steps(name, x, sections=d.choice([*equal, cuts]), axis=axis)


@op("unstack", monotone)
def _unstack(d, name):
    x = d.tensor(ranks=range(1, 7))
    axis = d.randint(0, x.ndim)
    d.steps(name, d.input(x.dtype, (*x.dims[:axis], d.randint(1, 4), *x.dims[axis:])), axis=axis)


def _part_count(d):
    return d.choice([1, 2, 2, 2, 2, 3, 3, 4, 8, 9])


@op("concat", monotone, lambda *parts, axis: weft.concat(parts, axis))
def _concat(d, name):
    x = d.tensor(ranks=RANKS)
    axis, parts = d.randrange(x.ndim), [x]
    for _ in range(_part_count(d) - 1):
        length = d.choice([x.dims[axis], d.size(x.shape[axis] + 3)])
        parts.append(d.shaped(x.dtype, (*x.dims[:axis], length, *x.dims[axis + 1 :])))
    d.shuffle(parts)
    d.step(name, *parts, axis=axis)


@op("stack", monotone, lambda *parts, axis: weft.stack(parts, axis))
def _stack(d, name):
    x = d.tensor(ranks=range(8))
    d.step(name, x, *(d.shaped(x.dtype, x.dims) for _ in range(_part_count(d) - 1)), axis=d.randint(0, x.ndim))


@op("pad", monotone)
def _pad(d, name):
    x = d.tensor(ranks=range(1, 5))
    widths = [[d.choice([0, 0, 1, 2, 3, 8]) for _ in range(2)] for _ in x.shape]
    mode = d.choice(["constant", "edge", "wrap", "reflect"]) if x.size else "constant"
    d.step(name, x, pad_width=widths, mode=mode, **d.some(constant_values=d.number(x.dtype)))


@op("roll", monotone)
def _roll(d, name):
    x = d.tensor(ranks=RANKS)
    shift = d.choice([1, -1, 4, d.randint(-999, 999), d.input("int64", None, "dyadic"), d.input("int32", (), "dyadic")])
    d.step(name, x, shift=shift, axis=d.axis(x) if d.chance(0.8) else None)


@op("tile", monotone, lambda x, repetitions: weft.tile(x, repetitions))
def _tile(d, name):
    x = d.tensor()
    d.step(name, x, repetitions=[d.choice([1, 1, 2, 3]) for _ in range(d.randint(1, 2))])


@op("repeat", monotone, lambda x, repeats, axis: weft.repeat(x, repeats, axis))
def _repeat(d, name):
    x = d.tensor(ranks=RANKS)
    d.step(name, x, repeats=d.choice([0, 1, 2, 2, 3, 4]), axis=d.axis(x) if d.chance(0.8) else None)


@op("zeros ones full iota", exact)
def _create(d, name):
    x, dtype = d.tensor(ranks=RANKS), d.dtype()
    extra = {"full": {"fill_value": d.number(dtype)}, "iota": {"axis": d.axis(x)}}
    d.step(name, shape=x.dims, dtype=dtype.name, **extra.get(name, {}))


@op("zeros_like ones_like full_like", exact)
def _create_like(d, name):
    x = d.tensor(exact=True)
    d.step(name, x, **({"fill_value": d.number(x.dtype)} if name == "full_like" else {}))


@op("arange", exact)
def _arange(d, name):
    x, start = d.tensor(ranks=RANKS), d.choice([0, 0, 1, -3])
    ends, step = (start, d.choice(x.dims) + start), d.choice([1, 1, 1, 2, -1, -3])
    d.step(name, ends[step < 0], stop=ends[step > 0], step=step, dtype=d.dtype(COMPUTED).name)


@op("eye", exact)
def _eye(d, name):
    x = d.tensor(ranks=RANKS[1:])
    d.step(name, *x.dims[-2:], k=d.randint(-2, 2), dtype=d.dtype(DTYPES).name)


def _spaced(call):
    start, stop = (x.data for x in call.operands)
    require(np.isfinite([start, stop]).all(), "an end that is not finite")
    true = np.linspace(start, stop, call.options["num"], endpoint=call.options["endpoint"])
    return [rounded(call.results[0], wide(true), 4 * epsilon(np.float64) * (abs(start) + abs(stop)), True)]


@op("linspace", _spaced)
def _linspace(d, name):
    ends = [d.number(np.float32, special=False) for _ in range(2)]
    d.step(name, *ends, num=d.choice(d.tensor(ranks=RANKS).dims), endpoint=d.chance(0.5), dtype=d.dtype(FLOATS).name)

"""Awkward sizes, and the recipes that fill inputs. Most give numbers whose sums are exact in any order."""

import math

import ml_dtypes
import numpy as np
from checks import is_exact

from .values import require

# Vector widths, warps, tiles, and the lengths at which codegen/ changes its schedule.
EDGES = [2**k for k in range(2, 19)] + [24, 48, 96, 192, 248, 384, 1536, 3072]
PRIMES = [2, 3, 5, 7, 11, 13, 19, 37, 53, 67, 101, 139, 211, 331, 769, 1543, 2999, 6151, 12289, 24593, 49157, 196613]


def draw_size(rng, limit, large=False):
    """A size that is at most about `limit`, and if `large`, not far below it."""
    luck = rng.random()
    if luck < 0.08:
        return 0 if luck < 0.015 else 1
    least = limit // 4 if large else 0
    edges, primes = ([n for n in sizes if least <= n <= limit] for sizes in (EDGES, PRIMES))
    if luck < 0.6 and edges:
        return rng.choice(edges) + rng.choice([-1, 0, 0, 1])
    if luck < 0.7 and primes:
        return rng.choice(primes)
    size = rng.randint(least, max(limit, 2)) if large or luck < 0.8 else rng.randint(2, min(max(limit, 2), 9))
    return max(size // 8 * 8 if size > 8 and rng.random() < 0.5 else size, 1)


def draw_shape(rng, rank, elements):
    shape = []
    for left in reversed(range(rank)):
        limit = int(elements ** (1.5 / (left + 1.5)))
        shape.append(draw_size(rng, limit, large=left == 0 or rng.random() < 0.3))
        elements = max(elements // max(shape[-1], 1), 1)
    rng.shuffle(shape)
    return tuple(shape)


def extremes(dtype):
    if dtype.kind == "b":
        return [False, True]
    if is_exact(dtype):
        limits = np.iinfo(dtype)
        return [limits.min, limits.min + 1, limits.max, limits.max - 1, limits.max // 2 + 1, 0, limits.bits]
    limits = ml_dtypes.finfo(dtype)
    return [math.nan, math.inf, -math.inf, -0.0, -0.0, 0.0, float(limits.min), float(limits.smallest_subnormal)]


def _small(rng, shape, dtype, most=4):
    return rng.integers(0 if dtype.kind in "bu" else -most, 2 if dtype.kind == "b" else most + 1, shape)


def _dyadic(rng, shape, dtype):
    return _small(rng, shape, dtype, 100) if is_exact(dtype) else _small(rng, shape, dtype, 31) / 8


def _sprinkled(rng, array, choices):
    chance = rng.choice([0.3, min(2 / max(array.size, 1), 0.3)])
    return np.where(rng.random(array.shape) < chance, rng.choice(np.array(choices, array.dtype), array.shape), array)


def _special(rng, shape, dtype):
    return _sprinkled(rng, np.asarray(_small(rng, shape, dtype)).astype(dtype), extremes(dtype))


def _any(rng, shape, dtype):
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return _small(rng, shape, dtype) if dtype.kind == "b" else rng.standard_normal(shape)


def _factors(rng, shape, dtype):
    """Products of many of these neither vanish nor overflow."""
    if is_exact(dtype):
        return _small(rng, shape, dtype) | 1
    rare = rng.random(shape) * math.prod(shape) < 8
    return rng.choice([-1.0, 1.0], shape) * np.where(rare, rng.choice([0.5, 2.0], shape), 1)


def _runs(rng, shape, dtype):
    changes = rng.random(math.prod(shape)) < rng.choice([0.0003, 0.02, 0.3, 0.9])
    return (np.cumsum(changes) % (2 if dtype.kind == "b" else 5)).reshape(shape)


def _below(rng, shape, dtype, end):
    require(end > 0 or 0 in shape, "an index needs an element")
    spread = rng.integers(0, max(end, 1), shape)
    crowded = np.where(rng.random(shape) < 0.9, rng.integers(max(end, 1)), spread)
    return [spread, spread, crowded, np.sort(spread, None).reshape(shape)][rng.integers(4)]


def _around(rng, shape, dtype, end):
    near = np.asarray(rng.integers(0 if dtype.kind == "u" else -end - 2, 2 * end + 3, shape)).astype(dtype)
    return _sprinkled(rng, near, extremes(dtype)) if rng.random() < 0.3 else near


def _distinct(rng, shape, dtype, end):
    require(math.prod(shape) <= end, "too few places")
    return rng.choice(end, shape, replace=False)


def _offsets(rng, shape, dtype, end):
    require(shape[0] > 1 or (shape[0] == 1 and end == 0), "entries need a segment")
    cuts = _below(rng, shape, dtype, end + 1) if rng.random() < 0.8 else np.linspace(0, end, shape[0]).astype(int)
    cuts[0], cuts[-1] = 0, end
    return np.sort(cuts)


def _cells(rng, height, width, entries):
    """The rows and columns of a tidy pattern. Its offsets and its columns get the same ones from one seed."""
    return np.divmod(np.sort(_distinct(rng, (entries,), None, height * width)), max(width, 1))


# These suit any input; the rest keep a promise, or make an op exact.
GENERAL = {"small": _small, "dyadic": _dyadic, "special": _special, "any": _any}
RECIPES = GENERAL | {
    "halves": lambda rng, shape, dtype: rng.integers(-2, 3, shape) / 2,
    "positive": lambda rng, shape, dtype: np.abs(_dyadic(rng, shape, dtype)) + (dtype.kind != "b"),
    "signs": lambda rng, shape, dtype: rng.choice([-1, 1, 0], shape, p=[0.499, 0.499, 0.002]),
    "rare": lambda rng, shape, dtype: rng.random(shape) < rng.choice([0, 0.001, 0.05, 0.5, 0.97, 1]),
    "factors": _factors,
    "runs": _runs,
    "below": _below,
    "either_end": lambda rng, shape, dtype, end: _below(rng, shape, dtype, end) - end * rng.integers(0, 2, shape),
    "around": _around,
    "distinct": _distinct,
    "offsets": _offsets,
    "tidy_offsets": lambda rng, shape, dtype, *sizes: np.searchsorted(_cells(rng, *sizes)[0], np.arange(shape[0])),
    "tidy_columns": lambda rng, shape, dtype, *sizes: _cells(rng, *sizes)[1],
}


def fill(node):
    """The array or the number for an `Input` whose sizes have been resolved."""
    rng, dtype, shape = np.random.default_rng(node.seed), np.dtype(node.dtype), node.shape or ()
    require(min((*shape, *node.bounds, 0)) >= 0, "a size is negative")

    def make(dtype):
        return np.asarray(RECIPES[node.recipe](rng, shape, dtype, *node.bounds)).astype(dtype)

    if dtype.kind == "c":
        array = np.empty(shape, dtype)
        array.real, array.imag = make(array.real.dtype), make(array.real.dtype)
    else:
        array = make(dtype)
    return array.item() if node.shape is None else node.layout.imposed_on(array)

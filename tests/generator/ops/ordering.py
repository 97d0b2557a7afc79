"""Sorts, searches, groups, and the selections whose sizes depend on data."""

import numpy as np
from checks import INTEGERS

import weft

from ..data import draw_shape
from ..rules import exact, monotone, promising
from ..table import idiom, op
from ..values import wide
from .combiners import combined, combining, draw_state
from .dtypes import COMPUTED, ORDERED
from .views import RANKS


@op("sort argsort", exact)
def _sort(d, name):
    x = d.tensor(ORDERED, RANKS, exact=True, recipe=d.choice([None, "any"]))
    d.step(name, x, axis=d.axis(x) if d.chance(0.9) else None, descending=d.chance(0.4))


def _keys_fit(*_, keys, below=None, **__):
    return below is None or (keys.dtype.kind in "iu" and ((keys >= 0) & (keys < below)).all())


@op("sort_by_key", promising(_keys_fit, monotone), lambda *xs, keys, **options: weft.sort_by_key(keys, xs, **options))
def _sort_by_key(d, name):
    x, options = d.tensor(ranks=RANKS), {"descending": d.chance(0.4)}
    if d.chance(0.4):
        options["below"] = max(d.size(d.choice([4, 300, 70_000])), 1)
        keys = d.indices(x.dims, options["below"])
    else:
        keys = d.shaped(d.dtype(ORDERED), x.dims)
    others = [d.beside(x, d.dtype()) for _ in range(d.choice([0, 0, 1, 3]))]
    d.steps(name, x, *others, keys=keys, axis=d.axis(x), **options)


def _is_sorted(rows, keys, **_):
    return rows.ndim and np.array_equal(np.sort(wide(rows)), wide(rows), equal_nan=True)


@op("search", promising(_is_sorted, exact))
def _search(d, name):
    rows = d.step("sort", d.tensor(ORDERED, range(1, 4), exact=True))
    keys = d.shaped(rows.dtype, (*rows.dims[:-1], *draw_shape(d, d.randint(0, 2), d.room(*rows.shape[:-1]))))
    ends = {end: d.indices(keys.dims, rows.dims[-1] + 1) for end in ("low", "high") if d.chance(0.2)}
    d.step(name, rows, keys, side=d.choice(["left", "right"]), **ends)


def _draw_mask(d, x):
    if x.dtype in ORDERED and x.value.exact and d.chance(0.4):
        return d.step(d.choice(["greater", "not_equal"]), x, d.number(x.dtype, special=False))
    return d.shaped(np.bool_, x.dims[: d.randint(1, x.ndim)], d.choice([None, "rare"]))


@op("select", monotone, lambda *xs, mask: [weft.select(x, mask) for x in xs], counts=True)
def _select(d, name):
    x = d.tensor(ranks=RANKS)
    d.steps(name, x, *[d.shaped(d.dtype(), x.dims) for _ in range(d.randint(0, 1))], mask=_draw_mask(d, x))


@op("mask_last_axis", monotone, lambda x, mask: x[..., mask], counts=True)
def _mask_last_axis(d, name):
    x = d.tensor(ranks=RANKS)
    d.step(name, x, mask=d.shaped(np.bool_, x.dims[-1:]))


@op("nonzero run_length_encode", exact, counts=True)
def _of_runs(d, name):
    d.steps(name, d.tensor(COMPUTED, range(1, 4), exact=True, recipe="runs"))


@op("unique", exact, counts=True)
def _unique(d, name):
    wanted = d.some(return_index=True, return_inverse=True, return_counts=True)
    d.steps(name, d.tensor(ORDERED, exact=True), **wanted)


@op("reduce_by_key", combined, combining(lambda xs, combine, keys: weft.reduce_by_key(keys, xs, combine)), counts=True)
def _reduce_by_key(d, name):
    combine, members = draw_state(d, 1)
    keys = d.shaped(d.dtype(COMPUTED), members[0].dims, d.choice(["runs", "runs", None]))
    d.steps(name, *members, combine=combine, keys=keys)


def _segments_fit(*_, offsets, longest, **__):
    return longest is None or np.diff(offsets.astype(int)).max(initial=0) <= longest


_group = combining(lambda xs, combine, keys, **options: weft.group(keys, xs, combine, **options))


@op("group", promising(_segments_fit, combined), _group, counts=True)
def _draw_group(d, name):
    combine, members = draw_state(d, d.choice([1, 1, 1, 2]))
    entries, below = members[0].dims[0], max(d.size(d.choice([4, 100, 70_000])), 1)
    offsets = d.offsets(entries)
    most = int(np.diff(offsets.value.data).max())
    longest = d.choice([None, most, most, most + 7, max(most, 3072)])
    keys = d.input(d.dtype([dtype for dtype in INTEGERS if np.iinfo(dtype).max > below]), (entries,), "below", below)
    d.steps(name, *members, combine=combine, keys=keys, offsets=offsets, below=below, longest=longest)


@idiom
def _select_and_fold(d):
    x = d.tensor(ORDERED, RANKS)
    kept = d.step("select", x, mask=_draw_mask(d, x))
    d.step(d.choice(["sum", "cumsum", "cummax", "sort", "flip", *["max", "argmin"] * bool(kept.size)]), kept, axis=0)

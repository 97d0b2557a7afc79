"""Reductions and scans, over axes and over segments."""

import numpy as np
from checks import FLOATS, INTEGERS

import weft

from ..rules import exact, monotone, products, promising, sums
from ..table import op
from . import formulas
from .combiners import combined, combining, draw_initial, draw_state
from .dtypes import COMPUTED, INEXACT, ORDERED
from .views import RANKS


def _segments(d, x, axis):
    return {"axis": axis % x.ndim, "offsets": d.offsets(x.dims[axis])}


def draw_axes(d, x):
    """The options that say what a reduction runs over."""
    luck, keep = d.random(), {"keepdims": d.chance(0.4)}
    if luck < 0.22:
        return _segments(d, x, d.choice([0, d.axis(x)]))
    if luck < 0.35:
        return {"axis": None} | keep
    return {"axis": d.sample(range(x.ndim), d.randint(1, x.ndim)) if luck < 0.5 else d.axis(x)} | keep


def _reduction(names, dtypes, rule, **needs):
    @op(names, rule)
    def draw(d, name):
        x = d.tensor(dtypes, RANKS, **needs)
        correction = d.some(correction=1) if name in ("var", "std") else {}
        d.step(name, x, **draw_axes(d, x), **correction)


_reduction("sum", COMPUTED, sums)
_reduction("prod", COMPUTED, products, exact=True, recipe="factors")
_reduction("min max", ORDERED, monotone, filled=True)
_reduction("argmin argmax", ORDERED, exact, exact=True, filled=True)
_reduction("any all", COMPUTED, exact, exact=True, recipe="rare")
_reduction("mean", [*INEXACT, np.int32, np.bool_], formulas.mean)
_reduction("var", [*INEXACT, np.int16], formulas.var)
_reduction("std", FLOATS, formulas.std)
_reduction("logsumexp", FLOATS, formulas.logsumexp, filled=True)


def _along(d, x):
    axis = d.axis(x)
    return _segments(d, x, axis) if d.chance(0.2) else {"axis": axis}


def _running(names, dtypes, rule, **needs):
    @op(names, rule)
    def draw(d, name):
        x = d.tensor(dtypes, RANKS, **needs)
        d.step(name, x, **_along(d, x), reverse=d.chance(0.3))


_running("cumsum", COMPUTED, sums)
_running("cumprod", COMPUTED, products, exact=True, recipe="factors")
_running("cummax cummin", ORDERED, monotone)
_running("logcumsumexp", FLOATS, formulas.logcumsumexp)


def _draw_softmax(d, name):
    x = d.tensor(FLOATS, RANKS, filled=True)
    d.step(name, x, **_along(d, x))


op("softmax", formulas.softmax)(_draw_softmax)
op("log_softmax", formulas.log_softmax)(_draw_softmax)


def _draw_norm(d, name):
    x = d.tensor(FLOATS, RANKS)
    affine = [d.shaped(x.dtype, x.dims[-1:]) for _ in range(d.randint(0, 1 + (name == "layer_norm")))]
    d.step(name, x, *affine, eps=d.choice([2.0**-16, 0.5]), axis=d.choice([-1, d.axis(x), (-1, -2)[: x.ndim]]))


op("layer_norm", formulas.layer_norm)(_draw_norm)
op("rms_norm", formulas.rms_norm)(_draw_norm)


@op("cross_entropy", formulas.cross_entropy, lambda x, labels, **options: weft.cross_entropy(x, labels, **options))
def _cross_entropy(d, name):
    x = d.tensor(FLOATS, RANKS, filled=True)
    axis = d.axis(x) % x.ndim
    labels = d.indices((*x.dims[:axis], *x.dims[axis + 1 :]), x.dims[axis])
    d.step(name, x, labels=labels, axis=axis, ignore_index=d.choice([-100, 0]))


@op("reduce", combined, combining(lambda xs, combine, **options: weft.reduce(xs, combine, **options)))
def _reduce(d, name):
    combine, members = draw_state(d, RANKS)
    options = draw_axes(d, members[0])
    gaps = "offsets" in options and 0 in np.diff(options["offsets"].value.data)
    if gaps or not members[0].size or d.chance(0.3):
        options["init"] = draw_initial(d, members)
    d.steps(name, *members, combine=combine, **options)


@op("scan", combined, combining(lambda xs, combine, **options: weft.scan(xs, combine, **options)))
def _scan(d, name):
    combine, members = draw_state(d, RANKS)
    options = _along(d, members[0]) | d.some(initial=draw_initial(d, members))
    d.steps(name, *members, combine=combine, reverse=d.chance(0.3), **options)


@op("scan_by_heads", combined, combining(lambda xs, combine, heads, **o: weft.scan_by_heads(xs, heads, combine, **o)))
def _scan_by_heads(d, name):
    combine, members = draw_state(d, RANKS)
    heads = d.beside(members[0], d.dtype([np.bool_, np.int32, np.uint8]), "rare")
    d.steps(name, *members, combine=combine, heads=heads, **d.some(initial=draw_initial(d, members)))


@op("scan_by_key", combined, combining(lambda xs, combine, keys, **o: weft.scan_by_key(keys, xs, combine, **o)))
def _scan_by_key(d, name):
    combine, members = draw_state(d, RANKS)
    keys = d.shaped(d.dtype(COMPUTED), members[0].dims, d.choice(["runs", "runs", None]))
    d.steps(name, *members, combine=combine, keys=keys, **d.some(initial=draw_initial(d, members)))


@op("expand", exact)
def _expand(d, name):
    size = d.choice(d.tensor(ranks=RANKS).dims)
    d.steps(name, d.offsets(size), size)


def _draw_counts(d):
    most = d.choice([2, 5, 40, 300])
    return d.input(d.dtype(INTEGERS[1:4]), (d.size(2 * d.elements // most),), "below", most)


@op("offsets_of", exact)
def _offsets_of(d, name):
    d.step(name, _draw_counts(d))


@op("expand_counts", promising(lambda counts, limit: limit < 2**22, exact), counts=True)
def _expand_counts(d, name):
    counts = _draw_counts(d)
    d.steps(name, counts, int(counts.value.data.sum()) + d.choice([0, 1, 100, 5000]))

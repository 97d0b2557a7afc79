"""Reductions, normalisations, scans and sorts."""

import functools
from collections.abc import Callable
from typing import Any

import torch

import weft

from ._shapes import along
from ._table import arguments_of, aten, cast, in_combiner, precise, prims, refusal, translated, translates


def _axes(x: Any, axes: Any) -> Any:
    """To PyTorch, no axes means all of them, and a tensor of no axes has an axis 0."""
    return None if x.ndim == 0 or axes in ([], ()) else axes


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def translate(out: Any, x: Any, *rest: Any) -> Any:
        # The overloads over all axes take only a dtype.
        axes, keep = rest[:2] if len(rest) > 1 else (None, False)
        converts = function in (weft.sum, weft.prod, weft.mean)
        return function(cast(x, out.dtype) if converts else x, axis=_axes(x, axes), keepdims=keep)

    return translate


translates(aten.sum.default, aten.sum.dim_IntList, takes="c")(_reduction(weft.sum))
translates(aten.mean.default, aten.mean.dim, takes="c")(_reduction(weft.mean))
translates(aten.prod.default, aten.prod.dim_int, takes="c")(_reduction(weft.prod))
translates(aten.amax, aten.max.default)(_reduction(weft.max))
translates(aten.amin, aten.min.default)(_reduction(weft.min))
translates(aten.argmax)(_reduction(weft.argmax))
translates(aten.argmin)(_reduction(weft.argmin))
translates(aten.logsumexp.default)(_reduction(weft.logsumexp))


@translates(aten.any.default, aten.any.dim, aten.any.dims)
def _any(_out: Any, x: Any, axes: Any = None, keep: bool = False) -> Any:
    return x != 0 if axes == [] else weft.any(x, axis=_axes(x, axes), keepdims=keep)


@translates(prims.sum, takes="c")
def _prims_sum(out: Any, x: Any, axes: list[int], _dtype: Any) -> Any:
    return cast(x, out.dtype).sum(axes) if axes else x


for _op, _pair in ((aten.max.dim, (weft.max, weft.argmax)), (aten.min.dim, (weft.min, weft.argmin))):
    translates(_op)(lambda _out, x, axis, keep, pair=_pair: [f(x, axis=_axes(x, axis), keepdims=keep) for f in pair])


@translates(aten.var.correction)
def _variance(_out: Any, x: Any, axes: Any, correction: Any, keep: bool) -> Any:
    return weft.var(precise(x), axis=_axes(x, axes), correction=1 if correction is None else correction, keepdims=keep)


@translates(aten.var_mean.correction)
def _variance_and_mean(out: Any, x: Any, axes: Any, correction: Any, keep: bool) -> Any:
    return _variance(out, x, axes, correction, keep), weft.mean(precise(x), axis=_axes(x, axes), keepdims=keep)


def _on_a_line(function: Callable[..., Any]) -> Callable[..., Any]:
    """For an op along one axis, which PyTorch also allows on a tensor that has none."""

    @functools.wraps(function)
    def translate(out: Any, x: Any, *rest: Any) -> Any:
        if x.ndim:
            return function(out, x, *rest)
        results = function(out, x[None], *rest)
        return [result[0] for result in results] if isinstance(results, list | tuple) else results[0]

    return translate


def _over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    return _on_a_line(
        lambda out, x, axis, *_: x if 0 in x.shape[axis:][:1] else function(cast(x, out.dtype), axis=axis)
    )


translates(aten._softmax)(_over_rows(weft.softmax))
translates(aten.cumsum.default, takes="c")(_over_rows(weft.cumsum))
translates(aten.cumprod.default, takes="c")(_over_rows(weft.cumprod))
translates(aten.logcumsumexp.default)(_over_rows(weft.logcumsumexp))


def _running_extreme(beats: Callable[..., Any], _out: Any, x: Any, axis: int) -> Any:
    """The later of equal elements wins, and NaN beats all else."""

    def combine(earlier: Any, later: Any) -> Any:
        wins = beats(later[0], earlier[0]) | weft.isnan(later[0])
        return weft.where(wins, later[0], earlier[0]), weft.where(wins, later[1], earlier[1])

    return weft.scan((x, weft.iota(x.shape, axis)), combine, axis)


translates(aten.cummax.default)(_on_a_line(functools.partial(_running_extreme, weft.greater_equal)))
translates(aten.cummin.default)(_on_a_line(functools.partial(_running_extreme, weft.less_equal)))


def _is_scalar_code(_out: Any, body: Any, xs: list[Any], captured: list[Any]) -> bool:
    """Whether a combiner is elementwise ops on its operands and on numbers, and on nothing else."""
    steps = [node for node in body.nodes if node.op not in ("placeholder", "output")]
    return (
        not any(isinstance(value, torch.Tensor) for value in captured)
        and all(x.shape == xs[0].shape for x in xs)
        and all(_is_elementwise(node.target) and refusal(node) is None for node in steps)
    )


def _is_elementwise(op: Any) -> bool:
    conversions = (aten._to_copy.default, prims.convert_element_type.default, aten.scalar_tensor.default)
    return op in conversions or torch.Tag.pointwise in getattr(op, "tags", ())


@translates(torch.ops.higher_order.associative_scan, when=_is_scalar_code, takes="c")
def _associative_scan(_out: Any, body: Any, xs: list[Any], sizes: list[Any]) -> Any:
    def combine(earlier: Any, later: Any) -> Any:
        values = dict(zip(body.find_nodes(op="placeholder"), (*earlier, *later, *sizes), strict=True))
        for node in body.nodes:
            if node.op == "call_function":
                values[node] = translated(node, torch.fx.node.map_arg(arguments_of(node), values.get))
        return tuple(values[node] for node in body.output_node().args[0])

    with in_combiner():
        return weft.scan(tuple(xs), combine, 0)


def _sorted(x: Any, axis: int, descending: bool) -> Any:
    return weft.sort_by_key(x, weft.iota(x.shape, axis), axis, descending=descending)


translates(aten.sort.default)(_on_a_line(lambda _out, x, axis, descending: _sorted(x, axis, descending)))
translates(aten.sort.stable)(_on_a_line(lambda _out, x, _stable, axis, descending: _sorted(x, axis, descending)))


@translates(aten.topk)
@_on_a_line
def _top(_out: Any, x: Any, count: Any, axis: int, largest: bool, _sorted_too: bool) -> Any:
    return [part[along(axis, x.ndim, slice(count))] for part in _sorted(x, axis, largest)]


@translates(aten.searchsorted.Tensor, aten.searchsorted.Scalar, when=lambda _out, *given: given[-1] is None)
def _search(_out: Any, ordered: Any, keys: Any, _narrow: bool, right: bool, side: str | None, _sorter: Any) -> Any:
    return weft.search(ordered, keys, "right" if right or side == "right" else "left")


@translates(aten.bucketize)
def _bucketize(_out: Any, keys: Any, ordered: Any, _narrow: bool, right: bool) -> Any:
    return weft.search(ordered, keys, "right" if right else "left")

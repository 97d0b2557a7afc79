"""Reductions and scans."""

import operator
from collections.abc import Callable
from typing import Any

from . import _core
from ._dtypes import to_dtype
from ._elementwise import TABLE
from ._jit import located_op, op
from ._states import Function, State, binary, optional
from ._tensor import Tensor, to_handle, to_sequence

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "cross_entropy", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "layer_norm", "log_softmax", "logcumsumexp", "logsumexp", "max", "mean", "min",
    "prod", "reduce", "rms_norm", "scan", "scan_by_heads", "scan_by_key", "softmax", "std", "sum", "var",
]  # fmt: skip


def _axes(axis: Any, offsets: Any = None) -> _core.Axes:
    if offsets is not None:
        return _core.Axes(operator.index(0 if axis is None else axis), to_handle(offsets))
    return _core.Axes() if axis is None else _core.Axes([operator.index(entry) for entry in to_sequence(axis)])


@op
def reduce(
    xs: Any, combine: Function, init: Any = None, axis: Any = None, offsets: Any = None, *, keepdims: bool = False
) -> Any:
    """Combines `init` with the elements along the axes, in row-major order.

    `xs` is an array or a tuple of arrays, and `combine(earlier, later)` takes and returns scalars in the same form.
    It must be associative, and need not commute. Without `init` the axes must not be empty.
    With `offsets`, each segment of one axis, by default the first, gives a result.
    """
    state = State(xs)
    return state.rebuild(
        _core.reduce(state.flatten(xs), state.combiner(combine), state.seed(init), _axes(axis, offsets), keepdims)
    )


@op
def scan(
    xs: Any, combine: Function, axis: int = -1, reverse: bool = False, initial: Any = None, offsets: Any = None
) -> Any:
    """Combines each element with all before it; see `reduce` for `xs` and `combine`.

    With `initial` the scan is exclusive: it starts from that state, and leaves each element itself out. With
    `offsets` each segment is scanned apart.
    """
    state = State(xs)
    return state.rebuild(
        _core.scan(
            state.flatten(xs),
            state.combiner(combine),
            operator.index(axis),
            reverse,
            state.seed(initial),
            optional(offsets),
        )
    )


@op
def scan_by_heads(values: Any, heads: Any, combine: Function = TABLE["add"], initial: Any = None) -> Any:
    """A scan along the last axis that starts afresh wherever `heads` is not zero."""
    state = State(values)
    return state.rebuild(
        _core.scan_by_heads(state.flatten(values), to_handle(heads), state.combiner(combine), state.seed(initial))
    )


@op
def scan_by_key(
    keys: Any, values: Any, combine: Function = TABLE["add"], equal: Function = TABLE["equal"], initial: Any = None
) -> Any:
    """A scan along the last axis that starts afresh wherever `equal(previous key, key)` is false."""
    state = State(values)
    return state.rebuild(
        _core.scan_by_key(
            to_handle(keys), state.flatten(values), state.combiner(combine), binary(equal), state.seed(initial)
        )
    )


def _publish(function: Function, name: str, doc: str) -> Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    setattr(Tensor, name, function)
    return op(function)


def _converting(dtype: Any, x: Any, compute: Callable[[_core.Tensor], _core.Tensor]) -> Tensor:
    if dtype is None:
        return Tensor(compute(to_handle(x)))
    return Tensor(compute(_core.astype(to_handle(x), to_dtype(dtype)))).astype(dtype)


def _reduction(name: str, doc: str) -> Function:
    def function(x: Any, /, axis: Any = None, *, keepdims: bool = False, offsets: Any = None) -> Any:
        return Tensor(getattr(_core, name)(to_handle(x), _axes(axis, offsets), keepdims))

    return _publish(function, name, doc)


def _accumulation(name: str, doc: str) -> Function:
    def function(x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, offsets: Any = None) -> Any:
        return _converting(dtype, x, lambda handle: getattr(_core, name)(handle, _axes(axis, offsets), keepdims))

    return _publish(function, name, doc)


def _spread(name: str, native: Function, doc: str) -> Function:
    def function(
        x: Any,
        /,
        axis: Any = None,
        *,
        correction: Any = 0,
        ddof: Any = None,
        keepdims: bool = False,
        offsets: Any = None,
    ) -> Any:
        return Tensor(
            native(to_handle(x), _axes(axis, offsets), keepdims, to_handle(correction if ddof is None else ddof))
        )

    return _publish(function, name, doc + " The divisor is the count less `correction`, which NumPy calls `ddof`.")


def _running(name: str, doc: str) -> Function:
    def function(
        x: Any, /, axis: int | None = None, dtype: Any = None, *, reverse: bool = False, offsets: Any = None
    ) -> Any:
        along = None if axis is None else operator.index(axis)
        return _converting(dtype, x, lambda handle: getattr(_core, name)(handle, along, reverse, optional(offsets)))

    return _publish(function, name, doc + " Without an axis, `x` is flattened.")


def _normalising(name: str, doc: str) -> Function:
    def function(x: Any, /, axis: Any = -1, *, offsets: Any = None) -> Any:
        return Tensor(getattr(_core, name)(to_handle(x), _axes(axis, offsets)))

    return _publish(function, name, doc)


sum = _accumulation("sum", "The sum. By default, bools and integers are summed in 64 bits.")
prod = _accumulation("prod", "The product. By default, bools and integers are multiplied in 64 bits.")
mean = _accumulation("mean", "The mean. Bools and integers give float32.")
amin = min = _reduction("min", "The minimum. NaN propagates.")
amax = max = _reduction("max", "The maximum. NaN propagates.")
argmin = _reduction("argmin", "The position of the first minimum or NaN.")
argmax = _reduction("argmax", "The position of the first maximum or NaN.")
any = _reduction("any", "Whether some element is not zero.")
all = _reduction("all", "Whether no element is zero.")
logsumexp = _reduction("logsumexp", "`log(sum(exp(x)))`, without overflow.")
var = _spread("var", _core.var, "The variance.")
std = _spread("std", _core.stddev, "The standard deviation.")
softmax = _normalising("softmax", "`exp(x) / sum(exp(x))`, without overflow.")
log_softmax = _normalising("log_softmax", "`x - logsumexp(x)`.")
cumulative_sum = cumsum = _running("cumsum", "Running sums.")
cumulative_prod = cumprod = _running("cumprod", "Running products.")
cummax = _running("cummax", "Running maxima.")
cummin = _running("cummin", "Running minima.")
logcumsumexp = _running("logcumsumexp", "`log(cumsum(exp(x)))`, without overflow.")


@op
def layer_norm(x: Any, /, weight: Any = None, bias: Any = None, eps: Any = 1e-5, axis: Any = -1) -> Any:
    """`(x - mean) / sqrt(variance + eps) * weight + bias`"""
    return Tensor(_core.layer_norm(to_handle(x), optional(weight), optional(bias), to_handle(eps), _axes(axis)))


@op
def rms_norm(x: Any, /, weight: Any = None, eps: Any = 1e-5, axis: Any = -1) -> Any:
    """`x / sqrt(mean(x * x) + eps) * weight`"""
    return Tensor(_core.rms_norm(to_handle(x), optional(weight), to_handle(eps), _axes(axis)))


@located_op
def cross_entropy(logits: Any, labels: Any, /, axis: int = -1, ignore_index: int = -100) -> Any:
    """The loss of each row, not their mean. It is 0 where the label is `ignore_index`."""
    return Tensor(
        _core.cross_entropy(to_handle(logits), to_handle(labels), operator.index(axis), to_handle(ignore_index))
    )

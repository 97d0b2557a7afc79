"""Elementwise ops. Those of fixed arity come from the C++ op table."""

from collections.abc import Callable
from typing import Any

from . import _core
from ._dtypes import to_dtype
from ._jit import op
from ._tensor import Tensor, apply, to_handle

__all__ = ["astype", "bitcast", "clamp", "clip", "gelu", "leaky_relu", "map", "result_type", "where"]

_ALIASES = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "bitwise_not": "bitwise_invert",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "mod": "remainder",
    "negate": "negative",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
    "true_divide": "divide",
}


def _from_table(name: str, arity: int) -> Callable[..., Any]:
    forms: list[Callable[..., Any]] = [
        lambda x, /: apply(name, x),
        lambda x1, x2, /: apply(name, x1, x2),
        lambda x1, x2, x3, /: apply(name, x1, x2, x3),
    ]
    function = forms[arity - 1]
    function.__name__ = function.__qualname__ = name
    function.__module__ = "weft"
    function.__doc__ = f"`{name}` of each element, with broadcasting."
    return op(function)


TABLE = {name: _from_table(name, arity) for name, arity in _core.elementwise_ops()}
TABLE |= {alias: TABLE[name] for alias, name in _ALIASES.items()}


@op
def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where the condition is true, and `x2` elsewhere."""
    return Tensor(_core.where(to_handle(condition), to_handle(x1), to_handle(x2)))


@op
def astype(x: Any, dtype: Any, /) -> Any:
    """Converts, and always rounds. Float to integer saturates, with NaN giving 0; integer to integer wraps."""
    return Tensor(_core.astype(to_handle(x), to_dtype(dtype)))


@op
def bitcast(x: Any, dtype: Any, /) -> Any:
    """The same bits as another integer or float dtype of the same width."""
    return Tensor(_core.bitcast(to_handle(x), to_dtype(dtype)))


@op
def result_type(*operands: Any) -> Any:
    """The dtype that these arrays and numbers promote to."""
    return _core.result_type([to_handle(operand) for operand in operands])


@op
def clamp(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`minimum(maximum(x, min), max)`, so NaN propagates."""
    low, high = (None if bound is None else to_handle(bound) for bound in (min, max))
    return Tensor(_core.clamp(to_handle(x), low, high))


clip = clamp


@op
def gelu(x: Any, /, approximate: str = "none") -> Any:
    """The Gaussian error linear unit; `approximate` is "none" or "tanh"."""
    return Tensor(_core.gelu(to_handle(x), approximate))


@op
def leaky_relu(x: Any, /, negative_slope: Any = 0.01) -> Any:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return Tensor(_core.leaky_relu(to_handle(x), to_handle(negative_slope)))


@op
def map(function: Callable[..., Any], /, *arrays: Any) -> Any:
    """Applies a function of scalars, written with Weft's ops, at each position. It may return several values."""
    inputs = _core.broadcast_arrays([to_handle(array) for array in arrays])
    shape = inputs[0].shape() if inputs else []
    results = function(*(Tensor(handle) for handle in inputs))
    return _core.map_tree(results, lambda result: Tensor(_core.broadcast_to(to_handle(result), shape)))

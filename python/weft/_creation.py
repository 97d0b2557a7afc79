"""Arrays that are computed from their positions."""

import functools
import operator
from numbers import Integral
from typing import Any, cast

from . import _core, _trace
from ._core import DType
from ._dtypes import to_dtype
from ._jit import F, Function, op
from ._tensor import Size, Tensor, to_handle, to_shape, to_size

__all__ = [
    "arange",
    "empty",
    "eye",
    "full",
    "full_like",
    "iota",
    "linspace",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def _creator(function: F) -> F:
    """Outside `jit` there is no array to follow, so the result is NumPy's, or a `weft.Array` on the given `device`."""

    @functools.wraps(function)
    def beside(*args: Any, _anchor: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    compiled = Function(beside)

    @functools.wraps(function)
    def call(*args: Any, device: str | None = None, **kwargs: Any) -> Any:
        anchor = None if device is None or _trace.is_tracing() else _core.empty((), "bool", device)
        return compiled(*args, _anchor=anchor, **kwargs)

    return cast(F, call)


@_creator
def empty(shape: Any, dtype: Any = DType.float32, *, device: str | None = None) -> Any:
    """Its contents are unspecified until they are written."""
    return Tensor(_core.unspecified(to_shape(shape), to_dtype(dtype)))


@_creator
def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: str | None = None) -> Any:
    """Without a dtype, a number gives bool, int64, float32 or complex64."""
    return Tensor(_core.full(to_shape(shape), to_handle(fill_value), None if dtype is None else to_dtype(dtype)))


def zeros(shape: Any, dtype: Any = DType.float32, *, device: str | None = None) -> Any:
    return full(shape, False, dtype, device=device)


def ones(shape: Any, dtype: Any = DType.float32, *, device: str | None = None) -> Any:
    return full(shape, True, dtype, device=device)


@op
def full_like(x: Any, /, fill_value: Any, dtype: Any = None) -> Any:
    like = Tensor(to_handle(x))
    return full(like.shape, fill_value, like.dtype if dtype is None else dtype)


def zeros_like(x: Any, /, dtype: Any = None) -> Any:
    return full_like(x, False, dtype)


def ones_like(x: Any, /, dtype: Any = None) -> Any:
    return full_like(x, True, dtype)


@_creator
def iota(shape: Any, axis: int = 0, dtype: Any = DType.int64, *, device: str | None = None) -> Any:
    """Each element's position along an axis."""
    return Tensor(_core.iota(to_shape(shape), operator.index(axis), to_dtype(dtype)))


@_creator
def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = DType.int64, *, device: str | None = None
) -> Any:
    """Integers from `start` up to but not including `stop`."""
    if not all(bound is None or isinstance(bound, Integral | Size) for bound in (start, stop, step)):
        raise _trace.refuse("arange: takes integers; use linspace, or scale the result")
    first, end = (0, start) if stop is None else (start, stop)
    return Tensor(_core.arange(to_size(first), to_size(end), operator.index(step), to_dtype(dtype)))


@_creator
def linspace(
    start: Any, stop: Any, /, num: int, *, endpoint: bool = True, dtype: Any = DType.float32, device: str | None = None
) -> Any:
    return Tensor(_core.linspace(to_handle(start), to_handle(stop), to_size(num), endpoint, to_dtype(dtype)))


@_creator
def eye(
    n_rows: int, n_cols: int | None = None, /, k: int = 0, dtype: Any = DType.float32, *, device: str | None = None
) -> Any:
    return Tensor(
        _core.eye(to_size(n_rows), to_size(n_rows if n_cols is None else n_cols), to_size(k), to_dtype(dtype))
    )


@op
def tril(x: Any, /, k: int = 0) -> Any:
    return Tensor(_core.tril(to_handle(x), to_size(k)))


@op
def triu(x: Any, /, k: int = 0) -> Any:
    return Tensor(_core.triu(to_handle(x), to_size(k)))

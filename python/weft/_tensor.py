"""The values that a traced function sees, and how Python objects become them."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _core, _trace
from ._dtypes import category, to_dtype
from ._trace import refuse


def to_handle(value: Any) -> _core.Tensor:
    if isinstance(value, Tensor):
        return value.handle
    if isinstance(value, Size):
        return _core.Tensor(value.handle)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | float | complex):
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            raise refuse(f"the integer {value} does not fit in 64 bits")
        return _core.Tensor.literal(int(value) if isinstance(value, int) and not isinstance(value, bool) else value)
    if _core.is_array(value):
        return _trace.current().capture(value)
    raise refuse(f"expected an array or a number, not {type(value).__name__}")


def to_size(value: Any) -> _core.Size:
    if isinstance(value, Size):
        return value.handle
    if not hasattr(value, "__index__") or not -(2**63) <= operator.index(value) < 2**63:
        raise refuse(f"expected a 64-bit integer, not {value!r}")
    return _core.Size(operator.index(value))


def to_sequence(value: Any) -> Sequence[Any]:
    return list(value) if isinstance(value, Sequence | np.ndarray) else [value]


def to_shape(value: Any) -> list[_core.Size]:
    return [to_size(size) for size in to_sequence(value)]


def to_indices(key: Any) -> list[Any]:
    def convert(entry: Any) -> Any:
        if isinstance(entry, slice):
            start, stop = (None if bound is None else to_size(bound) for bound in (entry.start, entry.stop))
            return _core.Slice(start, stop, 1 if entry.step is None else operator.index(entry.step))
        if entry is None or entry is Ellipsis:
            return _core.NewAxis() if entry is None else _core.Rest()
        if isinstance(entry, list):
            return _core.stack([to_handle(item) for item in entry], 0)
        return to_handle(entry)

    return [convert(entry) for entry in (key if isinstance(key, tuple) else (key,))]


def from_handle(handle: _core.Tensor) -> Any:
    size = handle.as_size()
    return Tensor(handle) if size is None else from_size(size)


def from_size(size: _core.Size) -> "Size | int":
    constant = size.constant()
    return Size(size) if constant is None else constant


def apply(name: str, *operands: Any) -> "Tensor":
    return Tensor(_core.elementwise(name, [to_handle(operand) for operand in operands]))


BINARY_OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
UNARY_OPERATORS = {"neg": "negative", "pos": "positive", "abs": "abs", "invert": "bitwise_invert"}


class Size:
    """An integer that the host knows at each call: a dimension, or an `int` argument.

    Arithmetic keeps it symbolic. Comparing it, or using it as an `int`, reads its value, and the trace then serves
    only the calls for which the answer is the same.
    """

    __slots__ = ("handle",)
    __array_ufunc__ = None

    def __init__(self, handle: _core.Size) -> None:
        self.handle = handle

    def __index__(self) -> int:
        return self.handle.specialise()

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __bool__(self) -> bool:
        return not self.handle.is_equal(_core.Size(0))

    def __neg__(self) -> "Size | int":
        return from_size(_core.Size(0).subtract(self.handle))

    def __pos__(self) -> "Size":
        return self

    def __abs__(self) -> "Size | int":
        return from_size(self.handle.maximum(to_size(-self)))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _combine("floor_divide", self, other), _combine("remainder", self, other)

    def __repr__(self) -> str:
        return self.handle.describe()


def _is_size(value: Any) -> bool:
    return isinstance(value, Size) or (isinstance(value, int | np.integer) and -(2**63) <= int(value) < 2**63)


def _combine(name: str, left: Any, right: Any) -> Any:
    """An operator with a size on at least one side."""
    if not (_is_size(left) and _is_size(right)):
        return apply(name, left, right)
    a, b = to_size(left), to_size(right)
    if hasattr(a, name):
        return from_size(getattr(a, name)(b))
    if name in ("equal", "not_equal"):
        return a.is_equal(b) == (name == "equal")
    if name in COMPARISONS.values():
        low, high = (a, b) if name in ("less_equal", "greater") else (b, a)
        return high.is_at_least(low) == name.endswith("equal")
    return apply(name, left, right)


class Tensor:
    """An array inside a traced function. It has a shape and a dtype, but no values yet."""

    __slots__ = ("handle",)
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, handle: _core.Tensor) -> None:
        self.handle = handle

    @property
    def dtype(self) -> _core.DType:
        return self.handle.dtype()

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(from_size(size) for size in self.handle.shape())

    @property
    def ndim(self) -> int:
        return len(self.handle.shape())

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> "Tensor":
        return self.transpose()

    @property
    def mT(self) -> "Tensor":
        return self.swapaxes(-2, -1)

    @property
    def real(self) -> "Tensor":
        return apply("real", self)

    @property
    def imag(self) -> "Tensor":
        return apply("imag", self)

    def conj(self) -> "Tensor":
        return apply("conj", self)

    def copy(self) -> "Tensor":
        return apply("positive", self)

    def astype(self, dtype: Any) -> "Tensor":
        return Tensor(_core.astype(self.handle, to_dtype(dtype)))

    def reshape(self, *shape: Any) -> "Tensor":
        return Tensor(_core.reshape(self.handle, to_shape(shape[0] if len(shape) == 1 else shape)))

    def ravel(self) -> "Tensor":
        return self.reshape(-1)

    def flatten(self) -> "Tensor":
        return self.ravel().copy()

    def transpose(self, *axes: Any) -> "Tensor":
        order = to_sequence(axes[0] if len(axes) == 1 else axes) or range(self.ndim)[::-1]
        return Tensor(_core.permute_dims(self.handle, [operator.index(axis) for axis in order]))

    def swapaxes(self, axis1: int, axis2: int) -> "Tensor":
        return Tensor(_core.swapaxes(self.handle, operator.index(axis1), operator.index(axis2)))

    if TYPE_CHECKING:
        # `_folds` adds the reductions and scans as methods.
        def __getattr__(self, name: str) -> Any: ...

    def __getitem__(self, key: Any) -> "Tensor":
        return Tensor(_core.index(self.handle, to_indices(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        _core.assign(self.handle, to_indices(key), to_handle(value))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("a tensor of rank 0 has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator["Tensor"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise refuse("cannot branch on a traced value; use weft.where, or name the argument in weft.jit(static=...)")

    def _has_no_value(self, *_: Any, **__: Any) -> NoReturn:
        raise refuse(
            "a traced value has no number yet; use Weft's ops on it, or name the argument in weft.jit(static=...)"
        )

    __int__ = __float__ = __complex__ = __index__ = __array__ = item = _has_no_value

    def __repr__(self) -> str:
        return f"weft.Tensor({self.dtype.name}{list(self.shape) if _trace.is_tracing() else ''})"


def _in_place(name: str) -> Callable[[Tensor, Any], Tensor]:
    def method(self: Tensor, other: Any) -> Tensor:
        result = apply(name, self, other)
        if self.handle.is_scalar():
            return result
        if category(result.dtype) > category(self.dtype):
            raise refuse(f"{name}: cannot store {result.dtype.name} in place in {self.dtype.name}; use astype")
        self[...] = result
        return self

    return method


def _add_operators(kind: type, combine: Callable[..., Any]) -> None:
    def method(name: str, reflected: bool) -> Callable[[Any, Any], Any]:
        def call(self: Any, other: Any) -> Any:
            if other is None or isinstance(other, str | Sequence):
                return NotImplemented
            return combine(name, other, self) if reflected else combine(name, self, other)

        return call

    for symbol, name in (BINARY_OPERATORS | COMPARISONS).items():
        setattr(kind, f"__{symbol}__", method(name, reflected=False))
    for symbol, name in BINARY_OPERATORS.items():
        setattr(kind, f"__r{symbol}__", method(name, reflected=True))


_add_operators(Size, _combine)
_add_operators(Tensor, apply)
for _symbol, _name in BINARY_OPERATORS.items():
    setattr(Tensor, f"__i{_symbol}__", _in_place(_name))
for _symbol, _name in UNARY_OPERATORS.items():
    setattr(Tensor, f"__{_symbol}__", lambda self, name=_name: apply(name, self))

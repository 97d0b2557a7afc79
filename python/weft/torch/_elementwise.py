"""Elementwise ops. PyTorch has worked out each result's dtype, which is mostly the one to compute in."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch

import weft
from weft._tensor import COMPARISONS

from ._table import aten, cast, is_number, prims, tensor, translates

_SAME_NAMES = """acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc exp2 expm1 floor hypot log10
log1p log2 logaddexp maximum minimum relu remainder rsqrt sigmoid silu sin sinh tan tanh trunc floor_divide bitwise_and
bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift"""
_ON_COMPLEX = {
    "exp": "exp",
    "log": "log",
    "sqrt": "sqrt",
    "reciprocal": "reciprocal",
    "neg": "negative",
    "mul": "multiply",
}
_OTHER_NAMES = {"__lshift__": "left_shift", "__rshift__": "right_shift"}


def _in_result_dtype(function: Callable[..., Any], out: Any, *operands: Any) -> Any:
    return function(*(cast(operand, out.dtype) for operand in operands))


def _as_given(function: Callable[..., Any], _out: Any, *operands: Any) -> Any:
    return function(*operands)


def _compared(function: Callable[..., Any], _out: Any, *operands: Any) -> Any:
    """A tensor of no axes counts for less in PyTorch's promotion than one that has some."""

    def model(x: Any) -> Any:
        if not is_number(x):
            return torch.empty([1][: x.ndim], dtype=getattr(torch, x.dtype.name), device="meta")
        return 1.0 if isinstance(x, weft.Tensor) else 1 if isinstance(x, weft.Size) else x

    dtype = torch.result_type(*map(model, operands))
    # PyTorch rounds a number to a narrow float before it compares.
    return function(*((tensor if dtype.is_floating_point else cast)(operand, dtype) for operand in operands))


def _add(names: dict[str, str], style: Callable[..., Any], takes: str = "") -> None:
    for theirs, ours in names.items():
        translates(getattr(aten, theirs), takes=takes)(functools.partial(style, getattr(weft, ours)))


_add({name: name for name in _SAME_NAMES.split()} | _OTHER_NAMES, _in_result_dtype)
_add(_ON_COMPLEX, _in_result_dtype, "c")
_add(COMPARISONS, _compared)
_add({name: name for name in ("isnan", "isinf", "signbit", "logical_not")}, _as_given)
_add({"abs": "abs", "complex": "complex"}, _as_given, "c")
_add(dict.fromkeys(("_conj", "conj_physical", "_conj_physical"), "conj"), _as_given, "c")
translates(aten.view_as_real, takes="c")(lambda _out, x: weft.stack([x.real, x.imag], -1))
translates(aten.view_as_complex, takes="c")(lambda _out, x: weft.complex(x[..., 0], x[..., 1]))
translates(aten.round.default)(functools.partial(_as_given, weft.round))
translates(aten.pow)(functools.partial(_in_result_dtype, weft.pow))
for _name in ("logical_and", "logical_or", "logical_xor"):
    translates(getattr(aten, _name))(functools.partial(_in_result_dtype, getattr(weft, _name)))


def _scaled(x: Any, factor: Any) -> Any:
    return x if isinstance(factor, int | float) and factor == 1 else x * factor


@translates(aten.add, takes="c")
def _sum(out: Any, x: Any, y: Any, alpha: Any) -> Any:
    return cast(x, out.dtype) + _scaled(cast(y, out.dtype), alpha if out.dtype != torch.bool else bool(alpha))


@translates(aten.sub, takes="c")
def _difference(out: Any, x: Any, y: Any, alpha: Any) -> Any:
    return cast(x, out.dtype) - _scaled(cast(y, out.dtype), alpha)


def _toward_zero(x: Any, y: Any) -> Any:
    return x // y + ((x % y != 0) & ((x < 0) != (y < 0)))


@translates(aten.div, takes="c")
def _quotient(out: Any, x: Any, y: Any, rounding: str | None = None) -> Any:
    x, y = tensor(x, out.dtype), cast(y, out.dtype)
    if rounding == "trunc":
        return weft.trunc((x / y).astype(out.dtype)) if out.is_floating_point() else _toward_zero(x, y)
    return x // y if rounding else x / y


@translates(aten.fmod)
def _fmod(out: Any, x: Any, y: Any) -> Any:
    x, y = cast(x, out.dtype), tensor(y, out.dtype)
    return weft.copysign(abs(x) % abs(y), x) if out.is_floating_point() else x - _toward_zero(x, y) * y


for _op, _extreme in ((aten.fmax, weft.maximum), (aten.fmin, weft.minimum)):

    def _ignoring_nan(x: Any, y: Any, extreme: Any = _extreme) -> Any:
        return weft.where(weft.isnan(x), y, weft.where(weft.isnan(y), x, extreme(x, y)))

    translates(_op)(functools.partial(_in_result_dtype, _ignoring_nan))


@translates(aten.sign)
def _sign(out: Any, x: Any) -> Any:
    """PyTorch's is 0 for NaN."""
    return x if out.dtype == torch.bool else (x > 0).astype("int8") - (x < 0).astype("int8")


@translates(aten.where.self, takes="c8")
def _where(out: Any, condition: Any, x: Any, y: Any) -> Any:
    return weft.where(condition, cast(x, out.dtype), cast(y, out.dtype))


@translates(aten.clamp)
def _clamp(out: Any, *operands: Any) -> Any:
    return weft.clamp(*(cast(operand, out.dtype) for operand in operands))


@translates(aten.gelu)
def _gelu(_out: Any, x: Any, approximate: str) -> Any:
    return weft.gelu(x, approximate)


@translates(aten._to_copy, prims.convert_element_type, takes="c8")
def _convert(out: Any, x: Any, *_: Any) -> Any:
    # PyTorch wraps a negative float on its way to an unsigned byte, where Weft's cast would saturate.
    wraps = x.dtype.name.startswith(("float", "bfloat")) and out.dtype in (torch.uint8, torch.int8, torch.int16)
    return x.astype("int64") if wraps else x


@translates(aten.clone, aten.lift_fresh_copy, aten.alias, aten.detach, prims.view_of, takes="c8")
def _same(_out: Any, x: Any, *_: Any) -> Any:
    return x


@translates(aten.copy, aten.copy_.default, takes="c8")
def _copy(out: Any, target: Any, source: Any, *_: Any) -> Any:
    return weft.broadcast_to(_convert(out, tensor(source, getattr(source, "dtype", out.dtype))), target.shape)


# Arithmetic on sizes, which stays symbolic so that a size can be related to the shape that it came from.
for _operator in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.neg):
    translates(_operator, when=lambda out, *_: isinstance(out, torch.SymInt))(functools.partial(_as_given, _operator))

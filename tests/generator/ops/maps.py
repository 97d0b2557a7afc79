"""Elementwise ops and casts."""

import numpy as np
from checks import COMPLEXES, DTYPES, FLOATS, INTEGERS, is_exact

import weft

from ..rules import cast, exact, mapped, monotone, of_bits
from ..table import op
from ..values import Value, is_narrow, require, wide
from .dtypes import BITS, COMPUTED, FLOAT8, INEXACT, NUMBERS, ORDERED, REALS


def _partner(d, x, dtypes):
    """Another operand for `x`, which is now and then a number or of another dtype."""
    if d.chance(0.25):
        return d.number(x.dtype)
    other = d.dtype(dtypes)
    clash = {x.dtype.kind, other.kind} == {"i", "u"} and np.uint64 in (x.dtype, other)
    return d.beside(x, other if d.chance(0.15) and not clash else None)


def _elementwise(names, arity, dtypes, rule, needs_exact=False, recipe=None):
    @op(names, rule)
    def draw(d, name):
        x = d.tensor(dtypes, exact=needs_exact, recipe=recipe if d.chance(0.7) else None)
        operands = [x, *(_partner(d, x, dtypes if arity == 2 else [x.dtype]) for _ in range(arity - 1))]
        d.shuffle(operands)
        d.step(name, *operands)


_SOME_INTEGERS = [np.int8, np.int32]
_elementwise("add", 2, COMPUTED, mapped())
_elementwise("subtract", 2, NUMBERS, mapped())
_elementwise("multiply", 2, COMPUTED, mapped(product=True))
_elementwise("square", 1, NUMBERS, mapped(product=True))
_elementwise("divide", 2, INEXACT + _SOME_INTEGERS, mapped(steep=True, signs=1))
_elementwise("reciprocal", 1, INEXACT + _SOME_INTEGERS, mapped(steep=True, signs=1))
_elementwise("floor_divide remainder", 2, REALS, mapped(jumps=True, signs=1), True)
_elementwise("fma", 3, FLOATS, mapped())
_elementwise("negative", 1, NUMBERS, mapped())
_elementwise("positive conj real imag", 1, COMPUTED + COMPLEXES, mapped())
_elementwise("maximum minimum", 2, ORDERED, mapped())
_elementwise("clamp", 3, REALS, mapped())
_elementwise("relu", 1, REALS, mapped())
_elementwise("leaky_relu", 2, FLOATS, mapped(product=True))
_elementwise("copysign", 2, FLOATS, mapped(jumps=True, signs=1, nan_signs=True), True)
_elementwise("floor ceil trunc round", 1, ORDERED, exact, True, "dyadic")
_elementwise("equal not_equal logical_and logical_or logical_xor", 2, COMPUTED, exact, True)
_elementwise("less less_equal greater greater_equal", 2, ORDERED, exact, True)
_elementwise("isnan isinf isfinite logical_not", 1, DTYPES, exact, True, "special")
_elementwise("signbit", 1, REALS + FLOAT8, of_bits, True)
_elementwise("bitwise_and bitwise_or bitwise_xor", 2, BITS, exact, True)
_elementwise("bitwise_invert", 1, BITS, exact, True)
_elementwise("bitwise_left_shift bitwise_right_shift", 2, INTEGERS, exact, True)
_elementwise("complex", 2, [np.float32, np.float64], mapped())

_FUNCTION = mapped(4, steep=True)
_elementwise("exp2 expm1 sin cos tan asin acos atan sinh cosh tanh asinh atanh erf erfc", 1, FLOATS, _FUNCTION)
_elementwise("log2 log10 log1p acosh", 1, FLOATS + _SOME_INTEGERS, _FUNCTION, recipe="positive")
_elementwise("rsqrt", 1, FLOATS, mapped(4, steep=True, signs=1), recipe="positive")
_elementwise("hypot", 2, FLOATS, mapped(4))
_elementwise("atan2", 2, FLOATS, mapped(4, jumps=True, signs=2), True)
# Attention takes exponentials in base 2, which rounds their arguments.
_elementwise("exp", 1, INEXACT, mapped(4, scale=lambda y, x: y * (1 + x / 2)))
# These are several ops, whose terms may cancel.
_elementwise("logaddexp", 2, FLOATS, mapped(8, scale=lambda y, a, b: y + 1))
# As in PyTorch, a sigmoid is 0 once `exp(-x)` overflows.
_elementwise("sigmoid", 1, FLOATS, mapped(4, steep=True, flushes=True))
_elementwise("silu", 1, FLOATS, mapped(8, steep=True, flushes=True))


def _by_kind(real, complex_):
    return lambda call: (complex_ if np.iscomplexobj(call.operands[0].data) else real)(call)


_elementwise("abs", 1, COMPUTED, _by_kind(mapped(), mapped(4)))
_elementwise("sign", 1, COMPUTED, _by_kind(exact, mapped(4, jumps=True)), True)
_elementwise("sqrt", 1, INEXACT, _by_kind(mapped(), mapped(4, signs=1)), recipe="positive")
_elementwise("log", 1, INEXACT, _by_kind(_FUNCTION, mapped(4, scale=lambda y, x: y + 1, signs=1)), recipe="positive")


@op("gelu", mapped(8, steep=True, scale=lambda y, x: x))
def _gelu(d, name):
    d.step(name, d.tensor(FLOATS), **d.some(approximate="tanh"))


def _power(call):
    """A literal exponent may become products or a root, which differ from `pow` at zeros and infinities."""
    base, exponent = (x.data for x in call.operands)
    if not is_exact(call.dtype) and not isinstance(exponent, np.ndarray):
        size = np.abs(wide(base))
        require(abs(exponent) != 0.5 or not ((size == 0) | np.isinf(size)).any(), "a root of zero or infinity")
        require(not (np.isfinite(size) & (size != 0) & ((size > 1e9) | (size < 1e-9))).any(), "a square may overflow")
    if call.dtype.kind == "c":
        return mapped(8, scale=lambda y, a, b: y * (1 + b * (4 + np.abs(np.log(a + (a == 0))))), signs=2)(call)
    return mapped(4, jumps=True, signs=2)(call)


_elementwise("pow", 2, NUMBERS, _power, True)


@op("where", monotone, lambda a, b, condition: weft.where(condition, a, b))
def _where(d, name):
    x = d.tensor()
    operands = [x, d.number(x.dtype) if d.chance(0.3) else d.beside(x)]
    d.shuffle(operands)
    d.step(name, *operands, condition=d.beside(x, np.bool_))


@op("astype", cast, lambda x, dtype: weft.astype(x, dtype))
def _astype(d, name):
    d.step(name, d.tensor(), dtype=d.dtype().name)


def _bitcast_rule(call):
    """An operation on a signalling NaN need not treat it as a quiet one."""
    (value,) = of_bits(call)
    require(is_narrow(call.dtype) or not np.isnan(value.data).any(), "a NaN with a payload")
    return [Value(value.data)]


@op("bitcast", _bitcast_rule, lambda x, dtype: weft.bitcast(x, dtype))
def _bitcast(d, name):
    x = d.tensor(REALS + FLOAT8, exact=True)
    same_width = [dtype for dtype in REALS + FLOAT8 if np.dtype(dtype).itemsize == x.dtype.itemsize]
    d.step(name, x, dtype=d.dtype(same_width).name)


@op("map", exact, lambda x, y: weft.map(lambda a, b: (weft.where(a < b, a, b), a == b), x, y))
def _map(d, name):
    x = d.tensor(ORDERED, exact=True)
    d.steps(name, x, d.beside(x))


@op("host_arithmetic", mapped(product=True), lambda x, a, b: x * (a * b - a + 1))
def _host_arithmetic(d, name):
    x = d.tensor([np.int32, np.int64, np.float32, np.float64])
    a, b = (d.input("int64" if is_exact(x.dtype) else "float64", None, "small") for _ in range(2))
    d.step(name, x, a=a, b=b)


@op("check", monotone, lambda x, condition: weft.check(x, condition | ~condition, "never"))
def _check(d, name):
    x = d.tensor()
    d.step(name, x, condition=d.beside(x, np.bool_))

"""How each kind of op carries exactness and error from its operands to its results, by docs/semantics.md.

A rule takes a `Call` and gives a `Value` for each result, or raises `Undefined`.
"""

import itertools
import math
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from checks import is_exact

from .values import (
    Value,
    computed_in,
    distance,
    epsilon,
    is_complex,
    is_narrow,
    magnitude,
    quantum,
    require,
    rounded,
    wide,
)


@dataclass
class Call:
    """`results` are the interpreter's. `rerun` interprets the op again, on other operands and in their dtype."""

    operands: list
    options: dict
    results: list
    rerun: object

    @property
    def dtype(self):
        return self.results[-1].dtype

    @property
    def exact(self):
        return all(x.exact for x in self.operands)

    @property
    def loose_zeros(self):
        return any(x.loose_zeros or not x.exact for x in self.operands)

    def last(self, *arrays):
        return self.rerun(*arrays)[-1]

    def promoted(self):
        """The operands in f64, with what converting them to the result's dtype may lose as an error."""

        def convert(x):
            data = wide(x.data)
            dtype = self.dtype if is_complex(data) else self.results[-1].real.dtype
            if is_complex(data) > is_complex(self.results[-1]) or np.asarray(x.data).dtype == dtype:
                return x
            return rounded(data.astype(dtype), data, x.errors, x.loose_zeros)

        return [replace(x, data=wide(x.data)) for x in map(convert, self.operands)]


def exact(call):
    """For ops that round nothing, and those that a rounding error would throw far off."""
    require(call.exact, "an inexact operand")
    return [Value(result, None, call.loose_zeros and not is_exact(result.dtype)) for result in call.results]


def _require_signs(operands, of_nans):
    for x in operands:
        data = wide(x.data)
        zeros = (data.imag if is_complex(data) else data) == 0
        require(not (x.loose_zeros and zeros.any()), "a zero of either sign")
        require(not (of_nans and np.isnan(data).any()), "a NaN of any sign and payload")


def of_bits(call):
    _require_signs(call.operands, of_nans=True)
    return exact(call)


def monotone(call):
    """For ops that move elements, or choose by size: each result lies between those for the operands' bounds."""
    if call.exact:
        return exact(call)
    require(not any(is_complex(x.data) for x in call.operands), "complex numbers have no order")
    lows, highs = [], []
    for x in call.operands:
        data, unknown = wide(x.data), np.isinf(x.errors)
        reach = x.errors + (x.errors > 0) * magnitude(data) * epsilon(np.float64)
        lows.append(np.where(unknown, -np.inf, data - reach))
        highs.append(np.where(unknown, np.nan, data + reach))
    values = []
    for result, low, high in zip(call.results, call.rerun(*lows), call.rerun(*highs), strict=True):
        error = np.asarray(0 if is_exact(result.dtype) else np.maximum(distance(low, result), distance(high, result)))
        values.append(Value(result, error if error.any() else None, not is_exact(result.dtype)))
    return values


def cast(call):
    if call.exact or is_exact(call.dtype):
        return exact(call)
    x = call.operands[0]
    true = wide(x.data) if is_complex(call.results[0]) else wide(x.data).real
    return [rounded(call.results[0], true, x.errors, True)]


def _spread(call, operands, true, steep):
    """How far the operands' errors can move a map's result, from its values at their corners."""
    choices, unknown = [], False
    for x in operands:
        reach = x.errors + (x.errors > 0) * magnitude(x.data) * epsilon(np.float64)
        ways = (1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j) if is_complex(x.data) else (1, -1)
        choices.append([x.data] if x.exact else [x.data + way * reach for way in ways])
        unknown = unknown | (x.errors > 0.25 if steep else np.isinf(x.errors))
    corners = [call.last(*corner) for corner in itertools.product(*choices)]
    spread = np.max([distance(corner, true) for corner in corners], axis=0)
    if steep:
        # Corners that do not lie evenly about the centre may have a pole between them.
        unknown = unknown | (distance(np.mean(corners, axis=0), true) > spread / 4 + 1e-14 * magnitude(true))
    return np.where(unknown, np.inf, spread)


def _is_short(x):
    """Where products of two such numbers, and sums of two products, are exact."""
    if is_complex(x):
        return (x * 8 == np.round(x * 8)) & (np.abs(x) < 256)
    return (x == x.astype(np.float32)) | np.isnan(x)


def mapped(ulps=0, *, scale=None, product=False, jumps=False, steep=False, signs=0, nan_signs=False, flushes=False):
    """For an elementwise op that is correctly rounded, or within `ulps` of its result or of `scale(result, *operands)`.

    A `product` may be fused into a sum unrounded. An op that `jumps` needs exact operands, and a `steep` one may have
    poles. The sign of a zero matters in the last `signs` operands. One that `flushes` may lose a subnormal factor.
    """

    def rule(call):
        _require_signs(call.operands[-signs:] if signs else [], nan_signs)
        if is_exact(call.dtype):
            return exact(call)
        any_complex = any(is_complex(x.data) for x in call.operands)
        units = max(ulps, 8) if any_complex and (steep or ulps) else ulps
        if call.exact and not (units or product or is_narrow(call.dtype)):
            return exact(call)
        operands = call.promoted()
        arrays, settled = [x.data for x in operands], all(x.exact for x in operands)
        require(settled or not (jumps or (any_complex and signs)), "an inexact operand")
        true = call.last(*arrays)
        slack = np.zeros(true.shape) if settled else _spread(call, operands, true, steep)
        # A scale may be beyond f64 where a few units of it are not.
        size = magnitude(true).astype(np.longdouble)
        size = size if scale is None else np.nan_to_num(abs(scale(size, *map(magnitude, arrays))), posinf=0)
        finite = np.all(np.broadcast_arrays(*map(np.isfinite, arrays)), axis=0)
        if units:
            # The reference's own functions are good to two units of f64.
            limits = ml_dtypes.finfo(computed_in(call.dtype))
            unit = units * float(limits.eps) + 2 * epsilon(np.float64)
            slack = slack + unit * (size + slack) + units * float(limits.smallest_subnormal)
            slack = slack + flushes * float(limits.smallest_normal) * (1 + magnitude(arrays[0]))
        if product:
            short = np.all(np.broadcast_arrays(*map(_is_short, arrays)), axis=0)
            slack = slack + ~short * (2 * epsilon(computed_in(call.dtype)) * size + math.ulp(0))
            slack = np.where(finite & ~np.isfinite(true), np.inf, slack)
        if any_complex and (units or product):
            slack = np.where(finite & np.isfinite(true), slack, np.inf)
        return [rounded(call.results[0], true, wide(slack), call.loose_zeros or any_complex)]

    return rule


def _product_operand(x, call):
    """Tensor cores may lose tiny elements, and with `tf32` all but 11 bits."""
    size = magnitude(x.data)
    lost = np.where(size < 2.0**-100, size, 0) * (computed_in(call.dtype) == np.float32)
    if call.options.get("tf32"):
        lost = lost + (size != size.astype(ml_dtypes.bfloat16)) * size * 2.0**-10
    return replace(x, error=x.errors + lost) if lost.any() else x


def _summed(call, products):
    if is_exact(call.dtype):
        return exact(call)
    operands, limits = call.promoted(), ml_dtypes.finfo(computed_in(call.dtype))
    if products:
        operands = [_product_operand(x, call) for x in operands]
    settled, sizes = all(x.exact for x in operands), [magnitude(x.data) for x in operands]
    if not all(np.isfinite(x.data).all() for x in operands):
        require(call.dtype.kind != "c" and (settled or not products), "an infinity times a number of either sign")
    total = magnitude(call.last(*sizes))
    largest = (math.prod if products else sum)(float(size.max(initial=0)) for size in sizes)
    require(largest < float(limits.max) / 2**24, "a sum that may overflow in some orders")
    step = (math.prod if products else min)(quantum(x.data) for x in operands)
    slack = np.zeros(total.shape)
    if not (settled and step > 2.0**-100 and total.max(initial=0) < step / float(limits.eps) / 2):
        terms = (call.last(*map(np.ones_like, sizes)) + 4) * (1 + (call.dtype.kind == "c"))
        reach = total if settled else call.last(*(size + 2 * x.errors if is_complex(x.data) else size + x.errors
                                                  for size, x in zip(sizes, operands, strict=True)))  # fmt: skip
        slack = np.abs(reach - total) + terms * (float(limits.eps) * reach + float(limits.smallest_subnormal))
    true = call.last(*(x.data for x in operands)) if is_narrow(call.dtype) or slack.any() else call.results[-1]
    return [*(Value(result) for result in call.results[:-1]), rounded(call.results[-1], wide(true), slack, True)]


def sums(call):
    """For an op whose last result adds up elements of its operands in any order."""
    return _summed(call, products=False)


def sums_of_products(call):
    return _summed(call, products=True)


def products(call):
    """For an op that multiplies elements of its operand in any order."""
    if is_exact(call.dtype):
        return exact(call)
    (x,) = call.promoted()
    require(x.exact and (np.isfinite(x.data).all() or not is_complex(x.data)), "an inexact operand")
    size = np.where(magnitude(x.data) == 0, 1, np.abs(x.data))
    require(call.last(np.maximum(size, 1 / size)).max(initial=0) < 2.0**100, "a product that may overflow")
    true = call.last(x.data)
    unsure = (np.frexp(size)[0] != 0.5) | ((x.data.real != 0) & (x.data.imag != 0))
    roundings = np.log(call.last(np.where(unsure, 1.001, 1))) / np.log(1.001)
    slack = roundings * 4 * epsilon(computed_in(call.dtype)) * magnitude(true)
    return [rounded(call.results[0], true, slack, call.loose_zeros or is_complex(true))]


def promising(check, rule):
    """A rule for calls that pass `check(*operands, **options)`, which is what the op's caller promises."""

    def checked(call):
        require(check(*(x.data for x in call.operands), **call.options), "a broken promise")
        return rule(call)

    return checked

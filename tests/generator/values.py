"""What is known about a value: the interpreter's answer, and how far from it a right answer may lie."""

from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np
from checks import is_exact


class Undefined(Exception):
    """The program breaks a promise, or has no one right answer."""


def require(condition, reason):
    if not condition:
        raise Undefined(reason)


@dataclass(frozen=True)
class Value:
    """`error` bounds each element's distance from `data`. It is None if all are exact, and infinite for one that may
    be anything. `loose_zeros` says that a zero may have either sign, and `counted` that a size may depend on data.
    """

    data: object
    error: np.ndarray | None = None
    loose_zeros: bool = False
    counted: bool = False

    @property
    def exact(self):
        return self.error is None

    @property
    def errors(self):
        return np.zeros(np.shape(self.data)) if self.exact else self.error

    def moved(self, move):
        """The value after a NumPy function that only rearranges elements."""
        return replace(self, data=move(self.data), error=None if self.exact else move(self.error))

    def is_vague(self):
        """Whether most elements are known too poorly to show a fault."""
        if self.exact:
            return False
        return np.mean(self.error > 0.1 * magnitude(self.data).mean() + 0.1 * magnitude(self.data) + 1e-6) > 0.5


def is_complex(x):
    return np.asarray(x).dtype.kind == "c"


def is_narrow(dtype):
    return not is_exact(dtype) and dtype.itemsize < 4


def computed_in(dtype):
    return np.dtype(np.float32) if is_narrow(dtype) else dtype


def epsilon(dtype):
    return float(ml_dtypes.finfo(dtype).eps)


def wide(x):
    return np.asarray(x).astype(np.complex128 if is_complex(x) else np.float64)


def magnitude(x):
    """A part that is not finite counts as 0."""
    x = wide(x)
    return np.asarray(sum(np.where(np.isfinite(part), np.abs(part), 0) for part in (x.real, x.imag)))


def distance(a, b):
    """0 between two NaNs or equal infinities. Between complex numbers it is the larger of the parts'."""
    a, b = wide(a), wide(b)
    if is_complex(a) or is_complex(b):
        return np.maximum(distance(a.real, b.real), distance(a.imag, b.imag))
    gap = np.abs(a - b)
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(gap), np.inf, gap))


def quantum(x):
    """The largest power of two, up to 1, that divides every finite element."""
    x = wide(x)
    parts = np.concatenate([x.real.ravel(), x.imag.ravel()]) if is_complex(x) else x
    fractions, exponents = np.frexp(parts[np.isfinite(parts) & (parts != np.round(parts))])
    digits = np.ldexp(fractions, 53).astype(np.int64)
    return np.ldexp((digits & -digits).astype(float), exponents - 53).min(initial=1)


def rounded(data, true, slack, loose_zeros):
    """A value that is within `slack` of `true` before it is rounded, or not, to the dtype of `data`."""
    limits, off = ml_dtypes.finfo(data.dtype), distance(data, true)
    slack = np.where(np.isnan(slack), np.inf, slack)
    reach = magnitude(true) + slack
    unit = (epsilon(data.dtype) + is_narrow(data.dtype) * epsilon(np.float32)) / 2
    error = np.where(reach > float(limits.max), np.inf, slack + off + unit * reach + float(limits.smallest_subnormal))
    has_number = np.isfinite(np.real(true)) | (is_complex(true) & np.isfinite(np.imag(true)))
    error = np.where(((slack == 0) | (np.isfinite(slack) & ~has_number)) & (off == 0), 0, error)
    return Value(data, error if error.any() else None, loose_zeros)


def disagreement(actual, value):
    """Says where an array is not a right answer, if it is not."""
    actual, expected = np.asarray(actual), value.data
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if is_exact(expected.dtype):
        wrong = actual.view(f"u{actual.itemsize}") != expected.astype(f"u{actual.itemsize}")
    else:
        wrong = distance(actual, expected) > value.errors
        for part in () if value.loose_zeros else (np.real, np.imag):
            a, b = part(wide(actual)), part(wide(expected))
            wrong = wrong | ((b == 0) & (value.errors == 0) & (np.signbit(a) != np.signbit(b)))
    if not wrong.any():
        return None
    at = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"has {wrong.sum()} of {wrong.size} elements wrong; "
        f"at {list(at)} it is {actual[at]}, not {expected[at]} within {value.errors[at]:.3g}"
    )

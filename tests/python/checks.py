"""Runs a function on a device and compares it with the reference interpreter and with NumPy."""

import os

import ml_dtypes
import numpy as np

import weft

BF16, F8E4M3, F8E5M2 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float16, BF16, np.float32, np.float64]
COMPLEXES = [np.complex64, np.complex128]
DTYPES = [np.bool_, *INTEGERS, F8E4M3, F8E5M2, *FLOATS, *COMPLEXES]
# Runs that must give the same bits. The emulator is slow, but shuffles its threads afresh for each.
REPEATS = 3 if "WEFT_EMBED_LLVM" in os.environ else 100


def name(dtype):
    return np.dtype(dtype).name


def is_exact(dtype):
    return np.dtype(dtype).kind in "biu"


def random(shape, dtype=np.float32, seed=0):
    generator = np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)])
    if is_exact(dtype):
        return np.asarray(generator.integers(0, 2 if dtype == np.bool_ else 100, shape)).astype(dtype)
    values = generator.standard_normal(shape)
    return np.asarray(values + 1j * generator.standard_normal(shape) if dtype in COMPLEXES else values).astype(dtype)


def assert_close(actual, expected, ulps=0, floor=0.0):
    """Equal dtypes, shapes, NaN positions and signs of zero; values within `ulps` of max(|expected|, floor)."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if is_exact(actual.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    limits = ml_dtypes.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        wide = np.complex128 if actual.dtype.kind == "c" else np.float64
        actual, expected = actual.astype(wide), expected.astype(wide)
        scale = np.maximum(np.nan_to_num(np.abs(expected), posinf=float(limits.max)), floor)
        allowed = ulps * np.maximum(scale * float(limits.eps), float(limits.smallest_subnormal))
        for a, b in ((actual.real, expected.real), (actual.imag, expected.imag)):
            wrong = ~((a == b) | (np.abs(a - b) <= allowed) | (np.isnan(a) & np.isnan(b)))
            if wide is np.float64:
                wrong |= (a == 0) & (b == 0) & (np.signbit(a) != np.signbit(b))
            assert not wrong.any(), (
                f"at {np.argwhere(wrong)[:4].tolist()}: {actual[wrong][:4]} != {expected[wrong][:4]}"
            )


def _arrays(tree):
    return [leaf for leaf in (tree if isinstance(tree, tuple | list) else [tree]) if leaf is not None]


def _copy(value, device):
    """A copy with the same strides."""
    return weft.asarray(value, device=device) if isinstance(value, np.ndarray) else value


def run(device, function, *args):
    """The results as NumPy arrays."""
    results = [np.asarray(result) for result in _arrays(weft.jit(function)(*[_copy(arg, device) for arg in args]))]
    weft.synchronize()
    return results


def check_counted(device, function, *args, expected=True, ulps=0, floor=0.0, kernels=None):
    """As `check`, for results whose sizes depend on data."""
    with np.errstate(all="ignore"):
        answer = function(*args) if expected is True else expected
    for results in (run(device, function, *args), _arrays(weft.jit(function).interpret(*args))):
        for actual, wanted in zip(results, _arrays(answer), strict=True):
            assert_close(actual, wanted, ulps, floor)
    if kernels is not None:
        assert count_kernels(function, *[_copy(arg, device) for arg in args]) == kernels


def count_kernels(function, *args, target=""):
    """Without those that only clear scratch."""
    return sum(kernel.ops != ["clear"] for kernel in weft.jit(function).explain(*args, target=target).kernels)


def check(device, function, *args, expected=None, ulps=0, floor=0.0, kernels=None):
    """`expected` is NumPy's answer, a function that gives it, or True if `function` itself runs on NumPy arrays.

    The results go to poisoned arrays, and arguments are compared too, since the function may write to them.
    """

    def copies(device):
        return [_copy(arg, device) for arg in args]

    reference_args = [np.asarray(arg) if isinstance(arg, weft.Array) else arg for arg in copies("cpu")]
    reference = _arrays(weft.jit(function).interpret(*reference_args))

    @weft.jit
    def into(outputs, *inputs):
        for output, result in zip(outputs, _arrays(function(*inputs)), strict=True):
            output[...] = result

    def poison(like):
        return np.full(like.size * like.itemsize, 0xCB, np.uint8).view(like.dtype).reshape(like.shape)

    outputs, inputs = [_copy(poison(array), device) for array in reference], copies(device)
    into(outputs, *inputs)
    weft.synchronize()
    for actual, wanted in zip(outputs + inputs, reference + reference_args, strict=True):
        if isinstance(wanted, np.ndarray):
            assert_close(actual, wanted, ulps, floor)

    if expected is not None:
        numpy_args = [np.array(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        with np.errstate(all="ignore"):
            answer = function if expected is True else expected
            answer = answer(*numpy_args) if callable(answer) else answer
        for actual, wanted in zip(outputs, _arrays(answer), strict=True):
            assert_close(actual, wanted, ulps, floor)
        for actual, wanted in zip(inputs, numpy_args, strict=True):
            if isinstance(wanted, np.ndarray):
                assert_close(actual, wanted, ulps, floor)
    if kernels is not None:
        assert len(weft.jit(function).explain(*inputs).kernels) == kernels
    return [np.asarray(output) for output in outputs]

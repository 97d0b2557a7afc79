import itertools
import math

import numpy as np
import pytest
from checks import (
    BF16,
    COMPLEXES,
    DTYPES,
    F8E4M3,
    F8E5M2,
    FLOATS,
    INTEGERS,
    assert_close,
    check,
    is_exact,
    name,
    random,
)

import weft

INF, NAN = math.inf, math.nan
SPECIALS = [
    0.0,
    -0.0,
    1,
    -1,
    0.5,
    -0.5,
    1.5,
    2.5,
    -2.5,
    3,
    7.25,
    -20,
    88.5,
    -100,
    1e-20,
    1e-40,
    1e20,
    3e38,
    INF,
    -INF,
    NAN,
]


def specials(dtype):
    if dtype == np.bool_:
        return np.array([False, True])
    if is_exact(dtype):
        limits = np.iinfo(dtype)
        small = np.array([0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 63, 64, 100]).astype(dtype)
        return np.concatenate([small, np.array([limits.min, limits.max, limits.max - 1, limits.min + 1], dtype)])
    with np.errstate(over="ignore"):
        return np.array(SPECIALS).astype(dtype)


def pairs(dtype):
    return [np.ascontiguousarray(grid).ravel() for grid in np.meshgrid(specials(dtype), specials(dtype))]


def in_double(function):
    return lambda *xs: np.asarray(function(*(x.astype(np.float64) for x in xs))).astype(xs[0].dtype)


UNARY = {
    **{
        op: getattr(np, op)
        for op in ["exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan"]
    },
    **{op: getattr(np, op) for op in ["asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"]},
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, BF16], ids=name)
@pytest.mark.parametrize("op", UNARY)
def test_functions_are_within_four_units_in_the_last_place(device, op, dtype):
    magnitudes = np.geomspace(1e-30, 1e30, 601)
    x = np.concatenate(
        [specials(np.float64), np.linspace(-110, 110, 2201), np.linspace(-4, 4, 4001), magnitudes, -magnitudes]
    )
    check(device, getattr(weft, op), x.astype(dtype), expected=in_double(UNARY[op]), ulps=1 if dtype == BF16 else 4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=name)
def test_activations(device, dtype):
    x = np.linspace(-80, 80, 1601).astype(dtype)
    check(device, weft.sigmoid, x, expected=in_double(lambda v: 1 / (1 + np.exp(-v))), ulps=4)
    check(device, weft.sigmoid, np.array([-INF, INF, NAN, -1e30], dtype), expected=np.array([0, 1, NAN, 0], dtype))

    def reference(v):
        inner = math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)
        return np.stack([v / (1 + np.exp(-v)), v / 2 * (1 + UNARY["erf"](v / 2**0.5)), v / 2 * (1 + np.tanh(inner))])

    activations = lambda v: weft.stack([weft.silu(v), weft.gelu(v), weft.gelu(v, "tanh")])  # noqa: E731
    check(device, activations, x / 16, expected=in_double(reference), ulps=4, floor=1)


ARITHMETIC = [
    "add",
    "multiply",
    "maximum",
    "minimum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
]
BITS = ["bitwise_and", "bitwise_or", "bitwise_xor"]


def all_of(library, ops):
    return lambda *xs: [getattr(library, op)(*xs) for op in ops]


@pytest.mark.parametrize("dtype", [np.bool_, *INTEGERS], ids=name)
def test_integer_ops_match_numpy(device, dtype):
    ops = [*ARITHMETIC, *BITS, "logical_and", "logical_or", "logical_xor"]
    if dtype != np.bool_:
        ops += ["subtract", "floor_divide", "remainder", "bitwise_left_shift", "bitwise_right_shift"]
    check(device, all_of(weft, ops), *pairs(dtype), expected=all_of(np, ops))
    ops = ["abs", "bitwise_invert", "logical_not", "isnan", "isfinite"] + ["negative", "sign", "square"] * (
        dtype != np.bool_
    )
    check(device, all_of(weft, ops), specials(dtype), expected=all_of(np, ops))


@pytest.mark.parametrize("dtype", INTEGERS, ids=name)
def test_integer_powers_and_constant_divisors(device, dtype):
    x, y = pairs(dtype)
    check(device, weft.pow, x, y)
    check(device, lambda a, b: a**b, x, np.maximum(y, 0), expected=True)
    check(device, lambda a: (a // 7, a % 7, a // 0, a % 0, a**3), x, expected=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=name)
def test_exact_float_ops_match_numpy(device, dtype):
    x, y = pairs(dtype)
    ops = [op for op in ARITHMETIC if "imum" not in op] + ["subtract", "divide", "copysign"]
    check(device, all_of(weft, ops), x, y, expected=all_of(np, ops))
    ops = ["negative", "abs", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite", "signbit"]
    check(device, all_of(weft, ops), specials(dtype), expected=all_of(np, ops))
    # NumPy leaves open which zero is the larger.
    extremes = check(device, all_of(weft, ["maximum", "minimum"]), x, y)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(np.array(extremes, float), np.array([np.maximum(x, y), np.minimum(x, y)], float))


@pytest.mark.parametrize("dtype", [np.float32, np.float64], ids=name)
def test_float_division_and_binary_functions(device, dtype):
    x, y = pairs(dtype)
    check(device, lambda a, b: (a // b, a % b), x, y, expected=True, ulps=1)
    for op in ["pow", "atan2", "hypot"]:
        check(device, getattr(weft, op), x, y, expected=in_double(getattr(np, op)), ulps=4)
    check(device, weft.logaddexp, x, y, expected=np.logaddexp, ulps=4, floor=1)
    check(
        device,
        lambda a: (a**2, a**3, a**-1, a**-2, a**0.5, a**-0.5, a**1.7),
        abs(random(99, dtype)),
        expected=True,
        ulps=4,
    )


@pytest.mark.parametrize("dtype", COMPLEXES, ids=name)
def test_complex_ops(device, dtype):
    x, y = random(301, dtype), random(301, dtype, seed=1)
    ops = ["add", "subtract", "multiply", "divide", "equal", "not_equal"]
    check(device, all_of(weft, ops), x, y, expected=all_of(np, ops), ulps=4)
    check(device, weft.pow, x, y, expected=np.pow, ulps=16)
    ops = ["negative", "conj", "real", "imag", "abs", "exp", "log", "sqrt", "sign"]
    edges = np.array([0, 1, -1, 1j, -4, complex(-4, -0.0), 1 + 1e-5j, complex(-INF, 0), 88.9 + 0.8j, 1e-30j], dtype)
    check(device, all_of(weft, ops[:-1]), edges, expected=all_of(np, ops[:-1]), ulps=8)
    check(device, all_of(weft, ops), x, expected=all_of(np, ops), ulps=4)
    check(device, lambda a, b: weft.complex(a, b) * 2j, x.real, x.imag, expected=x * 2j)


def test_complex_division_and_magnitude_do_not_overflow(device):
    x = np.array([-501 - 1e20j, 3e38 + 3e38j, 3e38 + 3e38j, 1e-30 + 1e-30j], np.complex64)
    y = np.array([1e20, 3e38 + 3e38j, 2, 1e-30j], np.complex64)
    (quotient,) = check(device, lambda a, b: a / b, x, y, expected=(x.astype(complex) / y).astype(x.dtype), ulps=2)
    assert quotient[0].real == pytest.approx(-5.01e-18)
    large = np.array([2e38 + 2e38j], np.complex64)
    ops = ["abs", "sqrt", "log"]
    wanted = [
        r.astype(np.complex64 if r.dtype.kind == "c" else np.float32) for r in all_of(np, ops)(large.astype(complex))
    ]
    check(device, all_of(weft, ops), large, expected=wanted, ulps=4)


@pytest.mark.parametrize("source", DTYPES, ids=name)
def test_every_cast_matches_the_interpreter(device, source):
    x = np.concatenate([specials(source), random(50, source)])
    check(device, lambda v: [v.astype(dtype) for dtype in DTYPES], x)


@pytest.mark.parametrize("narrow", [np.float16, BF16, F8E4M3, F8E5M2], ids=name)
def test_narrow_floats_round_like_numpy(device, narrow):
    every = np.arange(256 ** np.dtype(narrow).itemsize).astype(f"u{np.dtype(narrow).itemsize}").view(narrow)
    (wide,) = check(device, lambda v: v.astype(np.float32), every, expected=True)
    ordered = np.sort(wide[np.isfinite(wide)])
    halves = ordered[:-1] / 2 + ordered[1:] / 2
    x = np.concatenate([halves, np.nextafter(halves, INF), np.nextafter(halves, -INF), specials(np.float32)])
    check(device, lambda v: v.astype(narrow), x, expected=True)


def test_double_to_half_rounds_once(device):
    x = np.array([1 + 2.0**-11 + 2.0**-40, 1 + 3 * 2.0**-11 - 2.0**-40, 1e300, 1e-300])
    check(device, lambda v: v.astype(np.float16), x, expected=True)


def test_float_to_integer_saturates(device):
    x = np.array([NAN, INF, -INF, 1e10, -1e10, -1.9, 300.7], np.float32)
    wanted = [
        np.array([0, 127, -128, 127, -128, -1, 127], np.int8),
        np.array([0, 2**32 - 1, 0, 2**32 - 1, 0, 0, 300], np.uint32),
    ]
    check(device, lambda v: (v.astype(weft.int8), v.astype(weft.uint32)), x, expected=wanted)


def test_a_written_cast_rounds_even_when_fused(device):
    x = np.array([1.001, 3.14159], np.float32)
    check(device, lambda v: v.astype(BF16).astype(np.float32) - v, x, expected=True, kernels=1)
    h = np.array([2048], np.float16)
    check(device, lambda v: ((v + 1) - v, (v + 1).astype(np.float16) - v), h, expected=[h * 0 + 1, h * 0])


def test_signed_zero_and_constants_survive_folding(device):
    x = np.array([-0.5], np.float32)
    check(
        device,
        lambda v: (1 / (weft.ceil(v) + 0), 1 / (weft.ceil(v) - 0), 1 / (0 - weft.floor(-v))),
        x,
        expected=[np.float32([INF]), np.float32([-INF]), np.float32([INF])],
    )
    values = [0.1, 1e-320, -0.0, 2**-1074, 1.7976931348623157e308]
    check(device, lambda v: [v * c for c in values], np.ones(3), expected=True)
    check(device, lambda v: v * 0x9E3779B97F4A7C15, np.arange(5, dtype=np.uint64), expected=True)
    z = random(9, np.complex64) * 1e-9
    check(device, lambda a, b: (a - b) + b, z, z * 0 + 1 + 1j, expected=True)


def test_clamp_where_and_bitcast(device):
    x = specials(np.float32)
    check(
        device,
        lambda v: (weft.clamp(v, -1, 2), weft.clamp(v, 3, 2)),
        x,
        expected=lambda v: (v.clip(-1, 2), v.clip(3, 2)),
    )
    check(device, lambda v: weft.where(v > 1, v, -2), x, expected=lambda v: np.where(v > 1, v, -2))
    check(device, lambda v: weft.bitcast(v, weft.int32) >> 23, x, expected=x.view(np.int32) >> 23)
    h = random(40, BF16)
    check(device, lambda v: weft.bitcast(weft.bitcast(v, weft.uint16) ^ 0x8000, weft.bfloat16), h, expected=-h)


@pytest.mark.parametrize(("source", "bits"), [(np.float64, np.int64), (np.float32, np.int32), (np.float16, np.int16)])
@pytest.mark.parametrize("low", [np.int8, np.int16, np.int32], ids=name)
def test_the_low_bits_of_a_computed_float(device, source, bits, low):
    x = random(7, source)
    check(device, lambda v: weft.bitcast(v * 3, bits).astype(low), x, expected=(x * 3).view(bits).astype(low))


def test_promotion_is_pytorchs():
    torch = pytest.importorskip("torch")
    names = [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex64",
        "complex128",
    ]
    for a, b in itertools.product(names, names):
        assert weft.promote_types(a, b).name == name(str(torch.promote_types(getattr(torch, a), getattr(torch, b)))[6:])


@pytest.mark.parametrize(
    ("dtype", "scalar", "wanted"),
    [
        ("int8", 1, "int8"),
        ("int32", 1.5, "float32"),
        ("bool", 1, "int64"),
        ("float16", 1.5, "float16"),
        ("float64", 1j, "complex128"),
        ("float16", 1j, "complex64"),
        ("uint8", True, "uint8"),
    ],
)
def test_python_scalars_take_the_tensors_type(dtype, scalar, wanted):
    x = np.ones(2, dtype)
    assert weft.jit(lambda v: v + scalar)(x).dtype == weft.add(x, scalar).dtype == wanted


def test_scalars_that_do_not_fit(device):
    x = np.array([0, 44, 255], np.uint8)
    check(device, lambda v, n: (v < 300, v == 300, v > -1, v == n), x, 300, expected=True)
    with pytest.raises(weft.Error, match="300 is out of range for u8"):
        weft.minimum(x, 300)
    assert_close(weft.add(x, 257), x + 1)


def test_several_outputs_share_one_kernel(device):
    x, y = random((33, 70)), random(70, np.float16)
    check(
        device,
        lambda a, b: weft.map(lambda p, q: (p + q, p > q, (p - q).astype(np.float64)), a, b),
        x,
        y,
        expected=lambda a, b: (a + b, a > b, (a - b).astype(np.float64)),
        kernels=1,
    )


@pytest.mark.parametrize("count", [0, 1, 3, 7, 8, 9, 63, 255, 1023, 1024, 1025, 4097, 8191, 8193, 70001])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.complex128], ids=name)
def test_lengths_around_every_tile(device, count, dtype):
    check(device, lambda a, b: a + b, random(count, dtype), random(count, dtype, seed=1), expected=True)

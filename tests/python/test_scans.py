import math

import numpy as np
import pytest
import scipy.special
from checks import REPEATS, assert_close, check, name, random, run
from test_reductions import LENGTHS, affine

import weft


def by_loop(xs, combine, axis, reverse=False):
    xs = [np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0).copy() for x in xs]
    for i in range(1, len(xs[0])):
        for x, value in zip(xs, combine([x[i - 1 : i] for x in xs], [x[i : i + 1] for x in xs]), strict=True):
            x[i : i + 1] = value
    return [np.flip(x, axis) if reverse else x for x in (np.moveaxis(x, 0, axis) for x in xs)]


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("rows", [(), (3,)], ids=["alone", "in rows"])
def test_rows_of_every_length(device, length, rows):
    x = random((*rows, length), np.int32) - 50
    check(device, lambda v: v.cumsum(-1, np.int32), x, expected=True)
    # The interpreter is the reference here: a loop in Python is too slow.
    check(device, lambda a, b: weft.scan((a * 2 + 1, b), affine, reverse=length % 2 == 0), x, x[..., ::-1])


def test_look_back_over_three_levels(device):
    count = (9 if device == "cuda" else 1) * 1_000_003
    x = np.resize(random(1009, np.int32), count)
    assert_close(weft.cumsum(weft.asarray(x, device=device), 0, np.int32), x.cumsum(dtype=np.int32))


@pytest.mark.parametrize(
    "shape", [(2, 3, 70), (3, 100, 64), (1, 300, 33), (2, 129, 3), (1, 9000, 2), (2, 4097, 7), (1, 4100, 40)], ids=str
)
@pytest.mark.parametrize("reverse", [False, True])
def test_a_recurrence_along_a_middle_axis(device, shape, reverse):
    a, b = random(shape, np.int32) * 2 + 1, random(shape, np.int32, seed=1)
    check(
        device, lambda p, q: weft.scan((p, q), affine, 1, reverse), a, b, expected=by_loop((a, b), affine, 1, reverse)
    )


def test_products_of_matrices(device):
    def product(m, n):
        return (
            m[0] * n[0] + m[1] * n[2],
            m[0] * n[1] + m[1] * n[3],
            m[2] * n[0] + m[3] * n[2],
            m[2] * n[1] + m[3] * n[3],
        )

    k = random(1500, np.int64)
    entries = (k, k * 0 + 1, k * 0 + 1, k * 0)
    check(device, lambda *m: weft.scan(m, product), *entries, expected=by_loop(entries, product, 0), kernels=1)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.float16, np.float32, np.float64, np.complex128], ids=name)
def test_dtypes(device, dtype):
    x = random((3, 700), dtype)
    wanted = x.cumsum(1, np.float64).astype(dtype) if np.dtype(dtype).kind == "f" else x.cumsum(1)
    check(device, lambda v: v.cumsum(1), x, expected=wanted, ulps=8, floor=32)
    check(device, lambda v: v[:, :3].cumprod(), x, expected=True, ulps=8)
    if dtype != np.complex128:
        check(
            device,
            lambda v: (v.cummax(1), v.cummin(0)),
            x,
            expected=[np.maximum.accumulate(x, 1), np.minimum.accumulate(x)],
        )


def test_logcumsumexp(device):
    x = random((3, 3000)) * 20
    x[1, :9], x[2, 50], x[2, 70] = -math.inf, math.inf, math.nan
    check(
        device,
        lambda v: v.logcumsumexp(1),
        x,
        expected=lambda v: np.logaddexp.accumulate(v.astype(float), 1).astype(v.dtype),
        ulps=4,
        floor=1,
    )


def test_exclusive_scans(device):
    x = np.int32([[1, 2, 3, 4]])
    check(
        device,
        lambda v, seed: weft.scan(v, weft.add, initial=seed),
        x,
        10,
        expected=np.int32([[10, 11, 13, 16]]),
        kernels=1,
    )
    check(device, lambda v: weft.scan(v, weft.add, 1, True, 10), x, expected=np.int32([[19, 17, 14, 10]]))
    check(device, lambda v: v.cumsum(1, np.int32), x[:, :0], expected=True)


def test_runs(device):
    keys, values = np.int32([1, 1, 2, 2, 2, 1]), np.int32([1, 2, 3, 4, 5, 6])
    check(device, weft.scan_by_key, keys, values, expected=np.int32([1, 3, 3, 7, 12, 6]), kernels=1)
    check(
        device,
        lambda k, v: weft.scan_by_key(k, v, initial=10),
        keys,
        values,
        expected=np.int32([10, 11, 10, 13, 17, 10]),
    )
    check(
        device,
        lambda k, v: weft.scan_by_key(k, v, weft.multiply, lambda a, b: a <= b),
        keys,
        values,
        expected=np.int32([1, 2, 6, 24, 120, 6]),
    )
    check(
        device,
        lambda v, h: weft.scan_by_heads(v, h, initial=10),
        values,
        np.int8([0, 0, 7, 0, 0, 1]),
        expected=np.int32([10, 11, 10, 13, 17, 10]),
    )


@pytest.mark.parametrize("length", [1, 100, 10**9])
def test_runs_across_blocks(device, length):
    positions, values = np.arange(50_001), random(50_001, np.int32)
    sums = values.cumsum(dtype=np.int32)
    check(
        device,
        weft.scan_by_key,
        (positions // length).astype(np.int32),
        values,
        expected=sums - (sums - values)[positions // length * length],
    )


def test_map_scan_map_is_one_kernel(device):
    x = random((5, 2000), np.int32)
    check(device, lambda v: (v * v).cumsum(1, np.int32) - v, x, expected=True, kernels=1)
    check(device, lambda v: v.cumsum(1).cumsum(0)[:, ::2] + v.sum(0)[::2], x, expected=True)

    def in_place(v):
        v[...] = v.cumsum(1)

    check(device, in_place, x, expected=True)


def test_bits_repeat(device):
    x = weft.asarray(random(600_000), device=device)
    assert len({np.asarray(weft.cumsum(x)).tobytes() for _ in range(REPEATS)}) == 1


@pytest.mark.parametrize("shape", [(4_200_001,), (1_400_001, 3), (120_000, 36)], ids=str)
def test_scans_long_enough_to_go_in_rounds(device, shape):
    x = np.resize(random(1009, np.int32), shape)
    assert_close(*run(device, lambda v: v.cumsum(0, np.int32) - v, x), x.cumsum(0, np.int32) - x)
    if len(shape) == 1:
        assert_close(*run(device, lambda v: v[v > 40], x), x[x > 40])
        sums, starts = x.cumsum(dtype=np.int32), np.maximum.accumulate(np.arange(len(x)) * (x == 7))
        assert_close(*run(device, lambda v: weft.scan_by_heads(v, v == 7), x), sums - (sums - x)[starts])


@pytest.mark.parametrize(("shape", "axis"), [((1 << 22,), 0), ((70_001, 24), 0)])
def test_a_long_sum_stays_accurate(shape, axis):
    x = random(shape)
    exact = x.cumsum(axis, np.float64)
    assert np.linalg.norm(weft.cumsum(x, axis) - exact) < 1e-6 * np.linalg.norm(exact)


@pytest.mark.parametrize("shape", [(33, 257), (517, 1025), (3, 41, 2100)])
def test_many_rows_side_by_side(device, shape):
    def function(x):
        highest = x.max(-2, keepdims=True)
        return x.cumsum(-2), x.sum(-2), x.argmax(-2), (x > 98).any(-2), (x == highest).sum(-2)

    check(device, function, random(shape, np.int64), expected=True)
    x = random(shape)
    expected = scipy.special.logsumexp(x.astype(np.float64), -2).astype(np.float32)
    check(device, lambda x: weft.logsumexp(x, -2), x, expected=expected, ulps=8)

import numpy as np
import pytest
from checks import REPEATS, check, count_kernels, name, random, run

import weft


def indices(shape, limit, dtype=np.int64):
    return (np.random.default_rng(2).random(shape) ** 3 * limit).astype(dtype)


def at(ufunc, x, key, values):
    result = x.astype(np.float64) if x.dtype.kind == "f" else x.copy()
    ufunc.at(result, key, values)
    return result.astype(x.dtype)


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.int32, np.uint64, np.float16, np.float32, np.complex64], ids=name
)
@pytest.mark.parametrize(("entries", "places"), [(0, 5), (1, 5), (300, 7), (40, 5000)])
def test_add(device, dtype, entries, places):
    x, ids, values = random(places, dtype), indices(entries, places), random(entries, dtype, 1)
    expected = at(np.add, x, ids, values)
    check(
        device,
        lambda *a: weft.scatter(*a, weft.add),
        x,
        ids,
        values,
        expected=expected,
        ulps=2 if dtype == np.float16 else 16,
        floor=8,
    )


@pytest.mark.parametrize("op", ["minimum", "maximum", "multiply", "bitwise_and", "bitwise_or", "bitwise_xor", "add"])
@pytest.mark.parametrize("entries", [200, 17000])
def test_integer_combiners(device, op, entries):
    x, ids, values = random(300, np.int32), indices(entries, 300, np.int16), random(entries, np.int32) * 2 - 99
    check(
        device,
        lambda *a: weft.scatter(*a, getattr(weft, op)),
        x,
        ids,
        values,
        expected=at(getattr(np, op), x, ids, values),
    )


@pytest.mark.parametrize("entries", [30, 9000])
def test_the_last_store_wins_and_order_is_kept(device, entries):
    x, ids, values = random(700, np.int32), indices(entries, 700), np.arange(entries, dtype=np.int32)
    expected = x.copy()
    expected[ids] = values
    check(device, weft.scatter, x, ids, values, expected=expected)
    check(device, lambda *a: weft.scatter(*a, lambda _, later: later), x, ids, values, expected=expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [np.int32, np.float32], ids=name)
def test_slices_along_an_axis(device, axis, dtype):
    x, ids = random((6, 7, 36), dtype), indices((4, 5), 6)
    values = random(np.take(x, ids, axis).shape, dtype, 1)
    expected = at(np.add, x, (slice(None),) * axis + (ids,), values)
    check(device, lambda *a: weft.scatter(*a, weft.add, axis), x, ids, values, expected=expected, ulps=8, floor=4)


@pytest.mark.parametrize("dtype", [np.int64, np.float64], ids=name)
def test_modes_and_masks(device, dtype):
    x, ids, values = np.zeros(4, dtype), np.array([-1, 0, 3, 4, 3, 2**40 + 1]), np.arange(1, 7).astype(dtype)
    for mode, expected in {"drop": [2, 0, 0, 8], "clamp": [3, 0, 0, 18], "wrap": [6, 6, 0, 9]}.items():
        check(
            device,
            lambda *a, m=mode: weft.scatter(*a, weft.add, mode=m),
            x,
            ids,
            values,
            expected=np.array(expected, dtype),
        )
    check(
        device,
        lambda x, i, v: weft.scatter(x, i, v, weft.add, mask=(i >= 0) & (i < 4)),
        x,
        ids,
        values,
        expected=np.array([2, 0, 0, 8], dtype),
    )
    with pytest.raises(weft.Error, match=r"scatter: an index is out of range.*test_scatters.py"):
        run(device, lambda *a: weft.scatter(*a, weft.add), x, ids, values)


def test_distinct_indices_need_no_sort(device):
    x, ids, values = random((50, 4)), np.arange(49, 9, -2), random((20, 4))

    def f(x, ids, values):
        x[...] = weft.scatter(x, ids, values * 2, weft.add, unique=True)

    check(device, f, x, ids, values, expected=lambda x, i, v: np.add.at(x, i, v * 2), kernels=1)


STORES = [
    "x[i] = v[:, None, None]",
    "x[:, i] = 1.5",
    "x[i, :, i - 5] = v[:, None]",
    "x[1:4, i, i[::-1]] = v",
    "x[2, i[:, None], i] = v",
    "x.T[i] = 0",
    "x[i] += 1",
    "x[x > 0] *= 2",
    "x[:, x[0, :, 0] > 0] = 7",
]


@pytest.mark.parametrize("statement", STORES)
def test_stores_follow_numpy(device, statement):
    def f(x, i, v):
        exec(statement, {"x": x, "i": i, "v": v})

    check(device, f, random((5, 6, 7)), np.array([4, 0, -1, 2, 0]), random(5), expected=True)


def test_float_bits_repeat(device):
    x, ids, values = random(50), indices(3000, 50), random(3000)
    runs = {run(device, lambda *a: weft.scatter(*a, weft.add), x, ids, values)[0].tobytes() for _ in range(REPEATS)}
    assert len(runs) == 1


@pytest.mark.parametrize(("size", "bins"), [(0, 4), (1, 3), (1000, 10), (20000, 255), (70000, 3000)])
@pytest.mark.parametrize("dtype", [np.int32, np.float64], ids=name)
def test_histogram(device, size, bins, dtype):
    x = random(size, dtype)
    check(device, lambda x: weft.histogram(x, bins), x, expected=np.histogram(x, bins), ulps=4, floor=4)


def test_histogram_ranges_edges_and_weights(device):
    x, weights, edges = random((40, 50)), random((40, 50), np.float64), np.array([-1, 0, 0.25, 0.25, 2], np.float32)
    x[0, :5] = [np.nan, np.inf, -1, 2, 0.25]
    check(device, lambda x: weft.histogram(x, 12, (-1, 2)), x, expected=np.histogram(x, 12, (-1, 2)))
    check(device, weft.histogram, x, edges, expected=np.histogram(x, edges))
    expected = np.histogram(x, 12, (-1, 2), weights=weights)[0]
    check(
        device,
        lambda x, w: weft.histogram(x, 12, (-1, 2), weights=w)[0],
        x,
        weights,
        expected=expected,
        ulps=16,
        floor=16,
    )
    with pytest.raises(weft.Error, match="range must be finite"):
        run(device, weft.histogram, x)
    with pytest.raises(weft.Error, match="edges must not fall"):
        run(device, weft.histogram, x, edges[::-1])


def test_a_crowded_scatter_combines_on_the_chip():
    def f(bins, x):
        bins[...] = weft.scatter(bins, x, 1, weft.add)

    bins, x = np.zeros(256, np.int32), np.zeros(10**5, np.uint8)
    assert count_kernels(f, bins, x, target="sm_90") == 1
    assert weft.jit(f).explain(bins, x, target="sm_90").kernels[0].schedule.startswith("tally")

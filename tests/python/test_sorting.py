import numpy as np
import pytest
from checks import BF16, COMPLEXES, DTYPES, REPEATS, assert_close, check, count_kernels, is_exact, name, random, run

import weft

ORDERED = [dtype for dtype in DTYPES if dtype not in COMPLEXES]


def spread(shape, dtype):
    """Every bit pattern, NaNs of both signs among them, with many repeats."""
    generator = np.random.default_rng(1)
    if dtype == np.bool_:
        return generator.random(shape) < 0.5
    pool = generator.integers(0, 256, 600 * np.dtype(dtype).itemsize, dtype=np.uint8).view(dtype)
    if not is_exact(dtype):
        pool[:6] = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf]).astype(dtype)
    return pool[generator.integers(0, 2 ** generator.integers(3, 10, shape))]


def order(x, axis=-1, descending=False):
    with np.errstate(invalid="ignore"):
        keys = x if is_exact(x.dtype) else x.astype(np.float64)
    if not descending:
        return np.argsort(keys, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(keys, axis), axis, kind="stable"), axis)


def check_sort(device, x, axis=-1, descending=False):
    def both(x):
        return weft.sort(x, axis, descending=descending), weft.argsort(x, axis, descending=descending)

    positions = order(x, axis, descending)
    check(device, both, x, expected=(np.take_along_axis(x, positions, axis), positions))


@pytest.mark.parametrize("length", [0, 1, 2, 47, 48, 49, 128, 129, 256, 257, 511, 513, 2049, 8191, 8192, 8193, 10241])
def test_each_size_class(device, length):
    x = spread((2, length), np.float32)
    check(device, weft.argsort, x, expected=order(x))


def test_more_than_one_cpu_part(device):
    x = spread(2 * 65536 + 1, np.int8)
    check(device, weft.argsort, x, expected=order(x))


@pytest.mark.parametrize("dtype", ORDERED, ids=name)
@pytest.mark.parametrize("length", [20, 100, 300])
def test_each_dtype_in_both_directions(device, dtype, length):
    check_sort(device, spread(length, dtype), descending=length == 20)
    check_sort(device, spread(length, dtype), descending=length != 20)


@pytest.mark.parametrize("dtype", [np.float16, np.int64], ids=name)
def test_long_rows_of_other_widths(device, dtype):
    x = spread(8200, dtype)
    check(device, lambda x: weft.argsort(x, descending=True), x, expected=order(x, descending=True))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_along_each_axis(device, axis):
    check_sort(device, spread((5, 270, 3), np.int16), axis)


@pytest.mark.parametrize("length", [10, 1000, 9000])
@pytest.mark.parametrize("dtypes", [[BF16], [np.complex128, np.bool_, np.float64]], ids=["light", "heavy"])
def test_payloads_move_with_their_keys(device, length, dtypes):
    keys, values = spread(length, np.int16), [random(length, dtype) for dtype in dtypes]

    def f(keys, *values):
        first, rest = weft.sort_by_key(keys, values)
        return first, *rest

    check(device, f, keys, *values, expected=[x[order(keys)] for x in (keys, *values)])


@pytest.mark.parametrize("length", [10, 1000, 9000])
def test_prologue_and_epilogue_fuse(device, length):
    x, ids = random(length, np.int16), np.arange(length)[::-1].copy()

    def f(x, ids):
        return weft.sort(x[ids] * 3) - x[ids]

    check(device, f, x, ids, expected=np.sort(x[ids] * 3) - x[ids])
    assert weft.jit(f).dump(x, ids, target="sm_90").count(" kernel @") == 1


def test_sorting_in_place(device):
    def f(x):
        x[...] = weft.sort(x)

    for length in (30, 9000):
        check(device, f, random(length, np.int8), expected=lambda x: x.sort())


def test_a_short_row_is_one_kernel_and_passes_share_code():
    assert count_kernels(weft.sort, random((100, 5000)), target="sm_90") == 1
    ptx = weft.sort.dump(np.broadcast_to(np.int64(0), 10**6), stage="ptx", target="sm_90")
    assert ptx.count(".entry") <= 7


def test_bits_repeat(device):
    x = spread(9000, np.float16)
    first = run(device, weft.sort, x)[0]
    assert all(run(device, weft.sort, x)[0].tobytes() == first.tobytes() for _ in range(REPEATS))


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.uint8, np.int32, np.uint64, np.float16, np.float32, np.float64], ids=name
)
@pytest.mark.parametrize("side", ["left", "right"])
def test_search(device, dtype, side):
    table, keys = spread(301, dtype), spread((7, 23), dtype)
    table = table[order(table)]
    check(device, lambda t, k: weft.search(t, k, side), table, keys, expected=np.searchsorted(table, keys, side))


def test_search_rows_ranges_and_edges(device):
    table, keys = np.sort(random((4, 50))), random((4, 33))
    rows = np.stack([np.searchsorted(t, k) for t, k in zip(table, keys, strict=True)])
    check(device, weft.search, table, keys, expected=rows, kernels=1)
    low = np.arange(4)[:, None] * 50
    check(
        device,
        lambda t, k, low: weft.search(t.ravel(), k, low=low, high=low + 50) - low,
        table,
        keys,
        low,
        expected=rows,
    )
    check(device, lambda t, k: weft.search(t, k, low=-5, high=999), table[0], keys[0], expected=rows[0])
    check(device, lambda t, k: weft.search(t[::-1], k), table[0, ::-1], keys[0], expected=rows[0])
    check(device, weft.search, table[0, :0], keys, expected=np.zeros(keys.shape, np.int64))
    assert_close(run(device, lambda t: weft.search(t, 300), np.arange(5, dtype=np.int8))[0], np.int64(5))


def test_refusals():
    with pytest.raises(weft.Error, match="no order"):
        weft.sort(random(4, np.complex64))
    with pytest.raises(weft.Error, match="must start with the leading axes"):
        weft.search(random((3, 4)), random((2, 4)))
    with pytest.raises(weft.Error, match="side is left or right"):
        weft.search(random(4), random(4), "middle")

import numpy as np
import pytest
from checks import assert_close, check_counted, count_kernels, name, random, run

import weft


@pytest.mark.parametrize("length", [0, 1, 4, 5, 63, 65, 511, 513, 1023, 1025, 8191, 8192, 8193, 16385])
def test_each_tile_size(device, length):
    check_counted(device, lambda x: x[x > 0], random(length), kernels=1 if length else None)


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.float16, np.complex128], ids=name)
@pytest.mark.parametrize("share", [0, 0.03, 1])
def test_dtypes_and_shares(device, dtype, share):
    x, mask = random((30, 41), dtype), np.random.default_rng(0).random((30, 41)) < share
    check_counted(device, weft.select, x, mask, expected=x[mask])


# Each runs with no element kept, with a few, and with more than a block takes.
AFTERWARDS = [
    "y * 2 + 1",
    "y.sum()",
    "(y * 1.0).astype('float64').sum() / (y.shape[0] + 1)",
    "y - y.sum()",
    "y.cumsum(0)",
    "y[::-1].cumsum(0)",
    "y[1:] - y[1:]",
    "y[:3]",
    "y[-3:]",
    "y[::2]",
    "y[y % 2 == 0]",
    "y + z[x >= low]",
    "np.sort(y)",
    "np.concatenate([y, x, y])",
    "y[:, None] * x[None, :3]",
    "x[:3, None] * y",
    "(y[:, None] * x[None, :3]).sum(0)",
    "x[y % 5]",
    "x * y.shape[0]",
    "np.unique(y, return_counts=True)",
]


@pytest.mark.parametrize("expression", AFTERWARDS)
def test_later_ops_use_the_count(device, expression):
    def f(x, z, low, np=weft):
        return eval(expression, {"x": x, "y": x[x >= low], "z": z, "low": low, "np": np})

    compiled = weft.jit(f)
    for length, low in [(40, 100), (40, 70), (9000, 100), (9000, 5)]:
        x, z = random(length, np.int64), random(length, np.int64, 1)
        check_counted(device, compiled, x, z, low, expected=f(x, z, low, np), ulps=2)


def test_softmax_and_a_split_sum_of_a_selection(device):
    x = random(70000, np.float64)
    kept = x[x > -2]
    expected = np.exp(kept) / np.exp(kept).sum()
    check_counted(device, lambda x: weft.softmax(x[x > -2]), x, expected=expected, ulps=32)
    check_counted(device, lambda x: x[x > 99].sum(), x)


@pytest.mark.parametrize("key", ["m[:, 0]", ":, m[0]", "m", "m, 1", "..., x[0, 0] > 0"])
def test_masks_as_indices(device, key):
    check_counted(device, lambda x, m: eval(f"x[{key}]", {"x": x, "m": m}), random((9, 8, 7)), random((9, 8), np.bool_))


def test_nonzero(device):
    x = random((9, 8, 7), np.int32) % 3
    check_counted(device, weft.nonzero, x, expected=np.nonzero(x), kernels=1)


@pytest.mark.parametrize("length", [0, 1, 100, 9000])
@pytest.mark.parametrize("chance", [0, 0.1, 1])
def test_runs(device, length, chance):
    keys, values = (np.random.default_rng(0).random(length) < chance).cumsum() % 7, random(length, np.int32)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    totals = np.add.reduceat(values, starts).astype(np.int32) if length else values
    check_counted(
        device, weft.reduce_by_key, keys, values, expected=(keys[starts], totals), kernels=1 if length else None
    )
    check_counted(device, weft.run_length_encode, keys, expected=(keys[starts], np.diff(starts, append=length)))


def test_runs_with_a_users_equality_give_their_first_key(device):
    def f(keys, values):
        return weft.reduce_by_key(keys, values, weft.maximum, lambda a, b: a // 10 == b // 10)

    expected = np.array([11, 25, 12]), np.array([5.0, 2, 1])
    check_counted(device, f, np.array([11, 15, 25, 12]), np.array([5.0, 3, 2, 1]), expected=expected)


@pytest.mark.parametrize("shape", [(0,), (7, 9), (9000,)], ids=str)
def test_unique(device, shape):
    x = np.round(random(shape) * 3) + 0.5
    x[x > 5] = np.nan
    check_counted(device, lambda x: weft.unique(x, True, True, True), x, expected=np.unique(x, True, True, True))


def test_filter_group_and_running_sum_are_one_program(device):
    keys, values = np.arange(20000) // 7, random(20000, np.int64)

    def f(keys, values):
        groups, totals = weft.reduce_by_key(keys[values > 50], values[values > 50])
        return groups, totals.cumsum(0)

    kept = np.bincount(keys, values * (values > 50)).astype(np.int64)
    check_counted(device, f, keys, values, expected=(np.flatnonzero(kept), kept[kept > 0].cumsum()))
    assert count_kernels(f, keys, values, target="sm_90") == 4


def test_untrimmed_results_do_not_wait(device):
    x = random(100)
    padded, count = weft.jit(lambda x: (x[x > 0], x[x > 0].shape[0]), trim=False)(weft.asarray(x, device=device))
    assert padded.shape == (100,)
    assert_close(np.asarray(padded)[: np.asarray(count)], x[x > 0])


def test_what_only_the_device_knows(device):
    x = random(10)
    assert_close(run(device, lambda x: x[x > 0][-1], x)[0], x[x > 0][-1])
    with pytest.raises(weft.Error, match="out of range"):
        run(device, lambda x: x[x > 9][0], x)
    with pytest.raises(weft.Error, match="nothing to reduce"):
        run(device, lambda x: x[x > 9].max(), x)
    with pytest.raises(weft.Error, match="need the same mask"):
        run(device, lambda x: x[x > 0] + x[x < 0], x)
    with pytest.raises(weft.Error, match="known only on the device"):
        run(device, lambda x: len(x[x > 0]), x)
    with pytest.raises(weft.Error, match="leading axes"):
        run(device, weft.select, x, x[:5] > 0)

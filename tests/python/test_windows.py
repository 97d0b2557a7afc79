import numpy as np
import pytest
from checks import BF16, check, name, random

import weft

RULES = ["constant", "edge", "repeat", "mirror"]


def numpy_window(x, offsets, sizes, boundary, value=0, strides=None):
    for axis, (offset, size, n) in enumerate(zip(offsets, sizes, x.shape, strict=True)):
        c = int(offset) + np.arange(size) * (strides[axis] if strides else 1)
        folded = c % max(2 * n - 2, 1)
        chosen = {"repeat": c % n, "mirror": np.minimum(folded, 2 * n - 2 - folded)}.get(boundary, c.clip(0, n - 1))
        x = np.take(x, chosen, axis)
        if boundary == "constant":
            np.moveaxis(x, axis, 0)[(c < 0) | (c >= n)] = value
    return x


@pytest.mark.parametrize(
    ("boundary", "wanted"),
    [
        ("constant", [0, 0, 1, 2, 3, 4, 0, 0]),
        ("edge", [1, 1, 1, 2, 3, 4, 4, 4]),
        ("repeat", [3, 4, 1, 2, 3, 4, 1, 2]),
        ("mirror", [3, 2, 1, 2, 3, 4, 3, 2]),
    ],
)
def test_the_four_rules(device, boundary, wanted):
    check(device, lambda x: weft.window(x, (-2,), (8,), boundary), np.int32([1, 2, 3, 4]), expected=np.int32(wanted))


@pytest.mark.parametrize("boundary", RULES)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (9, 64), (5, 41)], ids=str)
def test_run_time_offsets_of_any_size_share_one_kernel(device, boundary, shape):
    x, sizes = random(shape), (7, 50)
    shift = weft.jit(lambda v, i, j: weft.window(v, (i, j), sizes, boundary, 9))
    resident = weft.asarray(x, device=device)
    shift(resident, 0, 0)
    compiles = weft.stats().compiles
    for offsets in [(0, 0), (-3, 1), (4, -49), (-1001, 77), (10**12 + 1, -(10**15)), (1, 2**31)]:
        np.testing.assert_array_equal(shift(resident, *offsets), numpy_window(x, offsets, sizes, boundary, 9))
    assert weft.stats().compiles == compiles


@pytest.mark.parametrize("boundary", RULES)
@pytest.mark.parametrize("offset", [-2, 3, -(2**33) - 1])
def test_offsets_that_live_on_the_device(device, boundary, offset):
    x = random((6, 40))
    check(
        device,
        lambda v, o: weft.window(v, (o, o + 1), (5, 44), boundary),
        x,
        np.array(offset),
        expected=numpy_window(x, (offset, offset + 1), (5, 44), boundary),
    )


@pytest.mark.parametrize("boundary", RULES)
def test_strides_permutations_and_slices(device, boundary):
    x = random((7, 5, 33))
    offsets, sizes, strides = (-3, 6, -20), (6, 4, 40), (2, -3, 2)
    whole = numpy_window(x, offsets, sizes, boundary, 1.5, strides).transpose(2, 0, 1)

    def cut(v, value):
        return weft.window(v, offsets, sizes, boundary, value, strides=strides, permutation=(2, 0, 1))[3:, 1::2]

    check(device, cut, x, 1.5, expected=whole[3:, 1::2], kernels=1)


def test_unchecked(device):
    x = random((9, 9))
    check(device, lambda v, o: weft.window(v, (o, 1), (3, 8), "unchecked"), x, 4, expected=x[4:7, 1:])


@pytest.mark.parametrize("boundary", RULES)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((70, 640), np.float32), ((13, 131), np.float32), ((2, 2), np.float32), ((3, 18, 32), np.int16), ((30, 64), BF16)],
    ids=lambda value: str(value) if isinstance(value, tuple) else name(value),
)
def test_stencils(device, boundary, shape, dtype):
    def stencil(window, x):
        lead = (0,) * (len(shape) - 2)
        return sum(window(x, (*lead, i, j), x.shape, boundary) * (i + 2 * j) for i in (-2, 0, 1) for j in (-1, 0, 2))

    # Small whole numbers make every order of summation exact.
    x = (random(shape, np.int16) % 8).astype(dtype)
    check(
        device,
        lambda v: stencil(weft.window, v),
        x,
        expected=(stencil(numpy_window, x.astype(float)) + 0).astype(dtype),
        kernels=1,
    )


def test_a_chain_of_stencils_stays_small(device):
    def smooth(window, x):
        for _ in range(8):
            x = sum(window(x, (i, j), x.shape, "mirror") for i in (-1, 0, 1) for j in (-1, 0, 1)) % 101
        return x

    x = random((20, 24), np.int32)
    check(device, lambda v: smooth(weft.window, v), x, expected=smooth(numpy_window, x))
    assert weft.jit(lambda v: smooth(weft.window, v)).explain(x).refusals


def test_windows_of_empty_tensors(device):
    x = np.zeros((0, 3), np.float32)
    check(device, lambda v: weft.window(v, (0, 0), (2, 3), value=5), x, expected=np.full((2, 3), 5, np.float32))
    check(device, lambda v: weft.window(v, (0, 0), (0, 3), "mirror"), x, expected=x)
    with pytest.raises(weft.Error, match="no element to read"):
        weft.window(weft.asarray(x, device=device), (0, 0), (2, 3), "edge")


@pytest.mark.parametrize("boundary", RULES)
@pytest.mark.parametrize("offsets", [(-1, 30), (2, -3), (99, 0)], ids=str)
def test_a_store_drops_what_falls_outside(device, boundary, offsets):
    def store(x, patch, i, j):
        weft.window(x, (i, j), patch.shape, boundary)[...] = patch

    def wanted(x, patch, i, j):
        for (a, b), value in np.ndenumerate(patch):
            if 0 <= i + a < x.shape[0] and 0 <= j + b < x.shape[1]:
                x[i + a, j + b] = value

    check(device, store, random((6, 40)), random((3, 20), seed=1), *offsets, expected=wanted, kernels=1)


def test_a_store_through_a_window_of_a_slice_keeps_to_the_slice(device):
    def store(x):
        weft.window(x[2:5], (-1,), (6,))[1:] = 7

    def wanted(x):
        x[2:5] = 7

    check(device, store, random(9), expected=wanted, kernels=1)

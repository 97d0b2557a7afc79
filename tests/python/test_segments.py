from itertools import pairwise

import numpy as np
import pytest
from checks import REPEATS, check, check_counted, count_kernels, name, random, run

import weft

LENGTHS = {
    "none": [],
    "all empty": [0, 0, 0],
    "short": [3, 0, 1, 7, 0, 0, 2],
    "around the cuts": [127, 1, 128, 129, 255, 256, 257, 0, 383, 385, 1],
    "skewed": [2, 0, 9000, 1, 0, 4097, 4095, 30] + [1, 0, 5] * 50,
    "one": [13000],
}


@pytest.fixture(params=LENGTHS.values(), ids=LENGTHS.keys())
def offsets(request):
    return np.cumsum([0, *request.param]).astype(np.int32)


def parts(x, offsets, axis=0):
    return [np.take(x, range(start, end), axis) for start, end in pairwise(offsets)]


def sums(x, offsets, axis=0):
    totals = np.insert(np.cumsum(x, axis, np.float64), 0, 0, axis)
    return np.diff(np.take(totals, offsets, axis), axis=axis).astype(x.dtype)


def affine(a, b):
    return a[0] * b[0], a[1] * b[0] + b[1]


def test_expand(device, offsets):
    segment = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    expected = segment, np.arange(len(segment)) - offsets[segment]
    check(device, lambda o, x: weft.expand(o, x.shape[0]), offsets, segment, expected=expected)
    check_counted(device, lambda c: weft.expand_counts(c, 20000), np.diff(offsets), expected=expected)


def test_expand_nests(device):
    outer, inner = np.array([2, 0, 3]), np.array([1, 4, 0, 2, 2])

    def f(outer, inner):
        return weft.expand(weft.offsets_of(outer), inner.shape[0])[0][weft.expand_counts(inner, 50)[0]]

    check_counted(device, f, outer, inner, expected=np.repeat(np.repeat(np.arange(3), outer), inner))


def test_sum(device, offsets):
    x = random(offsets[-1], np.int64)
    check(device, lambda x, o: x.sum(offsets=o), x, offsets, expected=sums(x, offsets))


def test_order_is_kept(device, offsets):
    a, b = random(offsets[-1], np.uint32) * 2 + 1, random(offsets[-1], np.uint32, 1)
    check(device, lambda a, b, o: weft.reduce((a, b), affine, (1, 5), 0, o), a, b, offsets)


@pytest.mark.parametrize("reverse", [False, True])
def test_scan(device, offsets, reverse):
    x, step = random(offsets[-1], np.int64), -1 if reverse else 1
    expected = np.concatenate([x[:0], *(part[::step].cumsum()[::step] for part in parts(x, offsets))])
    check(device, lambda x, o: weft.cumsum(x, offsets=o, reverse=reverse), x, offsets, expected=expected)
    check(device, lambda x, o: weft.scan(x, weft.add, 0, reverse, 10, o), x, offsets, expected=expected - x + 10)


@pytest.mark.parametrize("shape", [(-1, 3), (-1, 40), (-1, 64), (2, -1), (2, -1, 5)], ids=str)
@pytest.mark.parametrize("dtype", [np.float16, np.float32], ids=name)
def test_other_axes(device, shape, dtype):
    offsets, axis = np.array([0, 3, 3, 4300, 4310, 4600]), shape.index(-1)
    # Small integers add up exactly in f32, in any order, and not in f16.
    x = (random([4600 if size < 0 else size for size in shape], np.int32) % 9).astype(dtype)
    check(device, lambda x, o: x.sum(axis, offsets=o), x, offsets, expected=sums(x, offsets, axis))


def test_statistics(device):
    offsets = np.array([0, 5, 5, 700, 701], np.uint16)
    x = random(701, np.float64)

    def f(x, o):
        return [getattr(x, op)(0, offsets=o) for op in ("max", "argmin", "mean", "var", "softmax")]

    def each(function, empty):
        return np.array([function(part) if len(part) else empty for part in parts(x, offsets)])

    softmax = np.concatenate([np.exp(part) / np.exp(part).sum() for part in parts(x, offsets)])
    expected = each(np.max, -np.inf), each(np.argmin, -1), each(np.mean, np.nan), each(np.var, np.nan), softmax
    check(device, f, x, offsets, expected=expected, ulps=16, floor=0.1)


def test_a_gather_and_an_epilogue_fuse_and_siblings_share(device):
    offsets = np.cumsum([0, *LENGTHS["skewed"]])
    ids, weights, table = random(offsets[-1], np.int32), random(offsets[-1]), random((100, 8))

    def f(offsets, ids, weights, table):
        rows = table[ids] * weights[:, None]
        return weft.relu(rows.sum(0, offsets=offsets)) + rows.max(0, offsets=offsets)

    check(device, f, offsets, ids, weights, table, ulps=8, floor=50)
    assert weft.jit(f).explain(offsets, ids, weights, table, target="sm_90").scratch_bytes < ids.nbytes
    assert count_kernels(f, np.array([0, 9, 20]), ids[:20], weights[:20], table, target="sm_90") == 1


@pytest.mark.parametrize(
    "bad", [[1, 3, 5000], [0, 4000, 3000, 5000], [0, 3, 4999], [0, 3, 10**9], [0, -7, 5000]], ids=str
)
@pytest.mark.parametrize("op", ["sum", "cumsum"])
def test_bad_offsets_are_an_error_and_touch_nothing(device, bad, op):
    with pytest.raises(weft.Error, match=r"offsets must start at 0.*test_segments.py"):
        run(device, lambda x, o: getattr(x, op)(0, offsets=o), random(5000), np.array(bad))


def test_refusals(device):
    with pytest.raises(weft.Error, match="offsets are one or more integers"):
        weft.sum(random(4), offsets=random(2))
    with pytest.raises(weft.Error, match="nothing to reduce"):
        run(device, lambda x, o: weft.reduce(x, weft.add, offsets=o), random(4), np.array([0, 0, 4]))
    with pytest.raises(weft.Error, match="more than the limit"):
        run(device, lambda c: weft.expand_counts(c, 4), np.array([3, 2]))
    with pytest.raises(weft.Error, match="a count is negative"):
        run(device, weft.offsets_of, np.array([3, -2]))


def test_bits_repeat(device):
    offsets = np.cumsum([0, *LENGTHS["skewed"]])
    x = random(offsets[-1])
    runs = {run(device, lambda x, o: x.sum(offsets=o), x, offsets)[0].tobytes() for _ in range(REPEATS)}
    assert len(runs) == 1

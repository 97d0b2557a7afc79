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
    "mostly empty": [0] * 3000 + [70] + [0] * 900 + [1, 700] + [0] * 2000,
    "even": [27] * 200,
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


def test_a_selection_from_a_count_with_a_huge_bound(device):
    def f(counts):
        segment = weft.astype(weft.expand_counts(counts, 1 << 27)[0], weft.int8)
        return segment[segment > 0].sum()

    assert run(device, f, np.array([5, 100_000, 30_001]))[0] == 160_002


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


def attend(scores, values, offsets):
    """The rows of `values`, weighted by a softmax of `scores` in each segment."""
    weights = [np.exp(part - part.max(initial=-np.inf)) for part in parts(scores, offsets)]
    rows = [(w / w.sum()) @ part for w, part in zip(weights, parts(values, offsets), strict=True)]
    return np.array(rows).reshape(len(rows), values.shape[1])


def attention(offsets, ids, q, k, v):
    rows, _ = weft.expand(offsets, ids.shape[0])
    scores = (weft.gather(q, rows) * k[ids]).sum(1)
    return (weft.softmax(scores, 0, offsets=offsets)[:, None] * v[ids]).sum(0, offsets=offsets)


@pytest.mark.parametrize(("depth", "width"), [(64, 64), (5, 9), (150, 24), (16, 3), (8, 200)])
def test_attention_over_segments(device, offsets, depth, width):
    ids, rows = random(offsets[-1], np.int32), np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    q, k, v = (random(shape, np.float64) for shape in [(len(offsets) - 1, depth), (100, depth), (100, width)])
    expected = attend((q[rows] * k[ids]).sum(1), v[ids], offsets)
    (actual,) = run(device, attention, offsets, ids, q, k, v)
    np.testing.assert_allclose(actual, expected, atol=1e-12)


def test_attention_is_one_pass_and_stores_nothing_for_an_entry():
    offsets, table = np.arange(0, 1 << 24, 16), np.zeros((1 << 20, 64), np.float32)
    ids = np.zeros(offsets[-1], np.int32)
    for target in ("cpu", "sm_90"):
        report = weft.jit(attention).explain(offsets, ids, table[1:], table, table, target=target)
        assert ["join" in kernel.name for kernel in report.kernels] == [False, True, True]
        assert report.scratch_bytes < ids.nbytes


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("pick", [lambda x, rows: x[rows], weft.take], ids=["index", "take"])
def test_a_softmax_written_out_merges_however_it_indexes(dtype, pick):
    def report(pick):
        def f(offsets, scores, values):
            rows = weft.expand(offsets, scores.shape[0])[0].astype(dtype)
            terms = weft.exp(scores - pick(scores.max(0, offsets=offsets), rows))
            weights = terms / pick(terms.sum(0, offsets=offsets), rows)
            return (weights[:, None] * values).sum(0, offsets=offsets)

        found = weft.jit(f).explain(np.arange(0, 80001, 16), random(80000), random((80000, 8)), target="sm_90")
        return [kernel.schedule for kernel in found.kernels], found.scratch_bytes

    assert report(pick) == report(weft.gather)


def test_segments_as_indices_wrap_once_they_may_be_negative(device):
    def f(offsets, x):
        rows, _ = weft.expand(offsets, 400)
        lowered = weft.expand(offsets, 400)[0]
        lowered -= 1
        padded = weft.pad(rows, (1, 0), constant_values=-1)
        return x[rows], x[rows[::-1]], x[rows.astype(np.int8).astype(np.int64)], x[lowered], x[padded]

    offsets, x, rows = np.arange(0, 401, 2), random(200), np.arange(400) // 2
    expected = x[rows], x[rows[::-1]], x[rows.astype(np.int8)], x[rows - 1], x[np.r_[-1, rows]]
    check(device, f, offsets, x, expected=expected)
    with pytest.raises(weft.Error, match="out of range"):
        run(device, lambda offsets, x: x[weft.expand(offsets, 400)[0]], offsets, x[:199])


def test_a_merged_softmax_keeps_infinities_and_empty_segments_apart(device):
    offsets = np.array([0, 0, 3, 1503, 1503, 3003, 3010])
    scores, values = random(3010), random((3010, 16))
    scores[:3] = scores[3:1400] = scores[1503:3003] = -np.inf

    def f(offsets, scores, values):
        return (weft.softmax(scores, 0, offsets=offsets)[:, None] * values).sum(0, offsets=offsets)

    with np.errstate(invalid="ignore"):
        expected = attend(scores.astype(np.float64), values, offsets).astype(np.float32)
    assert np.isnan(expected[:, 0]).tolist() == [False, True, False, False, True, False]
    check(device, f, offsets, scores, values, expected=expected, ulps=16, floor=1)


def test_a_merged_softmax_of_nothing_weighs_nothing(device):
    def f(x):
        kept = x[x > 9]
        return (weft.softmax(kept, 0) * kept).sum()

    check_counted(device, f, random(50), expected=np.float32(0))


def test_later_sweeps_see_earlier_ones(device, offsets):
    def f(offsets, x, y):
        rows, position = weft.expand(offsets, x.shape[0])
        centred = x - weft.gather(x.max(0, offsets=offsets), rows)
        spread = weft.gather((centred * position).sum(0, offsets=offsets), rows)
        return ((centred + spread)[:, None] * y).sum(0, offsets=offsets)

    check(device, f, offsets, random(offsets[-1], np.int64), random((offsets[-1], 12), np.int64))


def test_only_an_entry_can_have_a_bad_index(device):
    def f(offsets, ids, x, table):
        rows, _ = weft.expand(offsets, x.shape[0])
        return (weft.gather(table, weft.gather(ids, rows)) * x).sum(0, offsets=offsets)

    offsets, x, table = np.array([0, 2, 2, 900]), random(900, np.int64), random(5, np.int64)
    check(device, f, offsets, np.array([1, 99, 4]), x, table)
    with pytest.raises(weft.Error, match="out of range"):
        run(device, f, offsets, np.array([1, 4, 99]), x, table)


def test_a_nested_reduce_checks_its_indices(device):
    def f(offsets, picks, table, v):
        return (table[picks].sum(1)[:, None] * v).sum(0, offsets=offsets)

    offsets, picks = np.array([0, 2, 2, 900]), random((900, 21), np.int32)
    table, v = random(100, np.int64), random((900, 16), np.int64)
    check(device, f, offsets, picks, table, v)
    assert count_kernels(f, offsets, picks, table, v) == 3
    picks[700, 20] = 100
    with pytest.raises(weft.Error, match="out of range"):
        run(device, f, offsets, picks, table, v)


@pytest.mark.parametrize(
    "bad",
    [[1, 3, 5000], [0, 4000, 3000, 5000], [0, 3, 4999], [0, 3, 10**9], [0, -7, 5000], [0, 9999, 2, 5000]],
    ids=str,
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

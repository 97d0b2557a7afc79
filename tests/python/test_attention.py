import math

import numpy as np
import pytest
from checks import BF16, REPEATS, assert_close, check, count_kernels, name, random, run

import weft


def inputs(queries, keys, depth=32, dtype=BF16, batch=1, heads=1, key_heads=None, width=None):
    shapes = [(heads, queries, depth), (key_heads or heads, keys, depth), (key_heads or heads, keys, width or depth)]
    return [random((batch, *shape), dtype, seed) for seed, shape in enumerate(shapes)]


def reference(q, k, v, hide=False, bias=0.0, scale=None, softcap=None, causal=False, key_lengths=None, lse=False):
    dtype = q.dtype
    q, k, v = (np.repeat(x.astype("g" if dtype == "d" else "d"), q.shape[1] // x.shape[1], 1) for x in (q, k, v))
    i, j = np.arange(q.shape[2])[:, None], np.arange(k.shape[2])
    lengths = k.shape[2] if key_lengths is None else key_lengths[:, None, None, None]
    with np.errstate(all="ignore"):
        s = q @ k.mT * (scale or q.dtype.type(q.shape[-1]) ** -0.5)
        s = (softcap * np.tanh(s / softcap) if softcap else s) + np.asarray(bias).astype("d")
        s = np.where(hide | (j >= lengths) | (causal & (j > i + lengths - q.shape[2])), -np.inf, s)
        total = np.logaddexp.reduce(s, -1, keepdims=True, initial=-np.inf)
        out = np.where(total == -np.inf, 0, np.exp(s - total) @ np.where(j[:, None] < lengths, v, 0)).astype(dtype)
    return (out, total[..., 0].astype(np.promote_types(dtype, "f"))) if lse else out


def check_attention(device, function, *args, expected, kernels=1):
    """A weighted mean of values near 1 is as exact as its scores, which round once for each element of a head."""
    ulps = 1 if args[0].itemsize == 2 else max(8, math.sqrt(args[0].shape[-1]))
    return check(device, function, *args, expected=expected, ulps=ulps, floor=1.0, kernels=kernels)


def check_options(device, q, k, v, kernels=1, **options):
    arrays = {key: value for key, value in options.items() if isinstance(value, np.ndarray)}

    def f(q, k, v, *rest):
        return weft.attention(q, k, v, **(options | dict(zip(arrays, rest, strict=True))))

    return check_attention(
        device, f, q, k, v, *arrays.values(), expected=reference(q, k, v, **options), kernels=kernels
    )


def explain(function, *args, target="sm_90"):
    return weft.jit(function).explain(*args, target=target)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("lengths", [(1, 1), (127, 127), (129, 129), (1, 129), (300, 130), (70, 400)], ids=str)
def test_lengths(device, lengths, causal):
    check_options(device, *inputs(*lengths, heads=2), causal=causal)


@pytest.mark.parametrize("lengths", [(1000, 1000), (3, 4097)], ids=str)
def test_long_lengths(device, lengths):
    check_options(device, *inputs(*lengths, 16), causal=True, kernels=None)


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32, np.float64], ids=name)
@pytest.mark.parametrize("sizes", [(16, 16), (64, 64), (80, 96), (128, 128), (256, 256), (20, 7), (48, 1)], ids=str)
def test_head_sizes(device, dtype, sizes):
    check_options(device, *inputs(70, 140, sizes[0], dtype, width=sizes[1]), causal=True, kernels=None)


def test_causal_heads_in_several_bands(device):
    q, k, v = (random((1, 450, n, 8), BF16, seed) for seed, n in enumerate((130, 3, 3)))
    hide = np.arange(3) > np.arange(130)[:, None] - 127

    def f(q, k, v):
        return weft.attention(q, k, v, causal=True)

    assert_close(run(device, f, q, k, v)[0], reference(q, k, v, hide=hide), ulps=2, floor=1.0)


def test_heads_too_large_to_stream(device):
    q, k, v = inputs(20, 40, 264, np.float32)
    check_options(device, q, k, v, kernels=None)


@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=name)
def test_all_options_at_once(device, dtype):
    q, k, v = inputs(70, 150, dtype=dtype, batch=2, heads=4, key_heads=2)
    hide, bias = random((2, 1, 70, 150)) > 1, random((4, 70, 150), dtype)
    hide[:, :, 5] = True
    lengths = np.array([150, 31])
    k[1, :, 31:] = v[1, :, 31:] = np.nan
    check_options(device, q, k, v, hide=hide, bias=bias, scale=0.3, softcap=5.0, causal=True, key_lengths=lengths)


@pytest.mark.parametrize("depth", [32, 128])
@pytest.mark.parametrize("causal", [False, True])
def test_a_dense_bias_is_fetched_in_tiles(device, depth, causal):
    q, k, v = inputs(150, 520, depth, batch=2, heads=2)
    bias = random((2, 150, 520), BF16)
    check_options(device, q, k, v, bias=bias, causal=causal)
    report = explain(lambda q, k, v, b: weft.attention(q, k, v, bias=b), q, k, v, bias)
    assert report.kernels[0].schedule.count("TMA") == 4


@pytest.mark.parametrize("queries", [1, 3])
def test_short_queries_split_the_keys_and_share_key_heads(device, queries):
    q, k, v = inputs(queries, 1500, 64, batch=2, heads=8, key_heads=2)
    lengths = np.array([0, 1203])
    v[1, :, 1203:] = np.inf
    (first,) = check_options(device, q, k, v, key_lengths=lengths, causal=True, kernels=None)
    assert [kernel.name.split("_")[-1] for kernel in explain(weft.attention, q, k, v).kernels] == ["parts", "total"]
    for _ in range(min(REPEATS, 10)):
        again = run(device, lambda q, k, v, n: weft.attention(q, k, v, key_lengths=n, causal=True), q, k, v, lengths)
        assert_close(again[0], first)


def test_a_gate_multiplies_the_weights_after_the_softmax(device):
    q, k, v = inputs(70, 150, heads=2)
    gate = (random(150) > 0).astype(np.float32) * 2
    expected = reference(q, k, v * gate[:, None].astype(BF16), causal=True)
    check_attention(device, lambda *x: weft.attention(*x[:3], causal=True, gate=x[3]), q, k, v, gate, expected=expected)


def test_a_nan_in_a_hidden_key_has_no_effect(device):
    q, k, v = inputs(40, 200)
    k[..., 7, :] = np.nan
    check_options(device, q, k, v, hide=np.arange(200) == 7)


def test_huge_scores_are_one_hot(device):
    q, k, v = inputs(20, 200, dtype=np.float32)
    check_options(device, q, k, v, scale=1e14)


def test_the_lowest_float_as_a_mask(device):
    q, k, v = inputs(20, 200)
    bias = np.where(random((20, 200)) > 0, np.finfo("f").min, 0).astype("f")
    bias[3] = np.finfo("f").min
    expected = reference(q, k, v, bias=bias)
    expected[0, 0, 3] = v.astype("d")[0, 0].mean(0)
    check_attention(device, lambda q, k, v, b: weft.attention(q, k, v, bias=b), q, k, v, bias, expected=expected)


@pytest.mark.parametrize("lengths", [(140, 90), (2, 1500)], ids=str)
def test_log_sum_exp(device, lengths):
    q, k, v = inputs(*lengths, heads=2)

    def f(q, k, v):
        return weft.attention(q, k, v, causal=True, return_lse=True)

    expected = reference(q, k, v, causal=True, lse=True)
    out, lse = run(device, f, q, k, v)
    assert_close(out, expected[0], 1, 1.0)
    assert_close(lse, expected[1], 16, 1.0)
    assert count_kernels(f, q, k, v, target="sm_90") == count_kernels(weft.attention, q, k, v, target="sm_90")


def test_heads_inside_the_sequence(device):
    q, k, v = (np.ascontiguousarray(x.swapaxes(1, 2)) for x in inputs(70, 140, batch=2, heads=3))

    def f(q, k, v):
        return weft.attention(*(x.swapaxes(1, 2) for x in (q, k, v))).swapaxes(1, 2)

    expected = reference(*(x.swapaxes(1, 2) for x in (q, k, v))).swapaxes(1, 2)
    check_attention(device, f, q, k, v, expected=expected)
    assert "TMA, TMA, TMA" in explain(f, q, k, v).kernels[0].schedule


def test_nothing_to_attend_to(device):
    check_options(device, *inputs(5, 0), kernels=None)
    check_options(device, *inputs(0, 5), kernels=None)


def positions(xp, q, k):
    return xp.arange(q.shape[-2])[:, None], xp.arange(k.shape[-2])


def soft_capped(xp, s, i, j, extra):
    return xp.where(j > i, -math.inf, 30 * xp.tanh(s / 30))


def alibi(xp, s, i, j, extra):
    return xp.where(j <= i, s + (j - i) * 0.125, -math.inf)


def sliding_window(xp, s, i, j, extra):
    return xp.where((j <= i) & ((i - j < 100) | (j < 4)), s, -math.inf)


def prefix(xp, s, i, j, extra):
    return s + xp.where((j > i) & (j >= extra[-1] * 50), -math.inf, 0.0)


def documents(xp, s, i, j, extra):
    return xp.where(extra[:, None] == extra, s, -math.inf)


def blocks(xp, s, i, j, extra):
    return xp.where((i // 150 == j // 150) & (xp.abs(i - j) % 7 != 3), s, -math.inf)


@pytest.mark.parametrize("change", [soft_capped, alibi, sliding_window, prefix, documents, blocks])
def test_plain_ops_are_one_kernel_that_skips_hidden_tiles(device, change):
    q, k, v = inputs(400, 400, 16)
    extra = np.arange(400, dtype="i") // 130

    def f(q, k, v, extra):
        s = change(weft, q @ k.mT / 4, *positions(weft, q, k), extra)
        return weft.softmax(s).astype(v.dtype) @ v

    s = change(np, q.astype("d") @ k.astype("d").mT / 4, *positions(np, q, k), extra)
    expected = (np.exp(s) / np.exp(s).sum(-1, keepdims=True) @ v.astype("d")).astype(BF16)
    check_attention(device, f, q, k, v, extra, expected=expected)
    for target in ("cpu", "sm_80", "sm_90"):
        assert "skipping hidden" in explain(f, q, k, v, extra, target=target).kernels[0].schedule


def test_hidden_tiles_are_not_read(device):
    q, k, v = inputs(64, 400, 16)
    expected = reference(q, k[:, :, :64], v[:, :, :64], causal=True)
    v[:, :, 256:] = np.nan

    def f(q, k, v):
        i, j = positions(weft, q, k)
        return weft.attention(q, k, v, hide=j > i)

    assert_close(run(device, f, q, k, v)[0], expected, 1, 1.0)


def test_a_mask_whose_arithmetic_wraps(device):
    q, k, v = inputs(140, 300, 16)

    def f(q, k, v, offset):
        i, j = positions(weft, q, k)
        return weft.attention(q, k, v, hide=j + offset[0] > i)

    offset = np.array([np.iinfo(np.int64).max - 200])
    check_attention(device, f, q, k, v, offset, expected=reference(q, k, v, hide=np.arange(300) <= 200))


@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=name)
@pytest.mark.parametrize("offset", [-1, 1])
def test_a_tile_is_not_skipped_if_only_its_corner_shows(device, dtype, offset):
    def f(q, k, v):
        i, j = positions(weft, q, k)
        return weft.attention(q, k, v, hide=j != i + offset)

    q, k, v = inputs(300, 300, 16, dtype)
    i, j = positions(np, q, k)
    check_attention(device, f, q, k, v, expected=reference(q, k, v, hide=j != i + offset))


def divided_last(q, k, v):
    s = weft.einsum("bhqd,bhkd->bhqk", q, k) * 0.25
    p = weft.exp(s - s.max(-1, keepdims=True))
    return (p @ v) / p.sum(-1, keepdims=True)


def total_first(q, k, v):
    s = (k @ (q * 0.25).mT).mT
    p = weft.exp(s - s.max(-1, keepdims=True))
    total = p.sum(-1, keepdims=True)
    return weft.einsum("bhqk,bhkd->bhqd", p, v) * (1 / total)


def by_log_sum_exp(q, k, v):
    s = q @ k.mT / 4
    return weft.exp(s - weft.logsumexp(s, -1, keepdims=True)) @ v


def no_maximum(q, k, v):
    p = weft.exp(q @ k.mT / 4)
    return p / p.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=name)
@pytest.mark.parametrize("spelling", [divided_last, total_first, by_log_sum_exp, no_maximum])
def test_other_spellings(device, spelling, dtype):
    q, k, v = inputs(140, 140, 16, dtype, heads=2)
    check_attention(device, spelling, q, k, v, expected=reference(q, k, v))


def test_no_softmax_at_all(device):
    q, k, v = (random((140, 16), np.int32, seed) % 3 - 1.0 for seed in range(3))

    def f(q, k, v):
        return weft.tril(weft.relu(q @ k.T)) @ v

    expected = (np.tril(np.maximum(q @ k.T, 0)) @ v).astype(BF16)
    check(device, f, *(x.astype(BF16) for x in (q, k, v)), expected=expected, kernels=1)


def test_returned_weights_are_stored(device):
    q, k, v = inputs(40, 50, 16, np.float32)

    def f(q, k, v):
        weights = weft.softmax(q @ k.mT / 4)
        return weights @ v, weights

    out, weights = check(device, f, q, k, v, ulps=16, floor=1.0)
    assert_close(out, reference(q, k, v), 8, 1.0)
    np.testing.assert_allclose(weights.sum(-1), 1, 1e-5)


def paged(q, keys, values, table, lengths):
    k, v = (cache[table].reshape(q.shape[0], -1, *cache.shape[2:]).swapaxes(1, 2) for cache in (keys, values))
    return weft.attention(q, k, v, key_lengths=lengths)


def test_a_paged_cache_is_read_in_place(device):
    q, keys, values = random((2, 4, 1, 64), BF16), random((30, 16, 2, 64), BF16, 1), random((30, 16, 2, 64), BF16, 2)
    table, lengths = np.random.default_rng(0).permutation(30).reshape(2, 15).astype("i"), np.array([240, 77])
    k, v = (cache[table].reshape(2, -1, 2, 64).swapaxes(1, 2) for cache in (keys, values))
    expected = reference(q, k, v, key_lengths=lengths)
    check_attention(device, paged, q, keys, values, table, lengths, expected=expected)
    assert "copies, copies" in explain(paged, q, keys, values, table, lengths).kernels[0].schedule
    table[0, 3] = 30
    with pytest.raises(weft.Error, match="out of range"):
        run(device, paged, q, keys, values, table, lengths)


@pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90"])
def test_memory_is_linear_in_the_length(target):
    q = np.zeros((1, 2, 65536, 64), BF16)
    report = explain(lambda q: weft.attention(q, q, q, causal=True, return_lse=True), q, target=target)
    assert (len(report.kernels), report.scratch_bytes) == (1, 0)


def test_a_growing_cache_compiles_a_few_times(device):
    q, k, v = (weft.asarray(x, device=device) for x in inputs(1, 4096, 16, heads=2, key_heads=1))
    step = weft.jit(lambda q, k, v, n: weft.attention(q, k[:, :, :n], v[:, :, :n]))
    before = weft.stats().compiles
    for length in [*range(1, 20), 64, 127, 128, 129, 500, 1023, 1024, 1025, 2047, 4096]:
        step(q, k, v, length)
    assert weft.stats().compiles - before <= 6


def test_errors(device):
    q, k, v = inputs(4, 6, 16, batch=2, heads=4)
    for arguments, options, message in [
        ((q, k[..., :8], v), {}, "attention: k has head size 8 but q has 16"),
        ((q, k[:, :3], v[:, :3]), {}, "3 key heads do not divide 4 heads"),
        ((q, k, v[:, :, :5]), {}, "k and v may differ only in the last axis"),
        ((q, k.astype("f"), v), {}, "one float dtype"),
        ((q, k, v), {"hide": np.zeros((4, 6))}, "hide is bool"),
        ((q, k, v), {"bias": np.zeros((4, 5))}, "bias is f64.4, 5., which does not broadcast"),
        ((q, k, v), {"softcap": -1}, "softcap is positive"),
        ((q, k, v), {"key_lengths": np.array([1])}, "an integer for each sequence"),
    ]:
        with pytest.raises(weft.Error, match=message):
            weft.attention(*arguments, **options)
    with pytest.raises(weft.Error, match="a key length is out of range"):
        run(device, lambda q, k, v, n: weft.attention(q, k, v, key_lengths=n), q, k, v, np.array([7, 1]))


def test_a_mask_indexed_by_positions_needs_no_gather():
    def documents(q, k, v, ids):
        i, j = weft.arange(q.shape[2])[:, None], weft.arange(k.shape[2])
        return weft.attention(q, k, v, hide=ids[i] != ids[j])

    (kernel,) = explain(documents, *inputs(300, 300), np.zeros(300, "i")).kernels
    assert "gather" not in kernel.ops


def test_layers_that_all_return_their_lse_are_a_kernel_each(device):
    def two(q):
        first, lse = weft.attention(q, q, q, return_lse=True)
        return first, lse, *weft.attention(first, first, first, return_lse=True)

    check(device, two, random((2, 70, 32)), ulps=64, floor=1.0)
    report = weft.jit(two).explain(np.empty((8, 12, 512, 64), BF16), target="sm_90")
    assert (len(report.kernels), report.scratch_bytes) == (2, 0)

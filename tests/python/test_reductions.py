import math
import re

import numpy as np
import pytest
from checks import BF16, REPEATS, assert_close, check, name, random

import weft

INF, NAN = math.inf, math.nan
# One below, at and one above each length at which a schedule changes or a step ends.
LENGTHS = [1, 3, 4, 5, 15, 16, 17, 37, 63, 64, 65, 255, 256, 257, 511, 512, 513, 1023, 1024, 1025, 4097, 8191, 8192,
           8193, 16383, 16384, 16385, 32767, 32768, 32769, 65535, 65536, 65537, 100_001]  # fmt: skip


def softmax(x, axis=-1):
    weights = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
    return (weights / weights.sum(axis, keepdims=True)).astype(x.dtype)


def layer_norm(x, axis=-1):
    wide = x.astype(np.float64)
    return ((wide - wide.mean(axis, keepdims=True)) / np.sqrt(wide.var(axis, keepdims=True) + 1e-5)).astype(x.dtype)


def affine(earlier, later):
    """Composes the maps x -> a x + b, which do not commute."""
    return earlier[0] * later[0], earlier[1] * later[0] + later[1]


def fold_affine(a, b, axis):
    a, b = np.moveaxis(a, axis, 0), np.moveaxis(b, axis, 0)
    after = np.concatenate([np.cumprod(a[:0:-1], axis=0, dtype=a.dtype)[::-1], np.ones_like(a[:1])])
    return a.prod(0, dtype=a.dtype), (b * after).sum(0, dtype=a.dtype)


@pytest.mark.parametrize("length", LENGTHS)
def test_rows_of_every_length(device, length):
    x = random((3, length), np.int32) - 150
    check(device, lambda v: (v.sum(-1), v.max(-1), v.argmin(-1)), x, expected=True)
    check(device, lambda v: v.sum(), x[0], expected=True)
    a = x * 2 + 1
    check(device, lambda p, q: weft.reduce((p, q), affine, axis=1), a, x, expected=fold_affine(a, x, 1))


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize("dtype", [np.float32, BF16], ids=name)
def test_softmax_of_every_length(device, length, dtype):
    check(device, weft.softmax, random((2, length), dtype), expected=softmax, ulps=1 if dtype == BF16 else 16)


@pytest.mark.parametrize(
    "shape", [(1, 70), (3, 1000), (5, 33), (37, 64), (1025, 3), (300, 7), (700, 260), (20000, 4)], ids=str
)
def test_columns(device, shape):
    x = random(shape, np.int32)
    check(device, lambda v: ((v * v).sum(0), v.argmax(0)), x, expected=True)
    check(device, lambda p, q: weft.reduce((p, q), affine, axis=0), x * 2 + 1, x, expected=fold_affine(x * 2 + 1, x, 0))
    # Alternating signs keep a short column's variance from being tiny, which would magnify the mean's rounding.
    spread = random(shape) + np.resize(np.float32([4, -4]), (shape[0], 1))
    check(device, lambda v: weft.layer_norm(v, axis=0), spread, expected=lambda v: layer_norm(v, 0), ulps=8, floor=1)


@pytest.mark.parametrize("axis", [None, (), 0, 1, -1, (0, 2), (1, 3), (3, 0, 1)], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_any_axes_of_any_layout(device, axis, keepdims):
    x = random((6, 9, 1, 20), np.int16)
    for layout in (x, np.asfortranarray(x), x[::-1, :, :, ::2]):
        check(
            device,
            lambda v: [getattr(v, op)(axis, keepdims=keepdims) for op in ("sum", "min", "all")],
            layout,
            expected=True,
        )


@pytest.mark.parametrize(
    "dtype", [np.bool_, np.int8, np.uint16, np.uint64, np.float16, np.float64, np.complex64], ids=name
)
def test_dtypes(device, dtype):
    x = random((5, 300), dtype)
    ops = ["sum", "any", "all"] + ["min", "max", "argmin", "argmax"] * (dtype != np.complex64)
    wide = x.astype(np.float32) if dtype == np.float16 else x
    wanted = [getattr(wide, op)(1).astype(getattr(x, op)(1).dtype) for op in ops]
    check(device, lambda v: [getattr(v, op)(1) for op in ops], x, expected=wanted, ulps=8, floor=8, kernels=1)
    check(device, lambda v: v[:, :3].prod(1), x, expected=True, ulps=4)


def test_statistics(device):
    x = random((7, 500), np.float64) + 3
    check(device, lambda v: (v.mean(1), v.var(1), v.std(1, ddof=1), v.var()), x, expected=True, ulps=16)
    check(device, lambda v: weft.logsumexp(v, 1), x, expected=np.log(np.exp(x).sum(1)), ulps=8)
    check(device, weft.log_softmax, x, expected=np.log(softmax(x)), ulps=16, kernels=1)
    w = random(500, np.float64)
    check(
        device, weft.rms_norm, x, w, expected=x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * w, ulps=8, kernels=1
    )
    check(device, weft.layer_norm, x, w, w, expected=layer_norm(x) * w + w, ulps=16, floor=4, kernels=1)


def test_the_examples_of_the_semantics(device):
    check(device, weft.sum, np.ones(20000, np.float16), expected=np.array(20000, np.float16))
    (normal,) = check(device, weft.layer_norm, np.float32([40000, 40001, 40002, 40003]), ulps=4)
    np.testing.assert_allclose(normal, [-1.342, -0.447, 0.447, 1.342], atol=1e-3)
    check(device, weft.softmax, np.full(37, -100, np.float32), expected=np.full(37, 1 / 37, np.float32), ulps=1)
    check(device, lambda v: v.sum(1), np.zeros((4, 0), np.float32), expected=True)
    check(device, lambda v: (v[:, 1:].prod(1), v.sum(0)), np.ones((4, 1), np.float32), expected=True)
    x = np.float32([[1, 5, 5, 0], [9, NAN, 1, NAN], [-INF] * 4])
    check(device, lambda v: (v.argmax(1), v.argmin(1), v.max(1), v.min(1)), x, expected=True)
    check(
        device,
        lambda v: weft.logsumexp(v, 1),
        np.float32([[-INF, -INF], [INF, 1], [NAN, 1]]),
        expected=np.float32([-INF, INF, NAN]),
    )
    with pytest.raises(weft.Error, match="max: has no value over axis 1"):
        weft.max(np.zeros((4, 0)), 1)


@pytest.mark.parametrize("shape", [(1, 32768), (1, 70001), (130, 33001)], ids=["a block", "few long rows", "a cluster"])
def test_softmax_at_the_extremes(device, shape):
    x, hot = np.full(shape, -INF, np.float32), np.zeros(shape, np.float32)
    x[:, -7], hot[:, -7] = 0, 1
    assert_close(weft.softmax(weft.asarray(x, device=device)), hot)
    x[:] = 1e14 + 2.0**24 * np.arange(shape[1])
    x[:, -7] = 1.1e14
    assert_close(weft.jit(lambda v, s: weft.softmax(v * s))(weft.asarray(x, device=device), 0.37), hot)


@pytest.mark.parametrize("shape", [(9, 1000), (130, 32771)], ids=str)
def test_cross_entropy(device, shape):
    x, labels = random(shape), random(shape[0], np.int64)
    labels[1] = -100
    wanted = np.where(labels < 0, 0, -np.log(softmax(x.astype(float)))[np.arange(shape[0]), labels]).astype(np.float32)
    logits = weft.asarray(x, device=device)
    assert_close(weft.cross_entropy(logits, weft.asarray(labels, device=device)), wanted, ulps=4)
    for bad in (-1, shape[1]):
        labels[2] = bad
        with pytest.raises(weft.Error, match="out of range"):
            weft.cross_entropy(logits, weft.asarray(labels, device=device))
            weft.synchronize()


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("shape", [(64, 1000), (256, 100_000)], ids=str)
def test_a_typed_out_softmax_is_the_same_kernel(target, shape):
    def typed(x):
        e = weft.exp(x - x.max(axis=-1)[:, None])
        return e / e.sum(axis=-1, keepdims=True)

    def builtin(x):
        return weft.softmax(x)

    x = np.empty(shape, BF16)
    texts = [weft.jit(function).dump(x, stage="kernel", target=target) for function in (typed, builtin)]
    assert len({re.sub(r"@weft_\w+", "@kernel", text) for text in texts}) == 1
    assert len(weft.jit(typed).explain(x, target=target).kernels) == 1


def test_what_fuses(device):
    x, w = random((40, 96), np.int32), random(96, np.int32)
    check(device, lambda v, u: ((v * u).sum(1) + 1, (v - u).max(1)), x, w, expected=True, kernels=1)
    check(device, lambda v: (v + 1, v + 1 - (v + 1).max(1, keepdims=True)), x, expected=True, kernels=1)
    check(device, lambda v: v.reshape(40, 8, 12).max(2).sum(1), x, expected=True, kernels=2)
    square = random((50, 50), np.int32)
    check(device, lambda v: v - v.max(0)[:, None] * v.min(1), square, expected=True)
    check(device, lambda v, i: v[i].max(0), x, w % 40, expected=True, kernels=1)

    def centre(v):
        v -= v.max(0)[:, None]

    check(device, centre, square, expected=True)


def test_a_bad_index_in_a_split_reduction_is_reported(device):
    indices = np.zeros(200_000, np.int32)
    indices[150_001] = 9
    with pytest.raises(weft.Error, match="out of range"):
        weft.jit(lambda v, i: v[i].sum())(weft.ones(9, device=device), weft.asarray(indices, device=device))
        weft.synchronize()


def test_a_users_combiner(device):
    x = random((4, 777), np.int32)
    check(
        device,
        lambda v, k: weft.reduce(v, lambda a, b: (a + b) % k, 5, 1),
        x,
        97,
        expected=(x.sum(1, np.int32) + 5) % 97,
    )
    check(device, lambda v: weft.reduce(v[:, :0], weft.add, 5, 1), x, expected=np.full(4, 5, np.int32))
    check(device, lambda v: weft.reduce(v, lambda a, b: b), x, expected=x[-1, -1])
    assert "commutative" in weft.reduce.mlir(x, lambda a, b: a * b + (b + a))
    assert "commutative" not in weft.reduce.mlir((x, x), affine)
    with pytest.raises(weft.Error, match="has 2 values, but the state has 1"):
        weft.reduce(x, lambda a, b: (a, b))
    with pytest.raises(weft.Error, match="is f32 where the state is i32"):
        weft.reduce(x, lambda a, b: a / b)
    with pytest.raises(weft.Error, match="a combiner works on scalars"):
        weft.jit(lambda v: weft.reduce(v, lambda a, b: a + b * v[0, 0]))(x)


def test_long_sums_stay_accurate_and_repeat(device):
    x = random(1 << 21) + 10
    resident = weft.asarray(x, device=device)
    results = {np.asarray(weft.sum(resident)).tobytes() for _ in range(REPEATS)}
    assert len(results) == 1
    assert_close(weft.sum(resident), x.sum(dtype=np.float64).astype(np.float32), ulps=2)
    assert weft.sum.explain(resident).scratch_bytes < x.nbytes / 100


def test_random_lengths_compile_softmax_at_most_16_times():
    guards = {
        tuple(weft.softmax.explain(np.empty(n, np.float32), target="sm_90").guards)
        for n in [*LENGTHS, 1 << 20, 999_999]
    }
    assert len(guards) <= 16


@pytest.mark.parametrize(("shape", "axis"), [((2, 300_001), 1), ((9000, 36), 0), ((3, 500), 1)], ids=str)
def test_few_long_rows_that_are_swept_again(device, shape, axis):
    x, v = random(shape, np.float64) * 5, random(shape, np.float64, 1)
    np.moveaxis(x, axis, 0)[: shape[axis] // 2, 0] = -INF
    weights = np.exp(x - x.max(axis, keepdims=True))
    weights /= weights.sum(axis, keepdims=True)
    centred = v - v.mean(axis, keepdims=True)

    def f(x, v):
        weights = weft.softmax(x, axis)
        return weights, weft.layer_norm(v, eps=0.0, axis=axis)

    check(device, f, x, v, expected=(weights, centred / centred.std(axis, keepdims=True)), ulps=64, floor=0.1)
    check(
        device,
        lambda x, v: (weft.softmax(x, axis) * v).sum(axis),
        x,
        v,
        expected=(weights * v).sum(axis),
        ulps=64,
        floor=1,
    )


@pytest.mark.parametrize("target", ["cpu", "sm_90"])
def test_a_softmax_weighted_sum_reads_long_rows_once(target):
    x = np.zeros((2, 1_000_000), np.float32)
    report = weft.jit(lambda x, v: (weft.softmax(x) * v).sum(-1)).explain(x, x, target=target)
    assert sum(kernel.bytes for kernel in report.kernels) < 2.01 * x.nbytes


def test_a_length_that_is_an_argument_is_scheduled_like_any_other(device):
    x = random(300, np.int64)
    check(device, lambda v, count: v[:count].sum(), x, 41, expected=True, kernels=1)


@pytest.mark.parametrize(
    ("shape", "axis"), [((5, 300), 1), ((40, 36), 0), ((3, 4, 50), (1, 2)), ((1, 70_000), 1), ((3, 0), 1)], ids=str
)
def test_statistics_are_stored_by_the_kernel_that_uses_them(device, shape, axis):
    def f(x):
        total = x.sum(axis, keepdims=True)
        spread = abs(x - total).sum(axis)
        return total, x - total + abs(x - total).sum(axis, keepdims=True), spread + 1

    check(device, f, random(shape, np.int64), expected=True, kernels=1 if 0 < math.prod(shape) < 9999 else None)

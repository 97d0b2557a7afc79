import ml_dtypes
import numpy as np
import pytest
from checks import BF16, DTYPES, F8E4M3, F8E5M2, REPEATS, check, count_kernels, name, random, run

import weft


def wide(x):
    return np.asarray(x).astype(np.complex128 if np.asarray(x).dtype.kind == "c" else np.float64)


def check_product(device, function, *args, expected, kernels=1, ulps=2):
    """Errors are measured against the typical size of a result."""
    floor = float(np.sqrt(np.mean(np.abs(wide(expected)) ** 2))) if expected.size else 0.0
    return check(device, function, *args, expected=expected, ulps=ulps, floor=floor, kernels=kernels)


def times(a, b):
    if a.dtype.kind in "biu":
        return a @ b
    return (wide(a) @ wide(b)).astype(a.dtype)


def schedules(function, *args, target="sm_90"):
    return [kernel.schedule for kernel in weft.jit(function).explain(*args, target=target).kernels]


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype not in (F8E4M3, F8E5M2)], ids=name)
@pytest.mark.parametrize("order", ["CC", "FF"])
def test_dtypes(device, dtype, order):
    a, b = (np.asarray(random(shape, dtype), order=o) for shape, o in zip([(70, 40), (40, 48)], order, strict=True))
    if dtype == np.bool_:
        a = a & (random(a.shape) > 1.5)
    check_product(device, lambda a, b: a @ b, a, b, expected=times(a, b), ulps=1 if a.itemsize == 2 else 8)


@pytest.mark.parametrize("order", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("shape", [(136, 200, 264), (9, 1, 33), (65, 77, 19), (16, 128, 72)], ids=str)
@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=name)
def test_shapes_and_layouts(device, dtype, shape, order):
    m, k, n = shape
    a, b = np.asarray(random((m, k), dtype), order=order[0]), np.asarray(random((k, n), dtype), order=order[1])
    check_product(device, lambda a, b: a @ b, a, b, expected=times(a, b), ulps=1 if a.itemsize == 2 else 12)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 20, 16), (16, 24)),
        ((20, 16), (3, 16, 24)),
        ((2, 1, 20, 16), (3, 16, 24)),
        ((90, 1, 16), (16, 24)),
        ((16,), (16, 24)),
        ((3, 20, 16), (16,)),
        ((16,), (16,)),
        ((50, 3, 3), (50, 3, 3)),
        ((4, 0), (0, 4)),
        ((0, 16), (16, 24)),
    ],
    ids=str,
)
def test_broadcasting_vectors_and_nothing(device, left, right):
    a, b = random(left, np.float16), random(right, np.float16, 1)
    check_product(device, weft.matmul, a, b, expected=times(a, b), kernels=None)


def test_slices_flips_and_a_transposed_result(device):
    a, b = random((90, 100), BF16), random((100, 96), BF16)

    def f(a, b):
        return (a[::-1, 3:67] @ b[8:72, 8:]).T

    check_product(device, f, a, b, expected=f(wide(a), wide(b)).astype(BF16))


def test_many_tiles_in_pairs_of_blocks(device):
    a, b = random((34, 256, 16), BF16), random((34, 16, 512), BF16)
    assert "in pairs of blocks" in schedules(weft.matmul, a, b)[0]
    for right in (b, np.ascontiguousarray(b.mT).mT):
        np.testing.assert_allclose(
            wide(run(device, weft.matmul, a, right)[0]), wide(a) @ wide(b), rtol=2**-8, atol=1e-4
        )


@pytest.mark.parametrize("order", "CF")
def test_tiles_that_fill_the_last_round_with_a_bias_and_a_residual(device, order):
    a, b = random((4090, 16), BF16), np.asarray(random((16, 760), BF16), order=order)
    args = a, b, random(760, BF16), random((4090, 760), BF16)

    def f(a, b, bias, skip):
        return weft.matmul(a, b, dtype="float32") + bias + skip

    assert "128 x 192" in schedules(f, *args)[0]
    expected = wide(a) @ wide(b) + wide(args[2]) + wide(args[3])
    np.testing.assert_allclose(run(device, f, *args)[0], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", [BF16, np.float32, np.int32], ids=name)
def test_a_skinny_product_splits_its_depth(device, dtype):
    depth = 40000 if device == "cpu" else 1400
    a, b, bias = random((9, depth), dtype), random((depth, 24), dtype), random(24, dtype)
    expected = a @ b + bias if dtype == np.int32 else (wide(a) @ wide(b) + wide(bias)).astype(dtype)
    first = check_product(device, lambda a, b, c: a @ b + c, a, b, bias, expected=expected, kernels=2, ulps=12)
    for _ in range(REPEATS):
        np.testing.assert_array_equal(run(device, lambda a, b, c: a @ b + c, a, b, bias)[0], first[0])


def test_f32_keeps_its_accuracy_and_tf32_is_a_request(device):
    a, b = np.abs(random((20, 512))), np.abs(random((512, 24), seed=1))
    exact = wide(a) @ wide(b)
    assert np.abs(run(device, weft.matmul, a, b)[0] / exact - 1).max() < 1e-6
    assert np.abs(run(device, lambda a, b: weft.matmul(a, b, tf32=True), a, b)[0] / exact - 1).max() < 2**-11
    assert "on 3 bf16 parts" in schedules(weft.matmul, a, b)[0]


def test_f32_infinities_and_extremes(device):
    a, b = np.abs(random((16, 24))) + 1, np.abs(random((24, 16), seed=1)) + 1
    a[0, 0], a[1, 1], a[2, 2], b[0, 3], b[5, 4], b[:, 5] = np.inf, -np.inf, np.nan, np.inf, -np.inf, 1
    a[3], b[:, 6], a[4, :], a[4, 7] = 1e-25, 0.5, 0, np.finfo(np.float32).max
    with np.errstate(all="ignore"):
        check(device, weft.matmul, a, b, expected=times(a, b), ulps=4)


def test_a_wider_result(device):
    a, b = random((20, 40), np.int8), random((40, 24), np.int8)
    check(device, lambda a, b: weft.matmul(a, b, dtype=weft.int32), a, b, expected=a.astype("i") @ b.astype("i"))
    a, b = random((20, 40), BF16), random((40, 24), BF16)
    expected = (wide(a) @ wide(b)).astype("f")
    check_product(device, lambda a, b: weft.matmul(a, b, dtype=weft.float32), a, b, expected=expected, ulps=8)


def test_an_epilogue_fuses(device):
    x, w, bias, skip = (random(shape, BF16) for shape in [(2, 70, 48), (56, 48), (56,), (2, 70, 56)])
    expected = (np.maximum(wide(x) @ wide(w).T + wide(bias), 0) + wide(skip)).astype(BF16)
    check_product(device, lambda x, w, b, s: weft.relu(x @ w.T + b) + s, x, w, bias, skip, expected=expected)


@pytest.mark.parametrize("dtype", [BF16, np.float32, np.float64], ids=name)
@pytest.mark.parametrize("transposed", [False, True])
def test_two_products_share_an_operand(device, dtype, transposed):
    x, gate, up = random((70, 72), dtype), random((72, 136), dtype, 1), random((72, 136), dtype, 2)
    gate, up = (np.asfortranarray(w) if transposed else w for w in (gate, up))
    g = wide(x) @ wide(gate)
    expected = (g / (1 + np.exp(-g)) * (wide(x) @ wide(up))).astype(dtype)
    check_product(device, lambda x, g, u: weft.silu(x @ g) * (x @ u), x, gate, up, expected=expected, ulps=32)


def test_dequantising_fuses(device):
    x, scales = random((16, 64), BF16), np.exp2(random((40, 1), np.int32) % 3).astype(BF16)
    w8, w4 = random((40, 64), F8E4M3), random((40, 32), np.uint8) * np.uint8(3)

    def eight(x, w, scales):
        return x @ (w.astype(x.dtype) * scales).T

    def four(x, w, scales):
        nibbles = (w[:, :, None] >> weft.astype(weft.arange(2) * 4, weft.uint8)) & 15
        return x @ ((nibbles.reshape(w.shape[0], -1).astype(x.dtype) - 8) * scales).T

    check_product(device, eight, x, w8, scales, expected=eight(wide(x), wide(w8), wide(scales)).astype(BF16))
    unpacked = np.stack([w4 & 15, w4 >> 4], -1).reshape(40, 64) - 8.0
    check_product(device, four, x, w4, scales, expected=eight(wide(x), unpacked, wide(scales)).astype(BF16))


def test_gathered_rows_are_not_stored_and_are_checked(device):
    x, w, picks = random((50, 64), BF16), random((64, 40), BF16), random(70, np.int32) % 50 - 3
    check_product(device, lambda x, w, p: x[p] @ w, x, w, picks, expected=times(x[picks], w))
    assert "copies, TMA" in schedules(lambda x, w, p: x[p] @ w, x, w, picks)[0]
    picks[69] = 50
    with pytest.raises(weft.Error, match="out of range"):
        run(device, lambda x, w, p: x[p] @ w, x, w, picks)


@pytest.mark.parametrize("lengths", [[5, 0, 130, 0, 121, 3], [0, 0, 1, 0, 0, 0]], ids=str)
def test_rows_routed_to_experts(device, lengths):
    offsets = np.cumsum([0, *lengths])
    x, w, order = random((40, 32), BF16), random((6, 32, 24), BF16), random(offsets[-1], np.int32) % 40

    def f(x, w, order, offsets):
        return weft.matmul(x[order], w, offsets=offsets)

    expected = np.concatenate([times(x[order][offsets[e] : offsets[e + 1]], w[e]) for e in range(6)])
    check_product(device, f, x, w, order, offsets, expected=expected, kernels=None)
    large = np.zeros((4096, 1024), BF16), np.zeros((6, 1024, 512), BF16), np.zeros(8192, "i"), offsets
    assert weft.jit(f).explain(*large, target="sm_90").scratch_bytes < 1 << 20
    with pytest.raises(weft.Error, match="offsets must start at 0"):
        run(device, f, x, w, order, offsets + 1)


@pytest.mark.parametrize("dtype", [BF16, np.float32, np.int32], ids=name)
@pytest.mark.parametrize("shape", [(150, 24, 300), (10, 300, 140), (3, 16, 1500)], ids=str)
def test_a_row_reduction_never_stores_the_product(device, dtype, shape):
    m, k, n = shape
    x, centres = (random(s, np.int32, seed) % 7 - 3 for seed, s in enumerate([(m, k), (n, k)]))
    norms = (centres * centres).sum(1)

    def nearest(x, centres, norms):
        return (norms - 2 * (x @ centres.T)).argmin(1)

    args = x.astype(dtype), centres.astype(dtype), norms.astype(np.int32 if dtype == np.int32 else np.float32)
    check(device, nearest, *args, expected=nearest(x, centres, norms))
    assert weft.jit(nearest).explain(*args, target="sm_90").scratch_bytes < m * n


def test_other_reductions_of_a_product(device):
    a, b = random((70, 24)), random((24, 200), seed=1)
    c = wide(a) @ wide(b)
    for f, expected in [
        (lambda a, b: weft.logsumexp(a @ b, 1), np.log(np.exp(c).sum(1))),
        (lambda a, b: (a @ b).max(0), c.max(0)),
        (lambda a, b: weft.softmax(a @ b), np.exp(c) / np.exp(c).sum(1, keepdims=True)),
        (lambda a, b: weft.var(a @ b, 1), c.var(1)),
        (lambda a, b: weft.cumsum(a @ b, 1), c.cumsum(1)),
        (lambda a, b: weft.square(a @ b).sum(), (c * c).sum()),
    ]:
        check_product(device, f, a, b, expected=np.asarray(expected, "f"), kernels=None, ulps=256)


def test_a_product_may_overwrite_its_operand(device):
    def f(x, w):
        x[...] = x @ w

    x, w = random((140, 72), np.int32), random((72, 72), np.int32)
    check(device, f, x, w, expected=True)


def test_layers_keep_their_epilogues():
    x, w1, w2 = np.zeros((4096, 1024), BF16), np.zeros((4096, 1024), BF16), np.zeros((1024, 4096), BF16)

    def block(x, w1, w2):
        return weft.layer_norm(weft.gelu(weft.rms_norm(x) @ w1.T) @ w2.T + x)

    found = schedules(block, x, w1, w2)
    assert [schedule.split(",")[0] for schedule in found] == ["reduce", "contract", "contract", "reduce"]
    assert all("TMA, TMA" in schedule for schedule in found[1:3])
    assert "mma.sync" in schedules(block, x, w1, w2, target="sm_80")[1]


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("ik,kj->ij", (20, 16), (16, 24)),
        ("ki,jk", (16, 20), (24, 16)),
        ("bsd,dhk->bshk", (2, 20, 16), (16, 3, 8)),
        ("bshk,hkd->bsd", (2, 20, 3, 8), (3, 8, 16)),
        ("bqhd,bkhd->bhqk", (2, 20, 3, 16), (2, 24, 3, 16)),
        ("...ik,...kj->...ji", (2, 1, 20, 16), (3, 16, 24)),
        ("i,j->ij", (20,), (24,)),
        ("ij,ij->i", (20, 16), (20, 16)),
        ("ii,ij->j", (16, 16), (16, 24)),
        ("ab,cd->bd", (3, 20), (4, 24)),
        ("ij,jk->ik", (20, 1), (16, 24)),
        (",ij->ji", (), (4, 5)),
    ],
)
def test_einsum(device, subscripts, left, right):
    a, b = random(left, np.int32) % 5, random(right, np.int32, 1) % 5
    a = np.asarray(a)
    check(device, lambda a, b: weft.einsum(subscripts, a, b), a, b, expected=np.einsum(subscripts, a, b))


def test_einsum_is_one_kernel():
    x, w = np.zeros((8, 512, 1024), BF16), np.zeros((1024, 16, 64), BF16)
    assert count_kernels(lambda x, w: weft.einsum("bsd,dhk->bshk", x, w), x, w, target="sm_90") == 1
    assert "128 x 256" in schedules(lambda x, w: weft.einsum("bsd,dhk->bshk", x, w), x, w)[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: weft.matmul(a, a), r"matmul: f32\[3, 4\] has rows of 4, but f32\[3, 4\] has columns of 3"),
        (lambda a: weft.matmul(a, 2.0), "needs operands with axes"),
        (lambda a: weft.matmul(np.zeros((2, 3, 4)), np.zeros((3, 4, 5))), "do not broadcast"),
        (lambda a: weft.matmul(a, a.T, dtype=weft.float16), "cannot give f16"),
        (lambda a: weft.matmul(a.astype(ml_dtypes.float8_e5m2), a.T.astype(ml_dtypes.float8_e5m2)), "astype"),
        (lambda a: weft.einsum("ij,jk->ik", a, a), "the axes 'j'"),
        (lambda a: weft.einsum("ij,kj->iz", a, a), "must name axes of the operands"),
        (lambda a: weft.einsum("ijk,kj", a, a), "does not name the 2 axes"),
        (lambda a: weft.einsum("ij", a), "takes two operands"),
    ],
)
def test_errors(call, message):
    with pytest.raises(weft.Error, match=message):
        call(np.zeros((3, 4), np.float32))


def test_flattened_batches_and_joined_heads_cost_nothing(device):
    def linear(x, w):
        return (x.reshape(-1, x.shape[-1]) @ w.T + w[:, 0]).reshape(*x.shape[:-1], w.shape[0])

    def layer(q, w):
        heads = weft.attention(q, q, q).swapaxes(1, 2)
        return weft.tanh(linear(heads.reshape(*heads.shape[:2], w.shape[1]), w))

    q, w = random((2, 5, 70, 64), BF16), (random((48, 320)) / 18).astype(BF16)
    check(device, layer, q, w, ulps=4, floor=1.0)
    kernels = weft.jit(layer).explain(np.empty((8, 5, 512, 64), BF16), w, target="sm_90").kernels
    assert len(kernels) == 2 and "threads" not in kernels[1].schedule


def test_a_norm_after_a_product_stores_only_the_narrow_sum(device):
    def layer(x, w):
        wide = (x @ w + x).astype(np.float32)
        return (wide * weft.rsqrt((wide**2).mean(-1, keepdims=True))).astype(x.dtype)

    x, w = random((40, 512), BF16), (random((512, 512)) / 23).astype(BF16)
    check(device, layer, x, w, ulps=2, floor=1.0)
    x = np.empty((16384, 512), BF16)
    assert weft.jit(layer).explain(x, w, target="sm_90").scratch_bytes == x.nbytes


@pytest.mark.gpu
def test_a_large_product_stores_the_operands_that_tma_cannot_fetch():
    def picked(x, w, columns):
        return weft.matmul(weft.gather(x, columns, 2), w, dtype=np.float32)

    x, w = ((random(shape, np.int8) % 5 - 2).astype(BF16) for shape in [(2, 1100, 700), (1001, 1027)])
    columns = random(1001, np.int32) * 7
    kernels = weft.jit(picked).explain(x, w, columns, target="sm_90").kernels
    assert len(kernels) == 3 and "TMA, TMA" in kernels[2].schedule
    expected = x[..., columns].astype(np.float32) @ w.astype(np.float32)
    np.testing.assert_array_equal(run("cuda", picked, x, w, columns)[0], expected)
    with pytest.raises(weft.Error, match="out of range"):
        run("cuda", picked, x, w, columns + 7)

"""Products of what is made from two others, and several of the same, as in attention's gradients. All are exact."""

import numpy as np
import pytest
from checks import BF16, check, count_kernels, name, random

import weft


def signs(shape, dtype, seed):
    return (random(shape, np.int8, seed) % 3 - 1).astype(dtype)


def operands(queries, keys, depth, width, dtype=BF16):
    shapes = [(queries, depth), (keys, depth), (keys, width), (queries, width)]
    return [signs((2, *shape), dtype, seed) for seed, shape in enumerate(shapes)]


def gradients(q, k, v, g, xp=weft):
    def times(a, b):
        return xp.matmul(a, b, dtype=np.promote_types(np.float32, q.dtype.name.replace("bfloat", "float")))

    later = xp.arange(k.shape[-2]) > xp.arange(q.shape[-2])[:, None]
    weights = xp.where(later, 0, xp.clip(times(q, k.mT), 0, 3))
    slopes = (weights * xp.clip(times(g, v.mT), -4, 4)).astype(q.dtype)
    return times(slopes, k) + 0.0, times(slopes.mT, q) + 0.0, times(weights.astype(q.dtype).mT, g) + 0.0


def check_gradients(device, *args):
    check(device, gradients, *args, expected=lambda *args: gradients(*args, xp=np))


def scratch(function, *args, target=""):
    return weft.jit(function).explain(*args, target=target).scratch_bytes


@pytest.mark.parametrize("lengths", [(2, 2), (129, 129), (300, 70), (65, 400), (20, 3000)], ids=str)
def test_lengths(device, lengths):
    check_gradients(device, *operands(*lengths, 32, 32))


@pytest.mark.parametrize("dtype", [BF16, np.float32, np.float64], ids=name)
@pytest.mark.parametrize("sizes", [(64, 64), (128, 128), (256, 256), (192, 128), (7, 20)], ids=str)
def test_head_sizes(device, dtype, sizes):
    check_gradients(device, *operands(70, 140, *sizes, dtype))


@pytest.mark.parametrize("target", ["", "sm_80", "sm_90"])
@pytest.mark.parametrize("sizes", [(64, 64), (192, 128)], ids=str)
def test_nothing_is_stored(target, sizes):
    args = operands(8192, 8192, *sizes)
    assert count_kernels(gradients, *args, target=target) == 3
    assert scratch(gradients, *args, target=target) == 0


def test_a_tensor_that_is_returned_too_is_made_once(device):
    def f(q, k, v, g):
        weights = abs(q @ k.mT)
        return weights @ v + 0.0, weights.mT @ g + 0.0, weights + 0.0

    args = operands(100, 90, 16, 16, np.float32)
    check(device, f, *args, expected=True)
    assert sum(kernel.ops.count("contract") > 0 for kernel in weft.jit(f).explain(*args).kernels) == 3
    assert "a stream" not in str(weft.jit(f).explain(*args, target="sm_90"))


@pytest.mark.parametrize(
    "weights",
    [
        lambda q, k: (q @ k.mT) * (q @ k.mT).mT,
        lambda q, k: (q @ k.mT) * (k @ k.mT).mT,
        lambda q, k: (q @ k.mT) + (q @ q.mT) + (k @ k.mT),
        lambda q, k: (q @ k.mT) + (q @ k.mT) @ (k @ k.mT),
        lambda q, k: (q @ k.mT) + (q @ q.mT) - ((q @ k.mT) + (q @ q.mT)).max(-1, keepdims=True),
    ],
)
def test_other_ways_to_combine_products(device, weights):
    q, k, v, _ = operands(72, 72, 16, 16, np.float32)
    check(device, lambda q, k, v: weights(q, k) @ v + 0.0, q, k, v, expected=True)


def test_two_products_of_one_softmax(device):
    def f(q, k, v):
        weights = weft.softmax(q @ k.mT * 0.25)
        return weights @ v, weights @ k

    check(device, f, *operands(72, 100, 16, 24, np.float32)[:3], ulps=8, floor=1.0)

"""What is stored between products, in which layout, and for how long."""

import numpy as np
import pytest
from checks import BF16, check, random

import weft


def explain(function, *shapes):
    return weft.jit(function).explain(*(np.empty(shape, BF16) for shape in shapes), target="sm_90")


def copies(report):
    return [kernel.name for kernel in report.kernels if "_operand" in kernel.name]


def signs(shape, seed=0):
    return (random(shape, np.int8, seed) % 3 - 1).astype(BF16)


def linear_gradients(g, x, w):
    return weft.matmul(g, w, dtype="float32") + 0.0, weft.matmul(g.T, x, dtype="float32") + 0.0


def exactly(g, x, w):
    return g.astype("f") @ w.astype("f") + 0.0, g.T.astype("f") @ x.astype("f") + 0.0


@pytest.mark.parametrize("made", [lambda g: g, lambda g: g * 2], ids=["given", "computed"])
def test_an_odd_operand_of_two_products_is_aligned_once(device, made):
    def f(g, x, w):
        return linear_gradients(made(g), x, w)

    report = explain(f, (4096, 5001), (4096, 1024), (5001, 1024))
    assert (len(report.kernels), copies(report)) == (3, [])
    g, x, w = signs((2048, 2049)), signs((2048, 8)), signs((2049, 8))
    for actual, expected in zip(
        weft.jit(f)(*(weft.asarray(a, device=device) for a in (g, x, w))), exactly(made(g), x, w), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "joined",
    [lambda a: a.transpose(1, 0, 2).reshape(a.shape[1], -1), lambda a: weft.concat([a[0], a[1], a[2]], axis=1)],
    ids=["heads", "parts"],
)
def test_an_operand_of_two_products_is_joined_once(device, joined):
    def f(a, x, w):
        return linear_gradients(joined(-a), x, w)

    report = explain(f, (3, 4096, 512), (4096, 1024), (1536, 1024))
    assert (len(report.kernels), copies(report)) == (3, [])
    a, x, w = signs((3, 70, 16)), signs((70, 24)), signs((48, 24))
    check(device, f, a, x, w, expected=exactly(np.concatenate(-a, axis=1), x, w))


def test_a_product_is_stored_before_it_is_widened():
    def f(g, w, x, gain):
        scaled = (g @ w).astype("float32") * gain
        return (scaled - (scaled * x).mean(-1, keepdims=True) * x).astype(g.dtype), (scaled * x).sum(0)

    report = explain(f, (4096, 1024), (1024, 1024), (4096, 1024), (1024,))
    assert report.scratch_bytes < 4096 * 1024 * 3


def test_scratch_does_not_grow_with_the_layers():
    def scratch(layers):
        def f(g, w):
            sums = []
            for _ in range(layers):
                g = weft.tanh(g @ w) @ w.T
                sums.append(g.sum(0))
            return sums

        return explain(f, (4096, 1021), (1021, 1021)).scratch_bytes

    assert scratch(24) == scratch(12)


def test_a_sum_down_columns_may_read_wider_values_for_its_rows(device):
    def f(x, scales, shifts):
        return ((x - shifts[:, None]) * scales[:, None]).sum(0)

    args = signs((300, 200)), signs(300, 1).astype("f"), signs(300, 2).astype("f")
    check(device, f, *args, expected=True)
    assert "side by side" in weft.jit(f).explain(*(weft.asarray(a, device=device) for a in args)).kernels[0].schedule

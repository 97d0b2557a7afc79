"""Scans. The `awkward_` rows are shapes that suit no schedule well."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
from harness import DEVICE, Workload, compare, cub, in_double, inductor, rand, scaled, size_of, workload, xla
from torch._higher_order_ops.associative_scan import associative_scan

import weft


def cumsum(x: Any, axis: int) -> Workload:
    def f(x: Any) -> Any:
        return x.cumsum(axis)

    return compare(f, f, lambda x: jnp.cumsum(x, axis), x, moved=2 * size_of(x))


@workload
def scan_cumsum() -> Workload:
    x = rand(scaled(1 << 27, 16))
    case = cumsum(x, 0)
    case.peers |= cub("cub_cumsum", x, torch.empty_like(x))
    return case


def by_key(chance_of_head: float) -> Workload:
    x = rand(scaled(1 << 27, 16))
    keys = (torch.rand_like(x) < chance_of_head).cumsum(0).int()

    def reference(keys: Any, x: Any) -> Any:
        sums = x.cumsum(0)
        return sums - (sums - x)[torch.searchsorted(keys, keys)]

    peers = cub("cub_scan_by_key", keys, x, torch.empty_like(x))
    return Workload(partial(weft.scan_by_key, keys, x), peers, in_double(reference, keys, x), 3 * size_of(x))


@workload
def scan_by_key() -> Workload:
    return by_key(0.01)


def recurrence(shape: tuple[int, ...], axis: int) -> Workload:
    gate, x = rand(*shape), rand(*shape)

    def step(left: Any, right: Any) -> Any:
        return left[0] * right[0], left[1] * right[0] + right[1]

    def reference(gate: Any, x: Any) -> Any:
        decay, h = gate.sigmoid().movedim(axis, 0), x.movedim(axis, 0).clone()
        for i in range(1, len(h)):
            h[i] += decay[i] * h[i - 1]
        return h.movedim(0, axis)

    ours = weft.jit(lambda g, x: weft.scan((weft.sigmoid(g), x), step, axis)[1])
    peers = xla(lambda g, x: jax.lax.associative_scan(step, (jax.nn.sigmoid(g), x), axis=axis)[1], gate, x)
    if DEVICE == "cuda":
        peers |= inductor(lambda g, x: associative_scan(step, (g.sigmoid(), x), axis)[1], gate, x)
    return Workload(partial(ours, gate, x), peers, in_double(reference, gate, x), 3 * size_of(x))


@workload
def scan_recurrence_rows() -> Workload:
    return recurrence((scaled(8, 8), 2048, 4096), 2)


@workload
def scan_recurrence_time_major() -> Workload:
    return recurrence((scaled(8, 8), 4096, 2048), 1)


STEP_IN_CUDA = """
void step(float a1, float b1, float a2, float b2, float& a, float& b) {
  a = a1 * a2;
  b = fmaf(b1, a2, b2);
}"""


def with_cuda_combiner(shape: tuple[int, ...], axis: int) -> Workload:
    """The peer is Weft, with the same combiner built from ops."""
    gate, x = rand(*shape), rand(*shape)

    def scan(combine: Any) -> Any:
        return partial(weft.jit(lambda g, x: weft.scan((weft.sigmoid(g), x), combine, axis)[1]), gate, x)

    by_ops = scan(lambda left, right: (left[0] * right[0], left[1] * right[0] + right[1]))
    return Workload(
        scan(weft.cuda_function("step", STEP_IN_CUDA)), {"ops": by_ops}, lambda: by_ops().double(), 3 * size_of(x)
    )


if DEVICE == "cuda":

    @workload
    def nvrtc_scan_rows() -> Workload:
        return with_cuda_combiner((8, 2048, 4096), 2)

    @workload
    def nvrtc_scan_time_major() -> Workload:
        return with_cuda_combiner((8, 4096, 2048), 1)

    @workload
    def nvrtc_scan_long() -> Workload:
        return with_cuda_combiner((1 << 26,), 0)


@workload
def scan_logcumsumexp() -> Workload:
    def f(x: Any) -> Any:
        return x.logcumsumexp(1)

    x = rand(scaled(4096, 16), 16384)
    return compare(f, f, lambda x: jax.lax.cumlogsumexp(x, 1), x, moved=2 * size_of(x))


@workload
def awkward_scan_tall_rows() -> Workload:
    return cumsum(rand(scaled(1 << 24, 8), 3), 1)


@workload
def awkward_scan_tall_columns() -> Workload:
    x = rand(scaled(1 << 24, 8), 3)
    # PyTorch takes seconds over this axis, so it is not timed, and the reference runs over the other.
    ours, peers = weft.jit(lambda x: x.cumsum(0)), xla(lambda x: jnp.cumsum(x, 0), x)
    return Workload(partial(ours, x), peers, in_double(lambda x: x.T.cumsum(1).T, x), 2 * size_of(x))


@workload
def awkward_scan_long_columns() -> Workload:
    x = rand(scaled(1 << 20, 8), 64)
    ours, peers = weft.jit(lambda x: x.cumsum(0)), xla(lambda x: jnp.cumsum(x, 0), x)
    return Workload(partial(ours, x), peers, in_double(lambda x: x.T.cumsum(1).T, x), 2 * size_of(x))


@workload
def awkward_scan_rows_f64() -> Workload:
    case = cumsum(rand(scaled(1024, 16), 50257, dtype=torch.float64), 1)
    del case.peers["xla"]  # It would compute in f32.
    return case


@workload
def awkward_scan_wide_rows() -> Workload:
    return cumsum(rand(3, scaled(1 << 24, 8)), 1)


@workload
def awkward_scan_wide_columns() -> Workload:
    return cumsum(rand(3, scaled(1 << 24, 8)), 0)


@workload
def awkward_scan_vocabulary_f16() -> Workload:
    return cumsum(rand(scaled(2048, 16), 50257, dtype=torch.float16), 1)


@workload
def awkward_scan_runs_of_one() -> Workload:
    return by_key(1.1)


@workload
def awkward_scan_one_run() -> Workload:
    return by_key(0)

"""Reductions. The `awkward_` rows are shapes that suit no schedule well."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
from harness import DEVICE, Workload, compare, cub, rand, scaled, size_of, workload
from torch.nn import functional

import weft

BF16 = torch.bfloat16


@workload
def reduce_all() -> Workload:
    x = rand(scaled(1 << 28, 16)) + 1
    case = compare(lambda x: x.sum(), lambda x: x.sum(), jnp.sum, x, moved=size_of(x))
    case.peers |= cub("cub_sum", x, rand(1))
    return case


def sum_of_squares(x: Any, axis: int) -> Workload:
    def f(x: Any) -> Any:
        return (x * x).sum(axis)

    return compare(f, f, f, x, moved=size_of(x) + size_of(x) // x.shape[axis])


@workload
def reduce_columns() -> Workload:
    return sum_of_squares(rand(scaled(65536, 16), 2048), 0)


def softmax(x: Any) -> Workload:
    return compare(lambda x: weft.softmax(x), lambda x: x.softmax(-1), jax.nn.softmax, x, moved=2 * size_of(x))


@workload
def reduce_softmax() -> Workload:
    return softmax(rand(scaled(32768, 16), 4096, dtype=BF16))


@workload
def reduce_softmax_long() -> Workload:
    return softmax(rand(scaled(1024, 8), 131072))


@workload
def reduce_layernorm() -> Workload:
    rows = scaled(32768, 16)
    x, skip, w = rand(rows, 4096, dtype=BF16), rand(rows, 4096, dtype=BF16), rand(4096, dtype=BF16)
    return compare(
        lambda x, s, w: weft.layer_norm(x + s, w, w),
        lambda x, s, w: functional.layer_norm(x + s, (4096,), w, w),
        lambda x, s, w: (jax.nn.standardize((x + s).astype("float32")) * w + w).astype(x.dtype),
        *(x, skip, w),
        moved=3 * size_of(x),
    )


@workload
def reduce_cross_entropy() -> Workload:
    x = rand(scaled(8192, 32), 128256, dtype=BF16)
    labels = torch.randint(x.shape[1], (len(x),), device=DEVICE)
    return compare(
        lambda x, y: weft.cross_entropy(x.astype(weft.float32), y),
        lambda x, y: functional.cross_entropy(x if x.dtype == torch.float64 else x.float(), y, reduction="none"),
        lambda x, y: jax.nn.logsumexp(x.astype("float32"), -1) - jnp.take_along_axis(x, y[:, None], -1)[:, 0],
        *(x, labels),
        moved=size_of(x),
    )


@workload
def awkward_reduce_tall_rows() -> Workload:
    return sum_of_squares(rand(scaled(1 << 24, 8), 3), 1)


@workload
def awkward_reduce_tall_columns() -> Workload:
    return sum_of_squares(rand(scaled(1 << 24, 8), 3), 0)


@workload
def awkward_reduce_wide_rows() -> Workload:
    return sum_of_squares(rand(3, scaled(1 << 24, 8)), 1)


@workload
def awkward_reduce_wide_columns() -> Workload:
    return sum_of_squares(rand(3, scaled(1 << 24, 8)), 0)


@workload
def awkward_reduce_middle_f16() -> Workload:
    return sum_of_squares(rand(scaled(512, 16), 777, 520, dtype=torch.float16), 1)


@workload
def awkward_reduce_rows_f64() -> Workload:
    case = sum_of_squares(rand(scaled(1024, 16), 50257, dtype=torch.float64), 1)
    del case.peers["xla"]  # It would compute in f32.
    return case


@workload
def awkward_softmax_vocabulary() -> Workload:
    return softmax(rand(scaled(2048, 16), 50257, dtype=torch.float16))

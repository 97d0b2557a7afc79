"""Elementwise programs and views. The `other_` rows are shapes and layouts that no schedule was designed for."""

from typing import Any

import jax
import jax.numpy as jnp
import torch
from harness import DEVICE, Workload, compare, rand, scaled, size_of, workload
from torch.nn import functional

import weft

BF16 = torch.bfloat16


@workload
def map_small_call() -> Workload:
    return compare(
        lambda a, b: weft.tanh(a * b + a),
        lambda a, b: torch.tanh(a * b + a),
        lambda a, b: jnp.tanh(a * b + a),
        rand(1024),
        rand(1024),
    )


def bias_gelu(rows: int, columns: int) -> Workload:
    x, bias, skip = rand(rows, columns, dtype=BF16), rand(columns, dtype=BF16), rand(rows, columns, dtype=BF16)
    return compare(
        lambda x, b, s: weft.gelu(x + b, approximate="tanh") + s,
        lambda x, b, s: functional.gelu(x + b, approximate="tanh") + s,
        lambda x, b, s: jax.nn.gelu(x + b) + s,
        *(x, bias, skip),
        moved=3 * size_of(x),
    )


@workload
def map_bias_gelu() -> Workload:
    return bias_gelu(scaled(16384, 16), 8192)


@workload
def map_complex() -> Workload:
    def f(a: Any, b: Any, c: Any) -> Any:
        return a * b.conj() / c - a

    a, b, c = (rand(scaled(1 << 25, 16), dtype=torch.complex64) for _ in range(3))
    return compare(f, f, f, a, b, c, moved=4 * size_of(a))


def add_transpose(rows: int, columns: int, dtype: Any = torch.float32) -> Workload:
    def f(a: Any, b: Any) -> Any:
        return a + b.T

    a, b = rand(rows, columns, dtype=dtype), rand(columns, rows, dtype=dtype)
    return compare(f, f, f, a, b, moved=3 * size_of(a))


@workload
def map_transpose() -> Workload:
    return add_transpose(scaled(8192, 4), scaled(8192, 4))


def mirror_stencil(batch: int, rows: int, columns: int, radius: int, dtype: Any = torch.float32) -> Workload:
    span = range(2 * radius + 1)

    def taps(padded: Any) -> Any:
        return sum(padded[:, i : i + rows, j : j + columns] * (1.0 / (1 + i + 2 * j)) for i in span for j in span)

    x = rand(batch, rows, columns, dtype=dtype)
    return compare(
        lambda x: taps(
            weft.window(x, (0, -radius, -radius), (batch, rows + 2 * radius, columns + 2 * radius), "mirror")
        ),
        lambda x: taps(functional.pad(x, (radius,) * 4, mode="reflect")),
        lambda x: taps(jnp.pad(x, ((0, 0), (radius, radius), (radius, radius)), mode="reflect")),
        x,
        moved=2 * size_of(x),
    )


@workload
def view_mirror_stencil() -> Workload:
    return mirror_stencil(1, scaled(8192, 4), scaled(8192, 4), 2)


@workload
def other_gelu_odd_rows() -> Workload:
    return bias_gelu(scaled(2048, 16), 50257)


@workload
def other_gelu_three_columns() -> Workload:
    return bias_gelu(scaled(1 << 25, 16), 3)


@workload
def other_transpose_odd() -> Workload:
    return add_transpose(scaled(7919, 4), scaled(8111, 4))


@workload
def other_transpose_bf16() -> Workload:
    return add_transpose(scaled(16384, 4), scaled(6144, 4), BF16)


@workload
def other_transpose_thin() -> Workload:
    return add_transpose(3, scaled(1 << 24, 16))


@workload
def other_stencil_odd() -> Workload:
    return mirror_stencil(1, scaled(7919, 4), scaled(8111, 4), 2)


@workload
def other_stencil_small_images() -> Workload:
    return mirror_stencil(scaled(32768, 16), 56, 56, 1, torch.float16)


@workload
def other_misaligned_f16() -> Workload:
    x = rand(scaled(1 << 27, 16), dtype=torch.float16)
    return compare(lambda a, b: a * b, lambda a, b: a * b, None, x[1:], x.flip(0)[:-1], moved=3 * size_of(x))


@workload
def other_rotary() -> Workload:
    def rotate(concat: Any, x: Any, cos: Any, sin: Any) -> Any:
        half = x.shape[-1] // 2
        return x * cos + concat([-x[..., half:], x[..., :half]], -1) * sin

    x, cos, sin = rand(scaled(256, 16), 4096, 128, dtype=BF16), rand(4096, 128, dtype=BF16), rand(4096, 128, dtype=BF16)
    return compare(
        lambda *a: rotate(weft.concat, *a), lambda *a: rotate(torch.cat, *a), lambda *a: rotate(jnp.concatenate, *a),
        x, cos, sin, moved=2 * size_of(x),
    )  # fmt: skip


@workload
def other_embedding() -> Workload:
    def f(table: Any, ids: Any) -> Any:
        return table[ids] * 8

    table = rand(scaled(1 << 18, 16), 768, dtype=BF16)
    ids = torch.randperm(len(table), device=DEVICE, dtype=torch.int32)[: len(table) // 2]
    return compare(f, f, f, table, ids, moved=size_of(table))


@workload
def other_sines() -> Workload:
    x = rand(scaled(1 << 27, 16)) * 50
    return compare(lambda a: weft.sin(a) * a, lambda a: a.sin() * a, lambda a: jnp.sin(a) * a, x, moved=2 * size_of(x))


@workload
def other_int8_mask() -> Workload:
    def f(a: Any, b: Any) -> Any:
        return (a > b) & (a != 3)

    a, b = (torch.randint(-100, 100, (scaled(1 << 28, 16),), device=DEVICE, dtype=torch.int8) for _ in range(2))
    return compare(f, f, f, a, b, moved=3 * size_of(a))

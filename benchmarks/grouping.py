"""Selecting, sorting, searching, scattering and segments."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import torch
from harness import DEVICE, Call, Workload, cub, in_double, rand, scaled, size_of, workload, xla

import weft


def integers(high: int, *shape: int, low: int = 0, dtype: Any = torch.int32) -> Any:
    return torch.randint(low, high, shape, device=DEVICE, dtype=dtype)


def skewed(high: int, count: int) -> Any:
    """Indices of which the low ones are far more common."""
    return (torch.rand(count, device=DEVICE, dtype=torch.float64) ** 4 * high).long()


def beside(ours: Any, in_torch: Any, in_jax: Any, *inputs: Any, moved: int) -> Workload:
    """Inductor calls the eager kernels for these ops, and is left out."""
    peers: dict[str, Call] = {"eager": partial(in_torch, *inputs), **(xla(in_jax, *inputs) if in_jax else {})}
    return Workload(partial(weft.jit(ours), *inputs), peers, in_double(in_torch, *inputs), moved)


@workload
def scan_select() -> Workload:
    x = rand(scaled(1 << 27, 16))
    # Like CUB, it leaves the count on the device.
    ours = weft.jit(lambda x: (x[x > 0], x[x > 0].shape[0]), trim=False)
    peers = {"eager": lambda: x[x > 0], **cub("cub_select", x, torch.empty_like(x), integers(1, 1))}
    return Workload(partial(ours, x), peers, peers["eager"], size_of(x) * 3 // 2, lambda both: both[0][: both[1]])


@workload
def scan_sort_pairs() -> Workload:
    def in_torch(keys: Any, x: Any) -> Any:
        keys, order = keys.sort(stable=True)
        return keys, x[order]

    x = rand(scaled(1 << 26, 16))
    keys = integers(2**31 - 1, len(x), low=-(2**31))
    case = beside(weft.sort_by_key, in_torch, jax.lax.sort_key_val, keys, x, moved=4 * size_of(x))
    case.peers |= cub("cub_sort_pairs", keys, torch.empty_like(keys), x, torch.empty_like(x))
    return case


def argsort(*shape: int) -> Workload:
    x = rand(*shape)
    return beside(weft.argsort, lambda x: x.argsort(dim=-1, stable=True), jnp.argsort, x, moved=3 * size_of(x))


@workload
def group_argsort_rows_of_20() -> Workload:
    return argsort(scaled(1 << 20, 16), 20)


@workload
def group_argsort_rows_of_1000() -> Workload:
    return argsort(scaled(1 << 15, 16), 1000)


@workload
def group_argsort_vocabulary() -> Workload:
    return argsort(scaled(64, 4), 50257)


@workload
def group_argsort_small() -> Workload:
    return argsort(100_000)


@workload
def group_unique() -> Workload:
    x = integers(1 << 20, scaled(1 << 25, 16))
    return beside(
        lambda x: weft.unique(x, return_counts=True), lambda x: x.unique(return_counts=True), None, x, moved=size_of(x)
    )


@workload
def group_search() -> Workload:
    table, keys = rand(1 << 20).sort().values, rand(scaled(1 << 25, 16))
    return beside(weft.search, torch.searchsorted, jnp.searchsorted, table, keys, moved=3 * size_of(keys))


@workload
def group_histogram() -> Workload:
    x = rand(scaled(1 << 27, 16))
    case = beside(
        lambda x: weft.histogram(x, 256, (-4.0, 4.0))[0], lambda x: x.histc(256, -4, 4), None, x, moved=size_of(x)
    )
    case.reference = lambda: x.double().histc(256, -4, 4).long()
    return case


def scatter_add(places: int, count: int, *row: int) -> Workload:
    """The peers use float atomics, whose bits differ from run to run."""
    x, ids, values = rand(places, *row), skewed(places, count), rand(count, *row)
    return beside(
        lambda x, ids, values: weft.scatter(x, ids, values, weft.add),
        lambda x, ids, values: x.index_add(0, ids, values),
        lambda x, ids, values: x.at[ids].add(values),
        *(x, ids, values),
        moved=size_of(x, x, ids, values),
    )


@workload
def group_scatter_add_rows() -> Workload:
    return scatter_add(50257, scaled(1 << 17, 8), 768)


@workload
def group_scatter_add_scalars() -> Workload:
    return scatter_add(1 << 20, scaled(1 << 25, 16))


def segment_sums(count: int, *row: int) -> Workload:
    offsets = torch.searchsorted(skewed(count // 16, count).sort().values, torch.arange(count // 16 + 1, device=DEVICE))
    x = rand(count, *row)
    return beside(
        lambda x, offsets: x.sum(0, offsets=offsets),
        lambda x, offsets: torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True),
        None,
        *(x, offsets),
        moved=size_of(x, offsets) + size_of(x) // 16,
    )


@workload
def group_segment_sums() -> Workload:
    return segment_sums(scaled(1 << 26, 16))


@workload
def group_segment_sums_of_rows() -> Workload:
    return segment_sums(scaled(1 << 21, 16), 64)

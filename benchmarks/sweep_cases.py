"""The sweep's programs, a function for each family. Each is written for Weft, for PyTorch and for JAX."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import attention
import harness
import jax
import jax.numpy as jnp
import sparse
import torch
from harness import DEVICE, Workload
from sweep_draws import FLOATS, NUMBERS, Draw

import weft

F = torch.nn.functional


def compare(ours: Callable[..., Any], in_torch: Callable[..., Any], in_jax: Any, *inputs: Any) -> Workload:
    """The floor is each input and the result, once."""
    case = harness.compare(ours, in_torch, in_jax, *inputs)
    case.moved = harness.size_of(*inputs, case.weft())
    return case


def everywhere(function: Callable[..., Any], *inputs: Any) -> Workload:
    """For a function whose first argument is the library."""
    return compare(partial(function, weft), partial(function, torch), partial(function, jnp), *inputs)


def maps(d: Draw) -> Workload:
    dtype, shape = d.choice(NUMBERS), d.shape(d.choice([1, 2, 2, 3]), d.elements / 2)
    a, b, row = d.tensor(shape, dtype), d.tensor(shape, dtype), d.tensor(shape[-1:], dtype)
    functions: dict[str, Callable[..., Any]] = {"multiply-add": lambda _xp, a, b, row: a * b + row}
    if dtype.is_complex:
        functions["correlation"] = lambda xp, a, b, row: a * xp.conj(b) - row
    elif dtype.is_floating_point:
        functions |= {
            "gate": lambda xp, a, b, row: xp.tanh(a + row) * b,
            "decay": lambda xp, a, b, row: xp.exp(-a * a) + xp.sqrt(xp.abs(b)) * row,
            "choice": lambda xp, a, b, row: xp.where(a > b, a - row, b * 0.25),
        }
    else:
        functions["bits"] = lambda xp, a, b, row: xp.maximum((a ^ b) >> 1, a & row)
    return everywhere(functions[d.noted(list(functions))], a, b, row)


def _padded_in_torch(x: Any, radius: int, mode: str) -> Any:
    if mode == "constant":
        return F.pad(x, [radius] * 2 * x.ndim)
    name = {"edge": "replicate", "reflect": "reflect", "wrap": "circular"}[mode]
    return F.pad(x[None], [radius] * 2 * x.ndim, name)[0]


def windows(d: Draw) -> Workload:
    kind, rank = d.noted(["stencil", "stencil", "stencil", "pad", "roll", "concat"]), d.choice([1, 2, 2, 3])
    x = d.tensor(d.shape(rank, d.elements, 4), d.choice(NUMBERS))
    axis, radius = d.randrange(rank), d.randint(1, 3)
    if kind in ("roll", "concat"):
        d.notes.append(f"axis {axis}")
        return everywhere(
            lambda xp, x: xp.roll(x, radius, axis) + x if kind == "roll" else xp.concat([x, -x], axis=axis), x
        )
    mode = d.noted(["constant", "edge", "reflect", "wrap"])
    d.notes.append(f"radius {radius}")

    def star(pad: Callable[..., Any], x: Any) -> Any:
        wide, total = pad(x), x
        if kind == "pad":
            return wide
        for along in range(rank):
            for start in (*range(radius), *range(radius + 1, 2 * radius + 1)):
                starts = [start if k == along else radius for k in range(rank)]
                total = total + wide[tuple(slice(first, first + n) for first, n in zip(starts, x.shape, strict=True))]
        return total

    pads = (
        lambda x: weft.pad(x, radius, mode),
        lambda x: _padded_in_torch(x, radius, mode),
        lambda x: jnp.pad(x, radius, mode),
    )
    ours, in_torch, in_jax = (partial(star, pad) for pad in pads)
    return compare(ours, in_torch, in_jax, x)


def _segment_sums(d: Draw) -> Workload:
    width = d.choice([1, 1, d.side(d.between(2, min(128, d.elements / 16)))])
    entries = d.side(d.elements / width)
    segments = max(round(entries / d.between(2, 1000)), 1)
    owners = d.owners(entries, segments)
    offsets = torch.searchsorted(owners, torch.arange(segments + 1, device=DEVICE))
    x = d.tensor([entries, width][: 1 + (width > 1)], d.choice(FLOATS[1:]), 1.0)
    d.notes.append(f"{segments} segments")
    case = compare(
        lambda x, offsets: x.sum(0, offsets=offsets),
        lambda x, offsets: torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True),
        None,
        *(x, offsets),
    )
    case.peers |= harness.xla(
        lambda x, ids: jax.ops.segment_sum(x, ids, segments, indices_are_sorted=True), x, owners.int()
    )
    return case


def reductions(d: Draw) -> Workload:
    kind = d.noted(["sum", "sum", "max", "argmax", "var", "softmax", "layer norm", "segments"])
    if kind == "segments":
        return _segment_sums(d)
    dtype = d.choice({"sum": NUMBERS, "max": NUMBERS[:-1], "argmax": NUMBERS[:-1]}.get(kind, FLOATS))
    shape = d.shape(d.choice([1, 2, 2, 3]), d.elements)
    axis = len(shape) - 1 if kind == "layer norm" else d.randrange(len(shape))
    # A long softmax, or a long sum, is beyond f16's range.
    x = d.tensor(shape, torch.bfloat16 if dtype == torch.float16 and shape[axis] > 4096 else dtype, 1.0)
    d.notes.append(f"axis {axis}")
    if kind == "softmax":
        return compare(lambda x: weft.softmax(x, axis), lambda x: x.softmax(axis), lambda x: jax.nn.softmax(x, axis), x)
    if kind == "layer norm":
        return compare(weft.layer_norm, lambda x: F.layer_norm(x, x.shape[-1:]), jax.nn.standardize, x)
    functions: dict[str, Callable[..., Any]] = {
        "sum": lambda _xp, x: x.sum(axis),
        "max": lambda xp, x: x.amax(axis) if xp is torch else x.max(axis),
        "argmax": lambda _xp, x: x.argmax(axis),
        "var": lambda xp, x: xp.var(x, axis=axis, correction=1),
    }
    return everywhere(functions[kind], x)


def scans(d: Draw) -> Workload:
    kind = d.noted(["cumsum", "cumsum", "cumsum", "cummax", "logcumsumexp", "sort"])
    dtype = d.choice({"cumsum": NUMBERS, "logcumsumexp": FLOATS}.get(kind, NUMBERS[:-1]))
    shape = d.shape(d.choice([1, 2, 2, 3]), d.elements)
    axis, x = d.randrange(len(shape)), d.tensor(shape, dtype)
    d.notes.append(f"axis {axis}")
    in_torch, in_jax = {
        "cumsum": (torch.cumsum, jnp.cumsum),
        "cummax": (lambda x, axis: torch.cummax(x, axis).values, jax.lax.cummax),
        "logcumsumexp": (torch.logcumsumexp, jax.lax.cumlogsumexp),
        "sort": (lambda x, axis: torch.sort(x, axis).values, jnp.sort),
    }[kind]
    return compare(lambda x: getattr(weft, kind)(x, axis), lambda x: in_torch(x, axis), lambda x: in_jax(x, axis), x)


def matrices(d: Draw) -> Workload:
    kind, dtype = d.noted(["spmv", "spmv", "spmm", "spmm", "sddmm"]), d.choice([torch.float32, *FLOATS[2:]])
    width, per_row = 1 if kind == "spmv" else d.side(d.between(2, min(256, d.elements / 16))), d.between(2, 200)
    rows = d.side(max(d.elements / (2 * per_row + width * (2 if kind == "sddmm" else 1)), 4))
    owners = d.owners(round(rows * per_row), rows)
    reach = rows if d.noted(["scattered", "banded"]) == "scattered" else round(4 * per_row)
    a = sparse.from_pairs(owners, (owners + torch.randint_like(owners, reach)) % rows, rows).to(dtype)
    d.notes.append(f"{a._nnz()} entries")
    x = d.tensor([rows, width][: 1 if kind == "spmv" else 2], dtype)
    moved = harness.size_of(*sparse.parts(a), x, x)
    if kind == "sddmm":
        inputs = a, x, d.tensor(x.shape, dtype)
        return sparse.beside(
            lambda a, q, k: weft.sparse.sampled_matmul(a, q, k.T).values, sparse.scores, *inputs, moved=moved
        )
    case = sparse.beside(lambda a, x: a @ x, lambda a, x: a @ x, a, x, moved=moved)
    if DEVICE == "cpu":
        case.peers["scipy"] = partial(weft.sparse.asmatrix(a).to_scipy().dot, x.numpy())
    return case


def products(d: Draw) -> Workload:
    dtype = d.choice([*FLOATS, *FLOATS[:3], torch.complex64])
    batch = [d.side(d.between(2, d.elements**0.4))] if d.random() < 0.25 else []
    m, k, n = map(float, d.shape(3, 2**30))
    # The result counts as an operand here, or it could be far larger than they.
    for _ in range(8):
        scale = math.sqrt(d.elements / math.prod(batch) / (m * k + k * n + m * n))
        m, k, n = (max(side * scale, 2) for side in (m, k, n))
    m, k, n = map(d.side, (m, k, n))
    a, b = d.tensor([*batch, m, k], dtype), d.tensor([*batch, k, n], dtype)
    if dtype.is_complex or d.noted(["plain", "biased"]) == "plain":
        case = everywhere(lambda _xp, a, b: a @ b, a, b)
    else:
        case = everywhere(lambda _xp, a, b, bias: abs(a @ b + bias), a, b, d.tensor([n], dtype))
    case.operations = 2 * a.numel() * n * {torch.float32: 6, torch.float64: 13, torch.complex64: 24}.get(dtype, 1)
    return case


def attentions(d: Draw) -> Workload:
    dtype, kind = d.choice([*FLOATS[:3], *FLOATS[:2]]), d.noted(["full", "causal", "causal", "decode"])
    depth = d.choice([size for size in (8, 32, 64, 64, 80, 96, 128, 128, 256) if size <= max(d.elements / 16, 8)][-8:])
    lines = d.elements / depth / 3
    # A CPU would take minutes over the longest.
    keys = d.side(min(max(lines, 2) ** d.uniform(0.5, 1), 8192 if DEVICE == "cuda" else 1024))
    heads = min(d.choice([1, 4, 8, 12, 32]), max(round(lines / keys), 1))
    batch, share = max(round(lines / keys / heads), 1), d.choice([1, 1, 4]) if heads % 4 == 0 else 1
    by_position = d.noted(["heads first", "positions first"]) == "positions first"

    def operand(heads: int, length: int) -> Any:
        x = d.tensor([batch, *[heads, length][:: -1 if by_position else 1], depth], dtype, layouts=["dense"])
        return x.transpose(1, 2) if by_position else x

    q, k, v = (
        operand(heads, 1 if kind == "decode" else keys),
        operand(heads // share, keys),
        operand(heads // share, keys),
    )
    in_torch = partial(F.scaled_dot_product_attention, is_causal=kind == "causal", enable_gqa=share > 1)
    peers: dict[str, harness.Call] = {"eager": partial(in_torch, q, k, v)}
    if DEVICE == "cuda":
        peers |= attention.fused(q, k, v, **in_torch.keywords)
    return Workload(
        partial(weft.jit(lambda q, k, v: weft.attention(q, k, v, causal=kind == "causal")), q, k, v),
        peers,
        # In double precision only the last key head of each end of the batch fits.
        harness.in_double(in_torch, q[[0, -1], -share:], k[[0, -1], -1:], v[[0, -1], -1:]),
        harness.size_of(q, q, k, v),
        lambda out: out[[0, -1], -share:],
        4 * q.numel() * keys * (0.5 if kind == "causal" else 1) * (6 if dtype == torch.float32 else 1),
    )


FAMILIES = {
    "map": maps,
    "window": windows,
    "reduce": reductions,
    "scan": scans,
    "sparse": matrices,
    "matmul": products,
    "attention": attentions,
}

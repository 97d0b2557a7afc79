"""Matrix products, beside PyTorch, which calls cuBLAS on a GPU. No schedule was tuned on the `matmul_other_` rows."""

import itertools
from functools import partial
from typing import Any

import jax
import torch
from harness import DEVICE, WORKLOADS, Workload, compare, in_double, rand, scaled, size_of, workload

import weft

# A CPU has no tensor cores, and its libraries are at their best on f32.
NARROW = torch.bfloat16 if DEVICE == "cuda" else torch.float32
LIBRARY = "cublas" if DEVICE == "cuda" else "eager"


def plain(m: int, k: int, n: int, dtype: Any = NARROW, *, batch: int = 1) -> Workload:
    a, b = rand(batch, m, k, dtype=dtype).squeeze(0), rand(batch, k, n, dtype=dtype).squeeze(0)
    moved = size_of(a, b) + batch * m * n * a.element_size()
    peers = {LIBRARY: partial(torch.matmul, a, b)}
    return Workload(
        partial(weft.jit(lambda a, b: a @ b), a, b),
        {**peers},
        in_double(torch.matmul, a, b),
        moved,
        operations=2 * batch * m * k * n,
    )


@workload
def matmul_square() -> Workload:
    return plain(*[scaled(4096, 4)] * 3)


def swiglu(rows: int) -> Workload:
    depth, width = scaled(4096, 4), scaled(14336, 8)
    x, gate, up = rand(rows, depth, dtype=NARROW), rand(width, depth, dtype=NARROW), rand(width, depth, dtype=NARROW)

    def using(silu: Any) -> Any:
        return lambda x, g, u: silu(x @ g.T) * (x @ u.T)

    ours, in_torch, in_jax = map(using, (weft.silu, torch.nn.functional.silu, jax.nn.silu))
    case = compare(ours, in_torch, in_jax, x, gate, up, moved=size_of(x, gate, up))
    case.operations = 4 * rows * gate.numel()
    return case


@workload
def matmul_swiglu() -> Workload:
    return swiglu(scaled(4096, 8))


@workload
def matmul_swiglu_decode() -> Workload:
    return swiglu(16)


@workload
def matmul_nearest() -> Workload:
    x, centres = rand(scaled(262144, 64), 128, dtype=NARROW), rand(4096, 128, dtype=NARROW)

    def nearest(x: Any, c: Any) -> Any:
        return ((c * c).sum(1) - 2 * (x @ c.T)).argmin(1)

    def distances(chosen: Any) -> Any:
        return (x.double() - centres.double()[chosen]).norm(dim=1).to(NARROW)

    # Rounding may choose another centre that is as near.
    case = compare(nearest, nearest, nearest, x, centres)
    exact = case.reference
    case.reference, case.finish = lambda: distances(exact()).double(), distances
    case.operations = 2 * len(x) * centres.numel()
    return case


@workload
def matmul_other_float8() -> Workload:
    x, w, scales = rand(16, 4096, dtype=NARROW), rand(scaled(14336, 8), 4096), rand(scaled(14336, 8), 1, dtype=NARROW)
    w = w.to(torch.float8_e4m3fn)

    def theirs(x: Any, w: Any, scales: Any) -> Any:
        return x @ (w.to(x.dtype) * scales).T

    return compare(lambda x, w, s: x @ (w.astype(x.dtype) * s).T, theirs, None, x, w, scales, moved=size_of(w))


@workload
def matmul_other_experts() -> Workload:
    rows, depth, width = scaled(16384, 16), 1024, scaled(4096, 8)
    x, w = rand(rows, depth, dtype=NARROW), rand(16, depth, width, dtype=NARROW)
    ends = [0, *sorted(torch.randint(rows, (15,)).tolist()), rows]

    def theirs(x: Any, w: Any) -> Any:
        return torch.cat([x[first:end] @ own for own, (first, end) in zip(w, itertools.pairwise(ends), strict=True)])

    ours = partial(weft.jit(lambda x, w, o: weft.matmul(x, w, offsets=o)), x, w, torch.tensor(ends, device=DEVICE))
    return Workload(
        ours, {LIBRARY: partial(theirs, x, w)}, in_double(theirs, x, w), operations=2 * rows * depth * width
    )


for _name, _case in {
    "small": partial(plain, 256, 256, 256),
    "medium": partial(plain, 1024, 768, 3072),
    "odd": partial(plain, *[scaled(4096, 4) - 1] * 3),
    "deep": partial(plain, 128, scaled(1 << 18, 8), 128),
    "shallow": partial(plain, scaled(16384, 8), 64, 4096),
    "batched": partial(plain, 128, 64, 128, batch=scaled(4096, 16)),
    "f32": partial(plain, scaled(4096, 4), scaled(4096, 4), scaled(4096, 4), torch.float32),
    "f64": partial(plain, scaled(2048, 2), scaled(2048, 2), scaled(2048, 2), torch.float64),
}.items():
    WORKLOADS[f"matmul_other_{_name}"] = _case

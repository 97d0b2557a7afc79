"""CSR matrices, beside PyTorch, which calls cuSPARSE on a GPU. No schedule was tuned on the `untuned_` rows."""

import math
from functools import partial
from typing import Any

import torch
from harness import DEVICE, WORKLOADS, Call, Workload, in_double, rand, size_of, workload

import weft

SMALLER = 0 if DEVICE == "cuda" else 4
LIBRARY = "cusparse" if DEVICE == "cuda" else "eager"


def from_pairs(rows: Any, columns: Any, n: int) -> Any:
    keys = torch.unique(rows * n + columns)
    offsets = torch.searchsorted(keys, torch.arange(n + 1, device=DEVICE) * n)
    return torch.sparse_csr_tensor(offsets.int(), (keys % n).int(), rand(len(keys)), (n, n))


def power_law(scale: int) -> Any:
    """An R-MAT graph with Graph500's quadrant probabilities, and 16 edges drawn for each row."""
    rows = columns = torch.zeros(16 << (scale - SMALLER), dtype=torch.int64, device=DEVICE)
    for _ in range(scale - SMALLER):
        u = torch.rand(len(rows), device=DEVICE)
        rows, columns = 2 * rows + (u >= 0.76), 2 * columns + (((u >= 0.57) & (u < 0.76)) | (u >= 0.95))
    return from_pairs(rows, columns, 1 << (scale - SMALLER))


def stencil(side: int) -> Any:
    side >>= SMALLER // 4
    near = torch.tensor([-1, 0, 1], device=DEVICE)
    steps = ((near[:, None, None] * side + near[:, None]) * side + near).flatten()
    rows = torch.arange(side**3, device=DEVICE)[:, None].expand(-1, 27)
    return from_pairs(rows.flatten(), ((rows + steps) % side**3).flatten(), side**3)


def parts(a: Any) -> tuple[Any, Any, Any]:
    return a.crow_indices(), a.col_indices(), a.values()


def beside(ours: Any, theirs: Any, *inputs: Any, moved: int, compiled: bool = True) -> Workload:
    own = [weft.sparse.asmatrix(x) if x.is_sparse_csr else x for x in inputs]
    return Workload(
        partial(weft.jit(ours) if compiled else ours, *own),
        {LIBRARY: partial(theirs, *inputs)},
        in_double(theirs, *inputs),
        moved,
    )


def product(a: Any, width: int = 1) -> Workload:
    x = rand(a.shape[1], width).squeeze(1)
    return beside(lambda a, x: a @ x, lambda a, x: a @ x, a, x, moved=size_of(*parts(a), x, x))


@workload
def sparse_spmv_graph() -> Workload:
    return product(power_law(21))


@workload
def sparse_spmv_stencil() -> Workload:
    return product(stencil(128))


@workload
def sparse_spmm_relu() -> Workload:
    a = power_law(20)
    x, bias = rand(a.shape[1], 64), rand(64)
    return beside(
        lambda a, x, b: weft.relu(a @ x + b),
        lambda a, x, b: (a @ x + b).relu(),
        a,
        x,
        bias,
        moved=size_of(*parts(a), x, x),
    )


def scores(a: Any, q: Any, k: Any) -> Any:
    return torch.sparse.sampled_addmm(a, q, k.T, beta=0).values()


@workload
def sparse_sddmm() -> Workload:
    a = power_law(20)
    q, k = rand(a.shape[0], 64), rand(a.shape[1], 64)
    return beside(
        lambda a, q, k: weft.sparse.sampled_matmul(a, q, k.T).values, scores, a, q, k, moved=size_of(*parts(a), q, k)
    )


@workload
def sparse_graph_attention() -> Workload:
    a = power_law(20)
    n, (offsets, columns, _) = a.shape[0], parts(a)
    q, k, v = (rand(n, 64) for _ in range(3))
    rows = torch.repeat_interleave(offsets.diff().long())

    def softmax(s: Any) -> Any:
        e = (s - s.new_full((n,), -math.inf).scatter_reduce(0, rows, s, "amax")[rows]).exp()
        return e / s.new_zeros(n).index_add(0, rows, e)[rows]

    def theirs(softmax: Any, a: Any, q: Any, k: Any, v: Any) -> Any:
        return torch.sparse_csr_tensor(offsets, columns, softmax(scores(a, q, k).clone()), (n, n)) @ v

    def ours(a: Any, q: Any, k: Any, v: Any) -> Any:
        return weft.sparse.sampled_matmul(a, q, k.T).row_softmax() @ v

    case = beside(ours, partial(theirs, softmax), a, q, k, v, moved=size_of(offsets, columns, q, k, v, v))
    case.peers[f"{LIBRARY}+inductor"] = partial(theirs, torch.compile(softmax), a, q, k, v)
    return case


def new_pattern(ours: Any, theirs: Any, *inputs: Any, compiled: bool = True) -> Workload:
    """The pattern is timed too."""
    case = beside(
        ours, theirs, *inputs, moved=sum(size_of(*parts(a)) for a in (*inputs, theirs(*inputs))), compiled=compiled
    )
    reference: Call = case.reference

    def in_order() -> Any:
        offsets, columns, values = parts(reference())
        order = (torch.repeat_interleave(offsets.diff().long()) * len(offsets) + columns).argsort()
        return offsets, columns[order], values[order]

    case.reference, case.finish = in_order, lambda a: (a.offsets, a.columns, a.values)
    return case


@workload
def sparse_spgemm() -> Workload:
    return new_pattern(lambda a: a @ a, lambda a: a @ a, stencil(64), compiled=False)


@workload
def sparse_add() -> Workload:
    return new_pattern(lambda a, b: a + b, lambda a, b: a + b, power_law(20), power_law(20))


@workload
def sparse_transpose() -> Workload:
    """PyTorch converts with a sort of its own, so on a GPU the peer is CuPy's call of cuSPARSE."""
    a = power_law(20)
    case = new_pattern(lambda a: a.T, lambda a: a.t().to_sparse_csr(), a)
    if DEVICE == "cuda":
        import cupyx.cusparse

        case.peers = {"cusparse": partial(cupyx.cusparse.csr2cscEx2, weft.sparse.asmatrix(a).to_cupy())}
    return case


@workload
def sparse_validation() -> Workload:
    """All the analysis that a pattern gets, beside one product with a vector."""
    a = power_law(21)
    case = product(a)
    case.weft, case.finish, case.reference = partial(weft.sparse.asmatrix, a), lambda m: m.columns, a.col_indices
    return case


def untuned(kind: str) -> Any:
    n = 1 << (20 - SMALLER)
    entries = torch.arange(8 * n, device=DEVICE)
    anywhere, others = (torch.randint(n, entries.shape, device=DEVICE) for _ in range(2))
    rows, columns = {
        "uniform": (others, anywhere),
        "banded": (entries // 8, (entries // 8 + entries % 8) % n),
        "full_row": (
            torch.where(entries < n, n // 2, entries - n)[: 2 * n],
            torch.where(entries < n, entries, anywhere)[: 2 * n],
        ),
        "empty_rows": (others // 100 * 100, anywhere),
    }[kind]
    return from_pairs(rows, columns, n)


def untuned_product(kind: str, width: int) -> Workload:
    return product(untuned(kind), width)


for _kind in ("uniform", "banded", "full_row", "empty_rows"):
    for _width in (1, 7, 32, 256):
        WORKLOADS[f"untuned_{_kind}_{_width}"] = partial(untuned_product, _kind, _width)


@workload
def untuned_graph_squared() -> Workload:
    return new_pattern(lambda a: a @ a, lambda a: a @ a, power_law(14), compiled=False)

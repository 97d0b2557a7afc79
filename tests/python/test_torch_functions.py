"""Recurrences and sparse ops with gradients, in eager PyTorch and compiled, beside dense PyTorch."""

import itertools
from functools import partial

import numpy as np
import pytest

import weft

torch = pytest.importorskip("torch")
from test_torch_backend import afresh, compiled  # noqa: E402, F401

from weft.torch import explain, linear_recurrence, sparse  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Sparse")
F64 = torch.float64


def jumbled(height, width, count, device="cpu", indices=torch.int32):
    """Unsorted columns, one of which repeats, and an empty last row."""
    rows, columns = torch.randint(height - 1, (count,)).sort()[0], torch.randint(width, (count,))
    rows[1:2], columns[1:2] = rows[:1], columns[:1]
    offsets = torch.searchsorted(rows, torch.arange(height + 1))
    return sparse.pattern(offsets.to(device, indices), columns.to(device, indices), (height, width))


def tidy(height, width, count, device="cpu", indices=torch.int64):
    kept = (torch.randperm(height * width) < count).view(height, width).float().to_sparse_csr()
    return sparse.pattern(kept.crow_indices().to(device, indices), kept.col_indices().to(device, indices), kept.shape)


def places(pattern):
    return torch.repeat_interleave(pattern.offsets.diff().long()), pattern.columns.long()


def dense(pattern, values):
    return values.new_zeros(*pattern.shape, *values.shape[1:]).index_put(places(pattern), values, accumulate=True)


def dense_of_last(pattern, values):
    result = values.new_zeros(pattern.shape)
    for row, column, value in zip(*places(pattern), values, strict=True):
        result[row, column] = value
    return result


def softmax_by_rows(pattern, values):
    return torch.cat([row.softmax(0) for row in values.split(pattern.offsets.diff().tolist())])


def by_loop(a, b, dim=-1, initial=0, reverse=False):
    steps = list(zip(*(x.unbind(dim) for x in torch.broadcast_tensors(a, b)), strict=True))
    states = [*itertools.accumulate(steps[::-1] if reverse else steps, lambda h, s: s[0] * h + s[1], initial=initial)]
    return torch.stack(states[:0:-1] if reverse else states[1:], dim)


def cases(device, make=jumbled, indices=torch.int32):
    """For each name: the op, the same in dense PyTorch, and the shapes of the arguments."""
    p, q = (make(5, 6, count, device, indices) for count in (9, 7))
    union = sparse.add_prepare(p, q)
    table = {
        "matmul": (lambda v, x: sparse.matmul(p, v, x), lambda v, x: dense(p, v) @ x, 9, (6, 3)),
        "transposed vector": (lambda v, x: sparse.matmul(p, v, x, transpose=True), lambda v, x: x @ dense(p, v), 9, 5),
        "matmul with heads": (
            lambda v, x: sparse.matmul(p, v, x),
            lambda v, x: torch.einsum("ijh,jhd->ihd", dense(p, v), x), (9, 2), (6, 2, 3),
        ),
        "sampled_matmul": (
            lambda x, y: sparse.sampled_matmul(p, x, y),
            lambda x, y: (x @ y)[places(p)], (5, 3), (3, 6),
        ),
        "sampled_matmul with heads": (
            lambda x, y: sparse.sampled_matmul(p, x, y),
            lambda x, y: torch.einsum("ihd,dhj->ijh", x, y)[places(p)], (5, 2, 3), (3, 2, 6),
        ),
        "row_softmax": (lambda v: sparse.row_softmax(p, v), lambda v: softmax_by_rows(p, v), (9, 2)),
        "gather": (lambda x: sparse.gather(p, x), lambda x: x[places(p)], (5, 6)),
        "scatter_add": (lambda v, x: sparse.scatter_add(p, v, x), lambda v, x: x + dense(p, v), 9, (5, 6)),
        "to_dense": (lambda v: sparse.to_dense(p, v), lambda v: dense(p, v), 9),
        "to_dense of the last": (lambda v: sparse.to_dense(p, v, "last"), lambda v: dense_of_last(p, v), 9),
        "add": (
            lambda v, w, beta: sparse.add(union, v, w, 0.5, beta),
            lambda v, w, beta: (0.5 * dense(p, v) + beta * dense(q, w))[places(union.pattern)], 9, 7, (),
        ),
        "recurrence": (linear_recurrence, by_loop, (2, 7), (2, 7)),
        "reversed recurrence": (
            lambda a, b, h: linear_recurrence(a, b, 1, initial=h, reverse=True),
            lambda a, b, h: by_loop(a, b, 1, h, True), 3, (2, 5, 3), (2, 3),
        ),
        "recurrence of a broadcast state": (
            lambda a, b, h: linear_recurrence(a, b, -2, initial=h),
            lambda a, b, h: by_loop(a, b, -2, h), (4, 3), (4, 1), (),
        ),
    }  # fmt: skip

    def sampled(turn_a, turn_b):
        a = make(*((4, 5) if turn_a else (5, 4)), 11, device, indices)
        b = make(*((6, 4) if turn_b else (4, 6)), 13, device, indices)
        plan = sparse.sampled_sparse_prepare(p, a, b, transpose_a=turn_a, transpose_b=turn_b)

        def reference(v, w):
            return ((dense(a, v).T if turn_a else dense(a, v)) @ (dense(b, w).T if turn_b else dense(b, w)))[places(p)]

        return lambda v, w: sparse.sampled_sparse_matmul(plan, v, w), reference, 11, 13

    for turns in itertools.product((False, True), repeat=2):
        table[f"sampled_sparse_matmul {turns}"] = sampled(*turns)
    return table


def leaves(shapes, device, dtype):
    return [torch.randn(shape, device=device, dtype=dtype, requires_grad=True) for shape in shapes]


def outcome(function, arguments):
    results = torch.utils._pytree.tree_leaves(function(*arguments))
    slopes = [(torch.arange(x.numel(), device=x.device) % 7 - 2).view(x.shape).to(x.dtype) for x in results]
    return [*results, *torch.autograd.grad(results, arguments, slopes)]


def assert_matches(function, reference, arguments):
    """The results and gradients are those of the reference in 64 bits, but for a few roundings."""
    wide = [x.detach().to(torch.promote_types(x.dtype, F64)).requires_grad_() for x in arguments]
    for actual, expected in zip(outcome(function, arguments), outcome(reference, wide), strict=True):
        assert actual.dtype == arguments[0].dtype
        allowed = 8 * torch.finfo(actual.dtype).eps * (expected.abs().max().item() if expected.numel() else 0)
        torch.testing.assert_close(actual.to(expected.dtype), expected, rtol=0, atol=allowed)


def together(table):
    """One case that holds all those of a table, since each call of `torch.compile` is slow."""
    ends = list(itertools.accumulate(len(case) - 2 for case in table.values()))
    parts = list(zip(table.values(), [0, *ends], ends, strict=False))

    def each(which):
        return lambda *arguments: [case[which](*arguments[start:end]) for case, start, end in parts]

    return each(0), each(1), [shape for case in table.values() for shape in case[2:]]


def test_gradients_agree_with_finite_differences(device):
    for name, (function, reference, *shapes) in cases(device).items():
        assert_matches(function, reference, leaves(shapes, device, F64))
        assert torch.autograd.gradcheck(function, leaves(shapes, device, F64)), name


@pytest.mark.parametrize(
    ("dtype", "make", "indices"),
    [(torch.float32, jumbled, torch.int32), (torch.bfloat16, tidy, torch.int64)],
    ids=["f32", "bf16"],
)
def test_compiled_ops_need_no_fallback(device, dtype, make, indices):
    function, reference, shapes = together(cases(device, make, indices))
    assert_matches(compiled(function, fullgraph=True), reference, leaves(shapes, device, dtype))


def test_complex_gradients_are_conjugated(device):
    table = cases(device)
    names = ["matmul", "sampled_matmul", "reversed recurrence", "sampled_sparse_matmul (False, False)"]
    function, reference, shapes = together({name: table[name] for name in names})
    assert_matches(compiled(function, fullgraph=True), reference, leaves(shapes, device, torch.complex64))


def test_dtypes_are_promoted_and_long_sums_stay_precise(device):
    a, b = leaves([3], device, F64) + leaves([(4, 3)], device, torch.complex128)
    torch.testing.assert_close(outcome(linear_recurrence, (a, b)), outcome(by_loop, (a, b)))
    ones = torch.ones(4096, device=device, dtype=torch.bfloat16, requires_grad=True)
    h = linear_recurrence(ones.detach(), ones)
    assert h.dtype == torch.bfloat16 and h[-1] == torch.autograd.grad(h.sum(), ones)[0][0] == 4096


def test_no_steps_and_no_entries(device):
    a, h = leaves([(2, 0), 2], device, F64)
    assert torch.autograd.grad(linear_recurrence(a, a, initial=h).sum(), h)[0].tolist() == [0, 0]
    empty = jumbled(4, 4, 0, device)
    results = outcome(lambda *qkv: attention(empty, *qkv), leaves([(4, 3)] * 3, device, F64))
    assert [x.tolist() for x in results] == [[[0] * 3] * 4] * 4


def test_second_derivatives_are_right_or_refused(device):
    for name, (function, _, *shapes) in cases(device).items():
        arguments = leaves(shapes, device, F64)
        if any(word in name for word in ("recurrence", "softmax", "sparse")):
            with pytest.raises(weft.Error, match="second derivatives are not supported"):
                torch.autograd.gradgradcheck(function, arguments, fast_mode=True)
        else:
            assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True), name


def attention(pattern, q, k, v):
    scores = sparse.sampled_matmul(pattern, q, k.transpose(0, -1)) * 0.25
    return sparse.matmul(pattern, sparse.row_softmax(pattern, scores), v).tanh()


def test_graph_attention_stores_no_gathered_rows():
    pattern, width = jumbled(200, 200, 20000), 64
    q, k, v = leaves([(200, width)] * 3, "cpu", torch.float32)
    explanation = explain(lambda: attention(pattern, q, k, v).sum().backward(), target="sm_90")
    assert len(explanation.regions) == 2 and not explanation.fallbacks
    for report in explanation.regions:
        assert max(report.scratch_bytes, *(kernel.bytes for kernel in report.kernels)) < pattern.nnz * width
        assert not any("sort" in kernel.ops for kernel in report.kernels)


def test_a_new_pattern_neither_traces_nor_compiles_again(device):
    def layer(pattern, x):
        return sparse.matmul(pattern, sparse.row_softmax(pattern, x[pattern.rows, 0] * x[pattern.columns, 1]), x)

    def reference(pattern, x):
        rows, columns = places(pattern)
        return dense(pattern, softmax_by_rows(pattern, x[rows, 0] * x[columns, 1])) @ x

    function = compiled(layer, fullgraph=True, dynamic=True)
    # A GPU's schedule goes by the mean length of a row, so these are all between 4 and 8.
    for step, (nodes, edges) in enumerate([(20, 90), (20, 110), (23, 121)]):
        pattern, compiles = jumbled(nodes, nodes, edges, device), weft.stats().compiles
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            assert_matches(partial(function, pattern), partial(reference, pattern), leaves([(nodes, 8)], device, F64))
        assert step == 0 or weft.stats().compiles == compiles


def test_matrices_of_pytorch_and_of_weft(device):
    matrix = torch.eye(3, device=device).to_sparse_csr().requires_grad_()
    sparse.matmul(*sparse.from_matrix(matrix), torch.arange(3.0, device=device)).sum().backward()
    assert matrix.grad.values().tolist() == [0, 1, 2]
    pattern, values = sparse.from_matrix(weft.sparse.csr([0, 3], [2, 0, 2], [1.0, 2, 3], (1, 3)), device)
    assert pattern.has_transposition and sparse.to_dense(pattern, values, "last").tolist() == [[2, 0, 3]]


def test_pytorchs_own_scans(device):
    def latest(p, q, r, s):
        return [torch.maximum(p, r), torch.where(r >= p, s, q)]

    def scan(combine, *xs):
        return torch.ops.higher_order.associative_scan(combine, list(xs), ())

    def ours(x):
        best = scan(latest, x.detach(), x.detach() * 2)[1]
        return scan(lambda p, r: [p + r + 1], x)[0] + best, x.cumsum(0) + x.cumprod(0) + x.logcumsumexp(0)

    def reference(x):
        sums = (x + 1).cumsum(0) - 1
        return sums + x.detach().cummax(0)[0] * 2, x.cumsum(0) + x.cumprod(0) + x.logcumsumexp(0)

    assert_matches(compiled(ours, fullgraph=True), reference, leaves([(6, 2)], device, torch.float32))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda p, v, x: sparse.matmul(p, v, x),
            r"matmul: x must have the shape \[6, ...\], not \[5, 6\] .*test_torch",
        ),
        (lambda p, v, x: sparse.matmul(p, v[1:], x.T), r"values must have the shape \[9, ...\], not \[8\]"),
        (lambda p, v, x: sparse.matmul(p, v.to("meta"), x.T), "on one device, not on cpu and meta"),
        (lambda p, v, x: sparse.matmul(x.to_sparse_csr(), v, x), "needs a pattern of torch tensors, not Tensor"),
        (lambda p, v, x: sparse.matmul(p, np.ones(9), x), "values must be a torch.Tensor, not ndarray"),
        (lambda p, v, x: sparse.gather(p, x.to_sparse_csr()), "dense cannot be a sparse tensor"),
        (lambda p, v, x: sparse.sampled_matmul(p, x, x), r"right must have the shape \[6, 6\], not \[5, 6\]"),
        (lambda p, v, x: sparse.row_softmax(p, v.int()), "values must be floats"),
        (lambda p, v, x: sparse.to_dense(p, v, "first"), "duplicates is add or last"),
        (lambda p, v, x: sparse.add(p, v, v), "needs a plan from add_prepare"),
        (lambda p, v, x: sparse.add(sparse.add_prepare(p, p), v, v[1:]), r"b must have the shape \[9\], not \[8\]"),
        (lambda p, v, x: sparse.sampled_sparse_prepare(p, p, p), r"\[5, 6\] times \[5, 6\] is not a matrix of"),
        (lambda p, v, x: sparse.pattern(p.offsets, p.columns + 6, p.shape), "a column is out of range.*test_torch"),
        (lambda p, v, x: linear_recurrence(v, x), r"cannot broadcast a of \[9\] with b of \[5, 6\]"),
        (lambda p, v, x: linear_recurrence(x, x, 2), "dim 2 is not one of 2 axes"),
        (lambda p, v, x: linear_recurrence(x, x, initial=x), r"initial of \[5, 6\] to a state of \[5\]"),
        (lambda p, v, x: torch.func.jvp(linear_recurrence, (v, v), (v, v)), "forward-mode differentiation is not"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(weft.Error, match=message):
        call(jumbled(5, 6, 9), torch.ones(9), torch.ones(5, 6))


def test_a_compiled_function_refuses_a_wrong_shape():
    with pytest.raises(RuntimeError, match=r"gather: dense must have the shape \[5, 6, ...\], not \[6, 5\]"):
        compiled(sparse.gather, fullgraph=True)(jumbled(5, 6, 9), torch.ones(6, 5))

import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from checks import BF16, REPEATS, assert_close, name, random

import weft
from weft import sparse

PUBLIC = sorted((Path(__file__).parents[3] / "shared" / "matrices").glob("*.mtx"))
# Rows, columns and entries. The entries repeat, are unsorted, and crowd into the first rows.
SHAPES = [(0, 5, 0), (4, 0, 0), (6, 7, 0), (1, 1, 3), (23, 31, 90), (300, 200, 2500)]


def jumbled(height, width, count, dtype=np.float64, indices=np.int32, seed=0):
    generator = np.random.default_rng(seed)
    rows = np.sort((generator.random(count) ** 4 * height).astype(int))
    columns = (generator.random(count) * width).astype(indices)
    offsets = np.searchsorted(rows, np.arange(height + 1)).astype(indices)
    return sparse.csr(offsets, columns, small(count, dtype, seed), (height, width))


def small(shape, dtype=np.float64, seed=0):
    """Whole numbers, so that every order of adding gives the same result."""
    values = random(shape, np.int32, seed) % 5 - 2
    return (values + 1j * values[::-1] if np.dtype(dtype).kind == "c" else values).astype(dtype)


def rows_of(a):
    return np.repeat(np.arange(a.shape[0]), np.diff(a.indptr))


def assert_same(actual, expected, scale=0.0):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-12 if scale else 0, atol=1e-12 * scale)


def assert_tidy(actual, expected, pattern, scale):
    """Sorted and distinct, with every entry of the structural result."""
    actual, pattern = actual.to_scipy(), scipy.sparse.csr_array(pattern).sorted_indices()
    assert_same(actual.indptr, pattern.indptr)
    assert_same(actual.indices, pattern.indices)
    assert_same(actual.toarray(), expected.toarray(), scale)


def structure(a):
    return scipy.sparse.csr_array((np.ones(len(a.indices)), a.indices.copy(), a.indptr.copy()), shape=a.shape)


def check_every_op(a, device, exact=True):
    def put(x):
        return weft.asarray(x, device=device)

    s, a = a.to_scipy(), a.to(device)
    (height, width), rows, dense = s.shape, rows_of(s), s.toarray()
    scale = 0 if exact else float(np.abs(np.nan_to_num(s.data, posinf=0, neginf=0)).max(initial=0))
    assert_same(a.rows, rows)
    assert_same(a.to_dense(), dense, scale)
    for shape in [(), (7,)]:
        x, y = small((width, *shape), s.dtype) + 3, small((height, *shape), s.dtype) + 3
        assert_same(a @ put(x), s @ x, scale)
        assert_same(sparse.matmul(a, put(y), transpose=True), s.T @ y, scale)

    turned, permutation = a.transpose_with_permutation()
    assert_same(permutation, np.argsort(s.indices, kind="stable"))
    assert_same(turned.to_scipy().toarray(), dense.T, scale)
    left, right = small((height, 5), s.dtype), small((5, width), s.dtype, 1)
    assert_same(sparse.sampled_matmul(a, put(left), put(right)).values, (left @ right)[rows, s.indices])
    assert_same(sparse.gather(a, put(left @ right)), (left @ right)[rows, s.indices])
    assert_same(sparse.scatter_add(a, put(left @ right)), left @ right + dense, scale)
    assert_same(sparse.from_dense(put(dense)).to_scipy().toarray(), dense)

    b = jumbled(height, width, min(s.nnz, 500), s.dtype, seed=1)
    b = tidied(b) if a.pattern.tidy else b
    t, b = b.to_scipy(), b.to(device)
    assert_tidy(sparse.add(a, b, 2, -3), 2 * s - 3 * t, structure(s) + structure(t), scale)
    # An infinite value makes each place's result depend on whether repeats are added before they are multiplied.
    if np.isfinite(s.data).all():
        assert_tidy(a @ b.T, s @ t.T, structure(s) @ structure(t).T, scale * 100)
        sampled = sparse.sampled_sparse_matmul(b, a @ b.T, b).values
        assert_same(sampled, (s @ t.T @ t).toarray()[rows_of(t), t.indices], scale * 10**4)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_random_matrices(device, shape):
    check_every_op(jumbled(*shape), device)


def tidied(a):
    s = a.to_scipy()
    s.sum_duplicates()
    return sparse.asmatrix(s)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_tidy_matrices(device, shape):
    check_every_op(tidied(jumbled(*shape)), device)


def test_tidy_patterns_are_found_and_add_without_a_sort():
    a = tidied(jumbled(23, 31, 90))
    assert [m.pattern.tidy for m in (a, a.T, a + a, a @ a.T, jumbled(23, 31, 90).T)] == [True] * 4 + [False]
    for columns, tidy in [([1, 2, 0], True), ([2, 1, 0], False), ([1, 1, 2], False)]:
        assert sparse.csr([0, 2, 2, 3], columns, [1, 1, 1], (3, 3)).pattern.tidy == tidy
    f = weft.jit(lambda a, b: a + b)
    assert "sort" not in f.mlir(a, a)
    assert "sort" in f.mlir(a, jumbled(23, 31, 90))


@pytest.mark.parametrize(("dtype", "indices"), [(np.complex128, np.int32), (np.int64, np.int64)], ids=name)
def test_other_dtypes(device, dtype, indices):
    check_every_op(jumbled(23, 31, 90, dtype, indices), device)


@pytest.mark.parametrize("path", PUBLIC, ids=lambda path: path.stem)
def test_public_files(device, path):
    # SciPy refuses a comment among the entries.
    banner, *lines = path.read_bytes().splitlines(keepends=True)
    plain = io.BytesIO(b"".join([banner, *(line for line in lines if not line.startswith(b"%"))]))
    a, expected = sparse.read_mtx(path), scipy.sparse.coo_array(scipy.io.mmread(plain, spmatrix=False))
    assert_same(a.to_scipy().toarray(), expected.toarray())
    assert a.nnz == expected.nnz
    if device == "cpu" or REPEATS > 3 or a.shape[0] < 100:
        check_every_op(a, device, exact=a.dtype == np.int64)
    else:
        x = small(a.shape[1])
        assert_same(a.to(device) @ weft.asarray(x, device=device), expected @ x, np.abs(expected.data).max())


@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=name)
def test_narrow_floats_add_up_in_f32(device, dtype):
    a = sparse.csr([0, 4096], np.zeros(4096, np.int64), np.ones(4096, dtype), (1, 1)).to(device)
    assert_close(a @ weft.asarray(np.ones(1, dtype), device=device), np.array([4096], dtype))


def test_duplicates(device):
    a = sparse.csr([0, 3], [2, 0, 2], [1.0, 2, 3], (1, 3)).to(device)
    row = weft.asarray([[1.0, 10, 100]], device=device)
    assert_same(a @ weft.reshape(row, 3), [402])
    assert_same(a.to_dense(), [[2, 0, 4]])
    assert_same(a.to_dense(duplicates="last"), [[2, 0, 3]])
    assert_same(sparse.to_dense_backward(a, row), [100, 1, 100])
    assert_same(sparse.to_dense_backward(a, row, "last"), [0, 1, 100])


def test_from_coo(device):
    parts = [weft.asarray(part, device=device) for part in ([2, 0, 2, 2], [1, 3, 0, 1], [1.0, 2, 3, 4])]
    summed, kept = sparse.from_coo(*parts, (4, 4)), sparse.from_coo(*parts, (4, 4), sum_duplicates=False)
    assert [np.asarray(p).tolist() for p in (summed.offsets, summed.columns, summed.values)] == [
        [0, 1, 1, 3, 3],
        [3, 0, 1],
        [2, 3, 5],
    ]
    assert [np.asarray(p).tolist() for p in (kept.offsets, kept.columns, kept.values)] == [
        [0, 1, 1, 4, 4],
        [3, 1, 0, 1],
        [2, 1, 3, 4],
    ]
    with pytest.raises(weft.Error, match="a row is out of range"):
        sparse.from_coo(*parts, (2, 4))


@pytest.mark.parametrize("form", [lambda a: a, tidied], ids=["jumbled", "tidy"])
def test_a_plan_serves_other_values(device, form):
    a, b = form(jumbled(23, 31, 90)).to(device), form(jumbled(23, 31, 50, seed=1)).to(device)
    plan = sparse.add_prepare(a, b)
    assert_same(np.asarray(plan.pattern.columns)[np.asarray(plan.left)], a.columns)
    assert_same(np.asarray(plan.pattern.rows)[np.asarray(plan.right)], b.rows)
    total = sparse.add(a * 2, -b, plan=plan)
    assert total.pattern is plan.pattern
    assert_same(total.to_dense(), 2 * a.to_scipy().toarray() - b.to_scipy().toarray())


@pytest.mark.parametrize("transposes", [(False, True), (True, False), (True, True)], ids=str)
def test_sampled_products_of_transposes(device, transposes):
    a, b, at = (jumbled(20, 20, 70, seed=seed) for seed in range(3))
    left, right = (
        m.to_scipy().toarray().T if turned else m.to_scipy().toarray()
        for m, turned in zip((a, b), transposes, strict=True)
    )
    found = sparse.sampled_sparse_matmul(
        *(m.to(device) for m in (at, a, b)), transpose_a=transposes[0], transpose_b=transposes[1]
    )
    assert_same(found.values, (left @ right)[at.rows, at.columns])


def test_heads_softmax_and_a_users_semiring(device):
    a = jumbled(40, 30, 600)
    q, k, v = random((40, 3, 8), np.float64), random((30, 3, 8), np.float64), random((30, 3, 5), np.float64)

    @weft.jit
    def f(a, q, k, v):
        attended = sparse.sampled_matmul(a, q, k.T).row_softmax() @ v
        return attended, a.map(lambda w: w + k[a.columns, 0, 0]).row_reduce(weft.minimum, np.inf)

    attended, nearest = f(a.to(device), *(weft.asarray(x, device=device) for x in (q, k, v)))
    for row in range(40):
        own = a.rows == row
        weights = np.exp(np.einsum("hd,ehd->eh", q[row], k[a.columns[own]]))
        assert_same(np.asarray(attended)[row], np.einsum("eh,ehd->hd", weights / weights.sum(0), v[a.columns[own]]), 1)
        assert np.asarray(nearest)[row] == (a.values[own] + k[a.columns[own], 0, 0]).min(initial=np.inf)


def test_new_patterns_are_used_in_the_same_program(device):
    a, x = jumbled(23, 23, 90), small(23)
    s = a.to_scipy()

    @weft.jit
    def f(a, x):
        both = a + a.T
        return both, sparse.matmul(both, a, limit=5000) @ x, x @ a

    both, product, turned = f(a.to(device), weft.asarray(x, device=device))
    assert_same(both.to_dense(), (s + s.T).toarray())
    assert_same(product, (s + s.T) @ s @ x)
    assert_same(turned, x @ s)


def test_a_pattern_keeps_its_transposition():
    a, x = jumbled(23, 31, 90), small(23)
    f = weft.jit(lambda a, x: a.T @ x)
    assert "sort" in f.mlir(a, x)
    doubled = weft.jit(lambda a: a * 2)(a)
    assert doubled.pattern is a.pattern
    assert a.T.pattern is doubled.T.pattern
    assert "sort" not in f.mlir(a, x)
    assert_same(weft.jit(lambda x: a.T @ x)(x), f(pickle.loads(pickle.dumps(a)), x))


def test_bits_repeat(device):
    a = jumbled(300, 200, 2500).with_values(random(2500)).to(device)
    x = weft.asarray(random((200, 4)), device=device)
    assert len({np.asarray(a @ x).tobytes() for _ in range(REPEATS)}) == 1


def test_scipy_and_pytorch():
    s = jumbled(23, 31, 90).to_scipy()
    assert sparse.asmatrix(s).values is s.data
    assert_same(sparse.asmatrix(s.tocoo()).to_dense(), s.toarray())
    torch = pytest.importorskip("torch")
    t = sparse.asmatrix(s).to_torch()
    assert_same(t.to_dense(), s.toarray())
    assert isinstance(sparse.asmatrix(t) @ torch.ones(31, dtype=torch.float64), torch.Tensor)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sparse.csr([0, 2, 1, 2], [0, 1], [1, 1], (3, 2)), "offsets must start at 0"),
        (lambda: sparse.csr([0, 1], [0, 1], [1, 1], (1, 2)), "offsets must start at 0"),
        (lambda: sparse.csr([0, 2], [0, 2], [1, 1], (1, 2)), "a column is out of range"),
        (lambda: sparse.csr([0, 2], [0, -1], [1, 1], (1, 2)), "a column is out of range"),
        (lambda: sparse.csr([0, 2], [0, 1], [1, 1], (2, 2)), "2 rows need 3 offsets, not 2"),
        (lambda: sparse.csr([0, 2], [0, 1], [1], (1, 2)), "a value for each of 2 entries"),
        (lambda: sparse.csr(np.array([0.0, 2]), [0, 1], [1, 1], (1, 2)), "are i32 or i64"),
        (lambda: jumbled(3, 4, 5) @ small(3), r"cannot multiply a matrix of \[3, 4\] by f64\[3\]"),
        (lambda: jumbled(3, 4, 5) + jumbled(3, 5, 5), "the numbers of columns differ: 4 and 5"),
        (lambda: weft.jit(lambda a: a @ a)(jumbled(3, 3, 5)), "needs limit="),
        (lambda: sparse.matmul(jumbled(3, 3, 9), jumbled(3, 3, 9), limit=2), "more than the limit"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(weft.Error, match=message):
        make()


@pytest.mark.parametrize(
    ("script", "wanted"), [("conjugate_gradients", "iterations"), ("graph_attention", "(40, 4, 16)")]
)
def test_examples(tmp_path, examples, script, wanted):
    path = tmp_path / "laplacian.mtx"
    scipy.io.mmwrite(path, scipy.sparse.diags_array([-1.0, 2.5, -1], offsets=[-1, 0, 1], shape=(40, 40)))
    assert wanted in subprocess.check_output([sys.executable, examples / f"{script}.py", path], text=True)

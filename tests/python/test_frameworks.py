import subprocess
import sys

import numpy as np
import pytest
from checks import assert_close, random

import weft


@weft.jit
def affine(x, y):
    return x * 2 + y.T, x > 0


@weft.jit
def accumulate(total, x):
    total += x


@pytest.fixture
def torch(device):
    module = pytest.importorskip("torch")
    if device == "cuda" and not module.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return module


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int16"])
def test_pytorch_in_and_out(torch, device, dtype):
    x = torch.arange(-6, 30, device=device).to(getattr(torch, dtype)).reshape(6, 6)
    y = x.flatten()[1:26].reshape(5, 5)
    total, positive = affine(x[1:, 1:], y)
    assert (type(total), total.device, total.dtype, positive.dtype) == (torch.Tensor, x.device, x.dtype, torch.bool)
    assert torch.equal(total, x[1:, 1:] * 2 + y.T)
    assert torch.equal(affine(y, y)[0], y * 2 + y.T)


def test_pytorchs_lazy_conjugation_and_negation(torch, device):
    z = torch.randn(9, dtype=torch.complex64, device=device)
    assert torch.equal(weft.negative(z.conj()), -z.conj())
    assert torch.equal(weft.negative(z.conj().imag), z.imag)
    with pytest.raises(weft.Error, match="read-only"):
        accumulate(z.conj(), z.clone())


def test_gradients_are_refused_not_dropped(torch, device):
    x = torch.nn.Parameter(torch.ones(3, device=device))
    with pytest.raises(weft.Error, match="requires a gradient"):
        weft.exp(x)
    saved = x * x
    with torch.no_grad():
        accumulate(x, torch.ones_like(x))
    assert x.tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        saved.sum().backward()


def test_tensors_without_plain_memory_are_refused(torch, device):
    for tensor in (torch.eye(3, device=device).to_sparse(), torch.ones(3, device="meta")):
        with pytest.raises(weft.Error):
            weft.exp(tensor)


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorchs_stream_and_graphs(torch, device):
    x, total = torch.zeros(1 << 20, device=device), torch.zeros(1 << 20, device=device)
    accumulate(total, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        accumulate(total, x)
        assert total.unique().tolist() == [3]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        accumulate(total, x)
        accumulate(total, x)
    graph.replay()
    graph.replay()
    assert total.unique().tolist() == [15]


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("order", [1, -1])
def test_frameworks_on_different_streams(torch, device, order):
    own, x = weft.asarray(np.ones(1 << 20, np.float32), device=device), torch.zeros(1 << 20, device=device)
    weft.add(*[own, x][::order])
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        assert torch.from_dlpack(weft.add(*[own, x][::order])).unique().tolist() == [4]


@pytest.mark.gpu
def test_an_op_names_the_argument_that_is_elsewhere():
    with pytest.raises(weft.Error, match="x is on cuda:0 but indices is on cpu"):
        weft.gather(weft.asarray([1.0], device="cuda"), np.int64([0]))


def test_dlpack_makes_the_copy_that_is_asked_for(device):
    array = weft.asarray([1, 2], device=device)
    np.from_dlpack(array, device="cpu", copy=True)[0] = 9
    assert np.asarray(array).tolist() == [1, 2]


def test_jax(device):
    jax = pytest.importorskip("jax")
    try:
        place = jax.devices("gpu" if device == "cuda" else "cpu")[0]
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    x = jax.device_put(random((5, 5)), place)
    total, _ = affine(x, x + 1)
    assert isinstance(total, jax.Array)
    assert total.devices() == {place}
    assert_close(total, x * 2 + (x + 1).T)
    with pytest.raises(weft.Error, match="read-only"):
        accumulate(x, x + 1)


@pytest.mark.gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.asarray(random((5, 5)))
        total, _ = affine(x[::-1], x)
        accumulate(total, x)
        assert isinstance(total, cupy.ndarray)
        assert_close(total.get(), (x[::-1] * 2 + x.T + x).get())


@pytest.mark.gpu
def test_cupy_matrices():
    cupy, matrices = pytest.importorskip("cupy"), pytest.importorskip("cupyx.scipy.sparse")
    dense = np.triu(random((6, 6), np.int32)).astype(np.float32)
    a = weft.sparse.asmatrix(matrices.csr_matrix(cupy.asarray(dense)))
    assert_close((a @ cupy.ones(6, np.float32)).get(), dense.sum(1))
    assert_close((a @ a + a.T).to_cupy().toarray().get(), dense @ dense + dense.T)


def test_weft_arrays_export_through_dlpack():
    array = weft.asarray([[1, 2], [3, 4]], dtype="int16")
    assert (array.shape, array.dtype, array.device) == ((2, 2), weft.int16, "cpu")
    assert np.from_dlpack(weft.negative(array)).tolist() == [[-1, -2], [-3, -4]]


BESIDE_TRITON = """
import torch
import triton.language as tl

@triton.jit
def add(x, amount: tl.constexpr):
    tl.store(x + tl.arange(0, 4), tl.load(x + tl.arange(0, 4)) + amount)

x = torch.ones(4, device="cuda")
for amount in (1, 2):
    add[(1,)](x, amount)
    x = weft.cumsum(x) if amount == 1 else weft.square(x)
print(x.tolist())
"""


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("order", ["weft, triton", "triton, weft"])
def test_beside_triton_and_its_llvm(torch, order, tmp_path, monkeypatch):
    pytest.importorskip("triton")
    for cache in ("WEFT_CACHE_DIR", "TRITON_CACHE_DIR"):
        monkeypatch.setenv(cache, str(tmp_path / cache))
    (tmp_path / "both.py").write_text(f"import {order}\n{BESIDE_TRITON}")
    done = subprocess.run([sys.executable, tmp_path / "both.py"], capture_output=True, text=True, check=False)
    assert done.stdout.strip() == "[16.0, 36.0, 64.0, 100.0]", done.stderr

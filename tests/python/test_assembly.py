"""The main tensor-core kernels at full size, as NVIDIA's assembler sees them."""

import math
import shutil
import subprocess

import numpy as np
import pytest
from checks import BF16

import weft

pytestmark = pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")


def capped(q, k, v):
    i, j = weft.arange(q.shape[2])[:, None], weft.arange(k.shape[2])
    return weft.softmax(weft.where(j > i, -math.inf, 30 * weft.tanh(q @ k.mT / 300))) @ v


LONG, SHORT = [(4, 16, 4096, 128)] * 3, [(4, 16, 2048, 64)] * 3
KERNELS = {
    "square": (lambda a, b: a @ b, BF16, [(4096, 4096)] * 2),
    "odd": (lambda a, b: a @ b, BF16, [(4095, 4095)] * 2),
    "f32": (lambda a, b: a @ b, np.float32, [(4096, 4096)] * 2),
    "swiglu": (lambda x, g, u: weft.silu(x @ g.T) * (x @ u.T), BF16, [(4096, 4096), *[(14336, 4096)] * 2]),
    "nearest": (lambda x, c: ((c * c).sum(1) - 2 * (x @ c.T)).argmin(1), BF16, [(262144, 128), (4096, 128)]),
    "full": (lambda q, k, v: weft.attention(q, k, v), BF16, LONG),
    "causal": (lambda q, k, v: weft.attention(q, k, v, causal=True), BF16, LONG),
    "capped": (capped, BF16, LONG),
    "bias": (lambda q, k, v, b: weft.attention(q, k, v, bias=b), BF16, [*SHORT, (16, 2048, 2048)]),
    "decode": (lambda q, k, v: weft.attention(q, k, v), BF16, [(8, 32, 1, 128), *[(8, 8, 16384, 128)] * 2]),
    "f32 attention": (lambda q, k, v: weft.attention(q, k, v), np.float32, SHORT),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_no_spills_and_no_serialised_products(kernel, tmp_path):
    function, dtype, shapes = KERNELS[kernel]
    ptx = weft.jit(function).dump(*(np.empty(shape, dtype) for shape in shapes), stage="ptx", target="sm_90")
    assert "wgmma.mma_async" in ptx
    (tmp_path / "kernel.ptx").write_text(ptx)
    command = ["ptxas", "-arch=sm_90a", "--warn-on-spills", "kernel.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_a_kernel_that_calls_the_math_library_beside_its_products_assembles():
    @weft.jit
    def rotated(q, k, angles):
        return weft.attention(
            (q * weft.cos(angles) + q[..., ::-1] * weft.sin(angles)).astype(q.dtype), k, k, causal=True
        )

    args = *[np.empty((16, 128, 128), BF16)] * 2, np.empty((128, 128), np.float32)
    assert "call" in rotated.dump(*args, stage="ptx", target="sm_90")
    assert all(kernel.registers for kernel in rotated.explain(*args, target="sm_90").kernels)

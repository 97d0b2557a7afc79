"""The manual's examples, read from its pages and run."""

import math
import os
import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from checks import count_kernels, random
from conftest import BUILD, ROOT
from numpy.testing import assert_allclose

import weft


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def defined(page, name, **names):
    """Runs the block that defines a function."""
    (block,) = (block for block in blocks(page, "python") if f"def {name}(" in block)
    names |= {"weft": weft, "math": math}
    exec(block.replace('device="cuda"', 'device="cpu"'), names)
    return names[name]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    for name in ("graph", "matrix"):
        scipy.io.mmwrite(f"{name}.mtx", scipy.sparse.eye(4, k=1))


def test_the_readme(capsys):
    smooth = defined("README.md", "smooth")
    shown = re.search(r"# \[(.*)\]", blocks("README.md", "python")[0])[1]
    assert_allclose(smooth(np.linspace(0, 1, 5, dtype=np.float32), 0.25), np.float32(shown.split()), 1e-6)
    runpy.run_path("examples/blur.py", run_name="__main__")
    assert "kernel" in capsys.readouterr().out


def test_scans_selections_and_writes():
    x = np.float32([1, -2, 3, 4])
    assert defined("docs/python.md", "recurrence")(x * 0, x).tolist() == [1, -1.5, 2.25, 5.125]
    groups, totals = defined("docs/python.md", "running_totals")(np.int32([7, 8, 7, 9]), x)
    assert (groups.tolist(), totals.tolist()) == ([7, 9], [4, 8])
    cache = np.ones((3, 4), np.float32)
    defined("docs/python.md", "step")(x, x * 0 + 1, cache, 1, 2.0)
    assert cache.tolist() == [[1, 1, 1, 1], [3, 0, 5, 6], [0, 0, 0, 1]]


def test_products():
    x, gate, up = (random((40, 32), seed=seed) for seed in range(3))
    swiglu = defined("docs/products.md", "swiglu")
    assert_allclose(swiglu(x, gate, up), x @ gate.T * scipy.special.expit(x @ gate.T) * (x @ up.T), 1e-4, 1e-3)
    assert count_kernels(swiglu, x, gate, up) == 1
    q = x[None, None]
    mean = defined("docs/products.md", "alibi")(q * 0, q, q, np.float32([0]))
    assert_allclose(mean[0, 0], x.cumsum(0) / np.arange(1, 41)[:, None], 1e-4, 1e-5)


def test_a_sparse_layer():
    layer, x = defined("docs/sparse.md", "layer"), random((4, 3))
    result = layer(weft.sparse.read_mtx("graph.mtx", weft.float32), x, np.float32([0, 1, 2]))
    assert_allclose(np.asarray(result), np.maximum(np.eye(4, k=1) @ x + [0, 1, 2], 0), 1e-6)


def test_pytorchs_functions():
    torch = pytest.importorskip("torch")
    x, adjacency = torch.randn(4, 4), torch.eye(4).to_sparse_csr()
    attend = defined("docs/torch.md", "attend", gate=x, x=x, h0=x[0], adjacency=adjacency)
    assert_allclose(attend(attend.__globals__["graph"], x, x, x), x, 1e-6)


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("architecture", "debugging", "linalg", "sparse"))]
)
def test_commands(page):
    defined("docs/debugging.md", "waves")
    commands = re.findall(r"^(?:build/bin/)?(weft .*)", "".join(blocks(page, "sh")), re.MULTILINE)
    assert commands
    for command in commands:
        environment = os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command], env=environment, capture_output=True, text=True, check=False
        )
        # The debugging guide provokes a mismatch.
        assert done.returncode == ("--rtol 0" in command), done.stdout + done.stderr

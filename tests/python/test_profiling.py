"""What profilers are told: kernels' names, ranges and line tables."""

import inspect
import re
import shutil

import pytest
from checks import BF16, assert_close, random, run
from conftest import BUILD

import weft


def test_kernels_are_named_for_the_users_ops():
    @weft.jit
    def layer(x, w):
        return weft.gelu(x @ w), weft.layer_norm(x)

    names = [kernel.name for kernel in layer.explain(random((256, 256), BF16), random((256, 256), BF16)).kernels]
    assert sorted(re.sub(r"_\d", "", name) for name in names) == ["weft_layer_layer_norm", "weft_layer_matmul_gelu"]


def test_each_call_is_a_range(cli, examples):
    recorder = BUILD / "lib/libweft-nvtx-recorder.so"
    if not recorder.exists():
        pytest.skip("built without NVTX")
    output = cli("run", examples / "softmax.mlir", "--device", "cpu", env={"NVTX_INJECTION64_PATH": str(recorder)})
    assert re.findall("^(?:push .*|pop)$", output, re.MULTILINE) == ["push softmax", "pop"]


def traced(x):
    y = weft.sqrt(x * x + 1)
    z = weft.exp2(y)
    return weft.cumsum(z, axis=1)


def test_line_tables_name_each_ops_line(monkeypatch):
    def ptx():
        return weft.jit(traced).dump(random((9, 999)), stage="ptx", target="sm_90")

    assert ".loc" not in ptx().replace(".local", "")
    monkeypatch.setenv("WEFT_LINE_TABLES", "1")
    text, first = ptx(), inspect.getsourcelines(traced)[1]
    assert re.search(r'\.file\s+\d+ ".*test_profiling.py"', text)
    for instruction, line in [("sqrt.rn", 1), ("ex2.approx", 2), ("shfl.sync", 3)]:
        assert int(re.findall(r"\.loc\s+\d+ (\d+)", text[: text.index(instruction)])[-1]) == first + line


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
@pytest.mark.parametrize("name", ["attention", "graph_attention", "linalg_mlp"])
def test_line_tables_assemble(cli, examples, name):
    assert "registers" in cli("explain", examples / f"{name}.mlir", "--target", "sm_90", env={"WEFT_LINE_TABLES": "1"})


@pytest.mark.gpu
def test_line_tables_change_no_result(monkeypatch):
    plain = run("cuda", traced, random((9, 999)))[0]
    monkeypatch.setenv("WEFT_LINE_TABLES", "1")
    assert_close(run("cuda", traced, random((9, 999)))[0], plain)

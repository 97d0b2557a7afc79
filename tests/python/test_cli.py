import json
import shutil
import subprocess

import numpy as np
import pytest
from checks import BF16, assert_close, random
from conftest import BUILD, ROOT

EXAMPLES = sorted((ROOT / "examples").glob("*.mlir"))
NO_DRIVER = {"WEFT_CUDA_DRIVER": "no-such-driver.so"}
SCALE = """
weft.program @scale(%x: f32[n, m], %y: f32[m], %alpha: f32 = 2.0) {
  %rows = view %y : f32[m] -> [n, m] (i, j) -> (j)
  %sum = map [n, m] (%a = %x : f32, %b = %rows : f32) -> f32 {
    %scaled = multiply %a, %alpha : f32
    %r = add %scaled, %b : f32
    yield %r : f32
  }
  return %sum : f32[n, m]
}
"""


@pytest.fixture
def scale(tmp_path):
    (tmp_path / "scale.mlir").write_text(SCALE)
    np.save(tmp_path / "x.npy", random((3, 5)))
    np.save(tmp_path / "y.npy", random(5))
    return "scale.mlir"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples_match_the_interpreter(cli, device, example):
    report = json.loads(cli("run", example, "--device", device, "--check", "--json"))
    assert report["ok"]
    assert report["checks"]


def test_files_in_and_out(cli, device, scale, tmp_path):
    cli(
        "run",
        scale,
        "--device",
        device,
        "--input",
        "y=y.npy",
        "--input",
        "x.npy",
        "--scalar",
        "alpha=0.5",
        "--output",
        "sum=out.npy",
    )
    assert_close(np.load(tmp_path / "out.npy"), random((3, 5)) / 2 + random(5))
    inputs = ["--input", "x.npy", "--input", "y.npy", "--expect", "out.npy"]
    assert "matches" in cli("run", scale, *inputs, "--scalar", "alpha=0.5")
    assert "15 of 15 elements differ; at [0, 0]" in cli("run", scale, *inputs, status=1)
    cli("run", scale, *inputs, "--atol", "100")


def test_random_inputs_follow_the_seed(cli, scale):
    assert cli("run", scale, "--seed", 1) == cli("run", scale, "--seed", 1) != cli("run", scale, "--seed", 2)
    assert "f32[2, 0]" in cli("run", scale, "--size", "n=2", "--size", "m=0")


@pytest.mark.parametrize("form", ["fortran", "big-endian", "version 2", "version 3"])
def test_npy_as_numpy_writes_it(cli, scale, tmp_path, form):
    x = {"fortran": np.asfortranarray(random((3, 5))), "big-endian": random((3, 5)).astype(">f4")}.get(
        form, random((3, 5))
    )
    with (tmp_path / "x.npy").open("wb") as file:
        np.lib.format.write_array(file, x, version=(int(form[-1]), 0) if form.startswith("version") else None)
    cli("run", scale, "--input", "x.npy", "--input", "y.npy", "--output", "out.npy")
    assert_close(np.load(tmp_path / "out.npy"), random((3, 5)) * 2 + random(5))


@pytest.mark.parametrize("stored", [BF16, np.float32])
@pytest.mark.parametrize("shape", [(), (0,), (7,)], ids=str)
def test_bf16_files(cli, tmp_path, stored, shape):
    kind = f"bf16[{', '.join(map(str, shape))}]"
    (tmp_path / "same.mlir").write_text(f"weft.program @same(%x: {kind}) {{ return %x : {kind} as y }}")
    np.save(tmp_path / "x.npy", random(shape).astype(stored))
    cli("run", "same.mlir", "--input", "x.npy", "--output", "y=y.npy")
    assert_close(np.load(tmp_path / "y.npy"), random(shape).astype(BF16).astype(np.float32))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "missing.mlir"], "cannot read missing.mlir: No such file"),
        (["run", "."], "Is a directory"),
        (["run", "x.npy"], "a program is UTF-8 text"),
        (["run", "scale.mlir", "--input", "scale.mlir"], "is not a .npy file"),
        (["run", "scale.mlir", "--input", "cut.npy"], "promises 60 bytes of data but it holds 50"),
        (["run", "scale.mlir", "--input", "doubles.npy"], "holds f64[3, 5] but argument x is f32[n, m]"),
        (["run", "scale.mlir", "--input", "x.npy", "--input", "short.npy"], "argument y is f32[m] with m = 5"),
        (["run", "scale.mlir", "--input", "z=x.npy"], "no tensor named z"),
        (["run", "scale.mlir", "--scalar", "alpha=big"], "'big' is not a number"),
        (["run", "scale.mlir", "--size", "k=3"], "names are: m, n"),
        (["run", "scale.mlir", "--size", "n=-3"], "negative size"),
        (["run", "scale.mlir", "--size", f"n={2**62}"], "too large"),
        (["run", "scale.mlir", "--output", "no/such/folder.npy"], "cannot write no/such/folder.npy"),
        (["run", "scale.mlir", "--layout", "x=1"], "has 1 stride(s), but the tensor is f32[n, m]"),
        (["run", "scale.mlir", "--layout", "x=1,a"], "expected strides"),
        (["run", "scale.mlir", "--layout", f"x=1,{2**62}"], "too far to address"),
        (["run", "scale.mlir", "--layout", "sum=0,1"], "whose elements overlap"),
        (["run", "scale.mlir", "--device", "tpu"], "unknown device 'tpu'"),
        (["dump", "scale.mlir", "--target", "sm_1"], "unknown target"),
        (["dump", "scale.mlir", "--target", "cpu", "--stage", "ptx"], "no ptx stage"),
        (["dump", "scale.mlir", "--stage", "none"], "--stage"),
        ([], "subcommand"),
    ],
)
def test_bad_input_is_named(cli, scale, tmp_path, words, message):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-10])
    np.save(tmp_path / "doubles.npy", np.zeros((3, 5)))
    np.save(tmp_path / "short.npy", random(4))
    assert message in cli(*words, status=2)
    report = json.loads(cli(*words, "--json", status=2))
    assert (report["ok"], report["status"]) == (False, 2)


def test_a_bad_program_gives_its_line(cli, tmp_path):
    (tmp_path / "bad.mlir").write_text(SCALE.replace("add %scaled", "bitwise_or %scaled"))
    assert "bad.mlir:6:10: bitwise_or is not defined on f32" in cli("run", "bad.mlir", status=2)


def test_a_program_as_windows_saves_it(cli, scale, tmp_path):
    (tmp_path / "windows.mlir").write_bytes(b"\xef\xbb\xbf" + SCALE.replace("\n", "\r\n").encode())
    assert cli("run", "windows.mlir") == cli("run", scale)


def test_a_missing_gpu(cli, scale):
    assert "no NVIDIA driver was found" in cli("run", scale, "--device", "cuda", status=3, env=NO_DRIVER)
    assert "on cpu" in cli("run", scale, env=NO_DRIVER)
    assert json.loads(cli("info", "--json", env=NO_DRIVER))["gpus"] == []
    assert "cuda:99 is not available" in cli("run", scale, "--device", "cuda:99", status=3)


@pytest.mark.parametrize("target", ["cpu", "sm_80", "sm_90"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_stage_dumps_without_a_gpu(cli, tmp_path, example, target):
    stages = json.loads(cli("dump", example, "--stage", "all", "--target", target, "--json", env=NO_DRIVER))
    assert "define" in stages["llvm"]
    assert "weft_" in stages["asm" if target == "cpu" else "ptx"]
    for stage in ("input", "simplified", "fused"):
        (tmp_path / "again.mlir").write_text(stages[stage])
        assert cli("dump", "again.mlir", "--stage", "input") == stages[stage]
        cli("run", "again.mlir", "--device", "cpu")


@pytest.mark.skipif(not (BUILD / "bin" / "weft-opt").exists(), reason="weft-opt is not packed")
@pytest.mark.parametrize("target", ["cpu", "sm_90"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_kernels_parse_back(cli, example, target):
    text = cli("dump", example, "--stage", "kernel", "--target", target)
    parsed = subprocess.run([BUILD / "bin" / "weft-opt"], input=text, capture_output=True, text=True, check=True)
    assert "llvm.func @weft_" in parsed.stdout


@pytest.mark.skipif(not shutil.which("ptxas"), reason="no ptxas")
@pytest.mark.parametrize("target", ["sm_80", "sm_90"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_ptx_assembles_without_spills(cli, example, target):
    assert f".target {target}" in cli("dump", example, "--stage", "ptx", "--target", target)
    for kernel in json.loads(cli("explain", example, "--target", target, "--json"))["kernels"]:
        assert kernel["registers"] > 0
        assert kernel["spilled_bytes"] == 0

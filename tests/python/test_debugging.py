"""The tools that lead from a wrong or slow result to its kernel."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checks import BF16, assert_close, random
from conftest import BUILD

import weft

EXACT = ("--rtol", 0, "--atol", 0)
ON_THE_EMULATOR = {"WEFT_CUDA_DRIVER": str(BUILD / "lib" / "libweft-emulator.so")}


@weft.jit
def three_steps(x):
    ranked = weft.sort(x, axis=1)
    waves = weft.sort(weft.tanh(ranked.T), axis=1)
    return weft.sort(waves.T, axis=1)


def test_check_names_the_first_kernel_that_differs(cli, device, tmp_path):
    program = three_steps.save_call(tmp_path, random((9, 7)))
    kernels = json.loads(cli("explain", program, "--json"))["kernels"]
    assert ["tanh" in kernel["ops"] for kernel in kernels] == [False, True, False]
    cli("run", program, "--device", device, "--check")

    cause = json.loads(cli("run", program, "--device", device, "--check", *EXACT, "--json", status=1))["cause"]
    assert cause["kernel"] == kernels[1]["name"]
    assert re.search(r"f32\[7, 9\], \d+ of 63 elements differ; at \[\d, \d\] the value is", cause["message"])
    assert any("test_debugging.py" in location for location in cause["locations"])


def test_check_blames_no_kernel_for_an_earlier_rounding(cli, device, tmp_path):
    @weft.jit
    def magnified(x):
        return weft.sin(weft.sort(weft.tanh(x), axis=0).T[::-1] * 65536)

    program = magnified.save_call(tmp_path, random((9, 7)))
    assert "roundings that are each within the tolerance" in cli(
        "run", program, "--device", device, "--check", status=1
    )


def test_check_follows_counts_and_writes_in_place(cli, device, tmp_path):
    @weft.jit
    def filtered(x, y):
        y[1:] = y[:-1] + 1
        return weft.tanh(weft.sort(x[x > y.min()]))

    program = filtered.save_call(tmp_path, random(300).astype(BF16).astype(np.float32), random(8)[::-1])
    cause = json.loads(cli("run", program, "--device", device, "--check", *EXACT, "--json", status=1))["cause"]
    assert "tanh" in cause["kernel"]


def test_a_saved_call_is_repeated_as_it_was(cli, device, tmp_path):
    @weft.jit
    def blend(x, y, z, weight, shift, turn):
        return weft.roll(x, shift, 0) * weight + y + (z * turn).real

    x, y, z = random((12, 8))[::-2, 1:], np.broadcast_to(random(7), (6, 7)), random((7, 6), np.complex64).T
    arguments = (*(weft.asarray(array, device=device) for array in (x, y, z)), 0.1, -2, 1 - 2j)
    program = blend.save_call(tmp_path / "a=b c", *arguments)
    assert f"on {device}" in cli("run", program, "--check", "--output", "out.npy")
    assert_close(np.load(tmp_path / "out.npy"), blend(*arguments))
    assert cli("dump", program, "--stage", "llvm") == blend.dump(*arguments, stage="llvm")


def test_the_command_line_overrides_the_first_line(cli, tmp_path):
    text = "weft.program @same(%x: i8[n, m]) { return %x : i8[n, m] as y }"
    (tmp_path / "same.mlir").write_text("// weft: --size n=2 --size m=3 --device cuda:99\r\n" + text, "utf-8-sig")
    assert "cuda:99" in cli("run", "same.mlir", status=3)
    assert "i8[2, 5]" in cli("run", "same.mlir", "--device", "cpu", "--size", "m=5")
    (tmp_path / "same.mlir").write_text("// weft: --output y.npy\n" + text)
    assert "same.mlir:1:" in cli("run", "same.mlir", status=2)
    assert not (tmp_path / "y.npy").exists()


def test_a_file_on_the_command_line_replaces_only_its_own_tensor(cli, tmp_path):
    program = weft.jit(lambda x, y: x + y).save_call(tmp_path / "case", np.int32([1, 2]), np.int32([10, 20]))
    np.save(tmp_path / "other.npy", np.int32([3, 4]))
    assert "= 13, 24" in cli("run", program, "--input", "x=other.npy")
    assert "= 4, 6" in cli("run", program, "--input", "y=other.npy")
    assert "= 6, 8" in cli("run", program, "--input", "other.npy", "--input", "other.npy")


@pytest.mark.parametrize("layout", ["x=1,4+1", "x=-5,-1", "x=0,2+3", "y=1,3+1", "0=-7,1"])
def test_layouts(cli, device, tmp_path, layout):
    (tmp_path / "same.mlir").write_text("weft.program @same(%x: i16[3, 5]) { return %x : i16[3, 5] as y }")
    x = np.broadcast_to(random(5, np.int16), (3, 5)) if "=0" in layout else random((3, 5), np.int16)
    np.save(tmp_path / "x.npy", x)
    cli("run", "same.mlir", "--device", device, "--input", "x.npy", "--layout", layout, "--output", "y.npy", "--check")
    assert_close(np.load(tmp_path / "y.npy"), x)


def test_a_failure_leaves_a_reproducer(cli, tmp_path):
    # Without its LLVM module, the emulator refuses a kernel as a driver would one that we had got wrong.
    broken = ON_THE_EMULATOR | {"WEFT_EMBED_LLVM": "0", "TMPDIR": str(tmp_path)}
    program = three_steps.save_call(tmp_path, random((9, 14))[:, ::2])
    first = cli("run", program, "--device", "cuda", "--layout", "x=14,2+1", status=3, env=broken)
    reproducer = Path(re.search(r"To repeat it: weft run (.+)", first)[1])
    assert reproducer.stat().st_mode & 0o777 == 0o600
    line = reproducer.read_text().splitlines()[0]
    assert line == "// weft: --device cuda --target sm_90 --size n0=9 --size n1=7 --layout x=14,2+1"
    assert cli("run", reproducer, status=3, env=broken).splitlines()[0] == first.splitlines()[0]
    cli("run", reproducer, "--check", env=ON_THE_EMULATOR | {"WEFT_EMBED_LLVM": "1"})


def test_a_dumped_stage_runs_with_the_sizes_of_its_call(cli, examples, tmp_path):
    cli("run", examples / "softmax.mlir", "--device", "cpu", "--size", "n=3", env={"WEFT_DUMP_DIR": "dumps"})
    (dumped,) = (tmp_path / "dumps").glob("*-input.mlir")
    assert "[3, " in cli("run", dumped, "--check")


def test_explain_gives_the_tensors_between_kernels(cli, tmp_path):
    program = three_steps.save_call(tmp_path, random((9, 7)))
    report = json.loads(cli("explain", program, "--json"))
    flow = [(t["name"], t["type"], t["writer"], t["readers"]) for t in report["tensors"]]
    assert flow == [
        ("x", "f32[9, 7]", None, [0]),
        ("", "f32[9, 7]", 0, [1]),
        ("", "f32[7, 9]", 1, [2]),
        ("out0", "f32[9, 7]", 2, []),
    ]
    assert [t["reason"] for t in report["tensors"][1:3]] == [refusal["reason"] for refusal in report["refusals"]]
    graph = cli("explain", program, "--dot")
    assert re.findall(r"\w+ -> \w+", graph) == ["t0 -> k0", "k0 -> t1", "t1 -> k1", "k1 -> t2", "t2 -> k2", "k2 -> t3"]
    assert graph == three_steps.explain(random((9, 7))).to_dot()


def test_bench_gives_each_kernel_and_its_share_of_the_limit(cli, examples, device):
    def bench(example, *sizes):
        words = [word for size in sizes for word in ("--size", size)]
        output = cli("bench", examples / example, "--device", device, *words, "--seconds", 0, "--json")
        return json.JSONDecoder().raw_decode(output)[0]

    timing = bench("gelu.mlir", "n=4")
    (kernel,) = timing["kernels"]
    assert timing["bytes"] == kernel["bytes"] == (3 * 4 + 1) * 1024 * 2
    assert "tanh" in kernel["name"]
    assert (kernel["limit"], kernel["operations"]) == ("memory", 0)
    assert min(timing["median_us"], kernel["us"], kernel["share_of_limit"]) > 0
    assert [kernel["operations"] for kernel in bench("matmul.mlir", "m=64", "k=32", "n=48")["kernels"]] == [
        2 * 64 * 32 * 48
    ]


def test_a_long_bench_shows_progress_apart_from_its_json(examples):
    command = [BUILD / "bin" / "weft", "bench", examples / "gelu.mlir", "--device", "cpu", "--seconds", "7", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["ok"]
    assert re.match(r"weft: timing gelu, round \d of 9", done.stderr)


NAME = '../a "b" \\N &amp; {0} %s <c>\n*/ \u00e9'
QUOTED = "".join(f"\\{byte:02X}" for byte in NAME.encode())
NAMED = f"""
weft.program @"{QUOTED}"(%x: f32[n]) {{
  %y = sort [n] (%x : f32) over (0) loc("{QUOTED}"("{QUOTED}":1:1))
  return %y : f32[n] as "{QUOTED}"
}}
"""


def test_names_stay_text(cli, device, tmp_path):
    (tmp_path / "named.mlir").write_text(NAMED)
    settings = {"WEFT_DUMP_DIR": "dumps/inner", "WEFT_LINE_TABLES": "1"}
    ran = json.loads(cli("run", "named.mlir", "--device", device, "--check", "--json", env=settings))
    assert ran["program"] == ran["outputs"][0]["name"] == NAME
    assert os.listdir(tmp_path / "dumps") == ["inner"]
    assert all(re.fullmatch(r"[\w.-]+", name, re.ASCII) for name in os.listdir(tmp_path / "dumps" / "inner"))
    (kernel,) = json.loads(cli("explain", "named.mlir", "--target", "sm_90", "--json", env=settings))["kernels"]
    assert re.fullmatch(r"\w+", kernel["name"], re.ASCII)
    assert kernel["locations"] == [NAME + ":1"]


@pytest.mark.skipif(not shutil.which("dot"), reason="no Graphviz")
def test_names_stay_text_in_a_graph(cli, tmp_path):
    (tmp_path / "named.mlir").write_text(NAMED)
    graph = cli("explain", "named.mlir", "--dot")
    drawn = json.loads(
        subprocess.run(["dot", "-Tjson"], input=graph, capture_output=True, text=True, check=True).stdout
    )
    texts = [step["text"] for node in drawn["objects"] for step in node["_ldraw_"] if step["op"] == "T"]
    assert NAME.replace("\n", " ") in texts

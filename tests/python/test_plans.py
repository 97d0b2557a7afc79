"""Plans: everything for a range of sizes, compiled ahead of need."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from checks import BF16, assert_close, random

import weft

SAMPLES = Path(__file__).parents[1] / "plans"


def on(device, array):
    return weft.asarray(array, device=device) if isinstance(array, np.ndarray) else array


def prepared(device, function, *examples, **sizes):
    program = weft.parse(weft.jit(function).mlir(*examples))
    return program, program.prepare(sizes, "cpu" if device == "cpu" else "")


def odd_copies(x):
    """The same values reversed in memory, spread out, and in Fortran order."""
    return x[::-1].copy()[::-1], np.repeat(x, 3, -1)[..., ::3], x.T.copy().T


def test_every_size_in_range_runs_without_compiling(device):
    def f(x):
        return weft.cumsum(x), x.sum()

    _, plan = prepared(device, f, random(5, np.int32), n0=(0, 70_000))
    compiles = weft.stats().compiles
    for n in sorted({*range(35), 70_000, *(2**k + d for k in range(5, 17) for d in (-4, -1, 0, 1, 4))}):
        x = random(n, np.int32)
        sums, total = plan(on(device, x))
        assert_close(sums, x.cumsum())
        assert_close(total, x.sum())
    assert weft.stats().compiles == compiles
    with pytest.raises(weft.Error, match=r"requires .*70000.*n0 = 70001"):
        plan(on(device, random(70_001, np.int32)))


def test_two_ranges_give_the_bits_that_compiling_on_demand_does(device):
    program, plan = prepared(device, weft.softmax, random((3, 5)), n0=(1, 40), n1=(1, 300))
    for shape in np.random.default_rng(0).integers(1, (41, 301), (12, 2)):
        x = on(device, random(tuple(shape)))
        assert_close(plan(x), program(x))


CASES = {
    "map": (lambda x, y: weft.tanh(x) * y[:1], np.float32),
    "window": (lambda x, y: weft.window(x, (-1, 1), x.shape, boundary="mirror") + y, np.float32),
    "reduce": (lambda x, y: (x * y).sum(axis=0), np.int32),
    "scan": (lambda x, y: weft.cumsum(x + y, axis=1), np.int32),
    "sort": (lambda x, y: weft.sort(x - y), np.float32),
    "select": (lambda x, y: x[y > 50], np.int32),
    "scatter": (lambda x, y: weft.scatter(x, y[:, 0] % x.shape[0], y, weft.add), np.int32),
    "matmul": (lambda x, y: x @ y.T, BF16),
    "attention": (lambda x, y: weft.attention(x[None], y[None], y[None], causal=True), BF16),
}


@pytest.mark.parametrize("case", CASES)
def test_odd_strides(device, case):
    function, dtype = CASES[case]
    x, y = random((70, 64), dtype), random((70, 64), dtype, seed=1)
    text = weft.jit(function).mlir(x, y)
    sizes = {name: size for name, size in {"n0": 70, "n1": 64, "n2": 70, "n3": 64}.items() if name in text}
    program, plan = prepared(device, function, x, y, **sizes)
    expected = program.interpret(x, y)
    for odd in odd_copies(x):
        results = plan(on(device, odd), on(device, y))
        pair = (results[0], expected[0]) if isinstance(results, tuple) else (results, expected)
        assert_close(*pair, ulps=4, floor=1.0)


def test_scalars_may_be_anything_and_refusals_are_kept(device):
    text = "weft.program @pick(%x: i32[n], %k: i64) { %y = view %x : i32[n] -> [] () -> (k)  return %y : i32[] }"
    plan = weft.parse(text).prepare({"n": (1, 100)}, "cpu" if device == "cpu" else "")
    x = random(9, np.int32)
    assert plan.sizes == {"n": (1, 100)} and np.asarray(plan(on(device, x), 8)) == x[8]
    for bad in (9, -1, 2**62):
        with pytest.raises(weft.Error, match=r"no code for these sizes.*out of range"):
            plan(on(device, x), bad)


def test_the_largest_workspace_is_that_of_the_largest_call(cli, tmp_path):
    (tmp_path / "f.mlir").write_text(weft.jit(lambda x: weft.cumsum(x) / x.sum()).mlir(random(5)))
    made = json.loads(
        cli("compile", "f.mlir", "-o", "f.plan", "--size", "n0=1..3000000", "--target", "sm_90", "--json")
    )
    needed = json.loads(cli("explain", "f.mlir", "--size", "n0=3000000", "--target", "sm_90", "--json"))[
        "scratch_bytes"
    ]
    assert 0 < needed <= made["largest_workspace_bytes"] <= 2 * needed + 4096
    assert made["variants"] > 4 and made["sizes"] == {"n0": [1, 3000000]}


def test_the_command_line_round_trip(cli, device, examples):
    target = [] if device == "cuda" else ["--target", "cpu"]
    assert "n = 1..64" in cli("compile", examples / "scan_by_key.mlir", "-o", "a.plan", "--size", "n=1..64", *target)
    cli("run", examples / "scan_by_key.mlir", "--device", device, "--size", "n=37", "--check", "--output", "y.npy")
    report = json.loads(cli("run", "a.plan", "--size", "n=37", "--expect", "y.npy", "--json"))
    assert (report["compiles"], report["disk_hits"]) == (0, 0) and report["device"].startswith(device)
    assert "from the plan" in cli("bench", "a.plan", "--seconds", "0.01")
    assert "--check needs the program" in cli("run", "a.plan", "--check", status=2)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--size", "n=9..2"], "a range goes upwards"),
        (["--size", "n=1...5"], "not an integer or a range"),
        (["--size", "q=1..5"], "names are: m, n"),
        (["--size", "n=-5..-1"], "no sizes in the ranges"),
        (["--target", "sm_12"], "unknown target"),
    ],
)
def test_bad_flags(cli, examples, tmp_path, words, message):
    assert message in cli("compile", examples / "gelu.mlir", "-o", "a.plan", *words, status=2)
    assert not (tmp_path / "a.plan").exists()


def test_the_program_is_never_overwritten(cli, examples, tmp_path):
    shutil.copy(examples / "gelu.mlir", tmp_path)
    assert "would replace the program" in cli("compile", "gelu.mlir", "-o", "./gelu.mlir", status=2)


def test_damage_and_later_formats_are_refused(tmp_path):
    whole, path = (SAMPLES / "1-x86-64-v2.plan").read_bytes(), tmp_path / "a.plan"

    def refusal(data):
        path.write_bytes(data)
        with pytest.raises(weft.Error) as caught:
            weft.load_plan(path)
        return str(caught.value)

    for at in [*range(60), *range(60, len(whole), 211), len(whole) - 1]:
        assert "a.plan" in refusal(whole[:at])
        assert "a.plan" in refusal(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
    assert "is damaged" in refusal(whole + b"\n")
    assert "format 2" in refusal(whole.replace(b"WEFTPLAN 1", b"WEFTPLAN 2", 1))
    assert "not a plan" in refusal(b"weft.program")


def test_a_wrong_target_is_refused(device, cli, examples):
    cli("compile", examples / "softmax.mlir", "-o", "other.plan", "--target", "sm_75")
    assert "the plan is for sm_75, but the call is on" in cli("run", "other.plan", "--device", device, status=2)
    if device == "cuda":
        assert "is for x86-64-v2" in cli("run", SAMPLES / "1-x86-64-v2.plan", "--device", "cuda", status=2)


@pytest.mark.parametrize("target", ["x86-64-v2", pytest.param("sm_90", marks=pytest.mark.gpu)])
def test_files_of_format_1_still_run(target):
    """tests/plans/sample.mlir says how these were made. They must never be made again."""
    device = "cuda" if target == "sm_90" else "cpu"
    if device == "cuda" and "WEFT_EMULATOR_SM" in os.environ:
        pytest.skip("the emulator is not an sm_90")
    plan = weft.load_plan(SAMPLES / f"1-{target}.plan")
    assert (plan.target, plan.sizes) == (target, {"n": (125, 128)})
    w = random((64, 64), BF16)
    for n, order in [(125, "C"), (128, "C"), (126, "F")]:
        x, ids = np.asarray(random((n, 64), BF16), order=order), np.arange(n, dtype=np.int32)[::-1].copy()
        y, kept, count = plan(on(device, x), on(device, w), on(device, ids), 0.5)
        product = x.astype(np.float64) @ w.astype(np.float64)
        assert_close(y, np.sin(product[ids] * np.exp(0.5) / 8).astype(np.float32), ulps=200, floor=1.0)
        assert_close(kept, ids[: (n + 1) // 2])
        assert np.asarray(count) == (n + 1) // 2
    with pytest.raises(weft.Error, match="out of range"):
        plan(on(device, x), on(device, w), on(device, ids + 1), 0.5)
        weft.synchronize()

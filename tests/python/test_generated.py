"""A slice of the generated programs, and checks that the generator covers what it should and can fail."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from checks import DTYPES
from conftest import ROOT
from generator import trial
from generator.memory import Layout, Placed
from generator.program import Input, Output, Program, Ref, Step
from generator.reproducer import save_case
from generator.running import evaluate
from generator.shrink import shrink
from generator.table import OPS
from generator.trial import Case, draw_case, failure_of, values_if_valid
from generator.values import Undefined, disagreement
from generator.worker import Worker

import weft

SLICES, SEEDS_IN_A_SLICE = 8, 24
NOT_OPS = {
    "jit", "parse", "load", "load_plan", "stats", "synchronize", "cuda_device_count", "result_type", "promote_types",
    "cuda_function", "sparse.asmatrix", "sparse.read_mtx",
}  # fmt: skip


@pytest.mark.parametrize("first", range(SLICES))
def test_generated_programs(device, first):
    """`python tests/generator SEED --elements 0 10000` shrinks a seed that fails."""
    failures = {}
    for seed in range(first, SLICES * SEEDS_IN_A_SLICE, SLICES):
        case, *known = draw_case(seed, elements=(0, 10_000))
        if failure := failure_of(case, device, *known):
            failures[seed] = str(failure)
    assert not failures


def test_every_op_and_dtype_is_generated(monkeypatch):
    public = {
        (prefix + name): (module, name, function)
        for prefix, module in (("", weft), ("sparse.", weft.sparse))
        for name, function in vars(module).items()
        if callable(function) and not isinstance(function, type) and name[0] != "_"
    }
    called = set()
    for module, name, function in public.values():
        monkeypatch.setattr(module, name, lambda *a, _f=function, **k: (called.add(_f), _f(*a, **k))[1])
    ops, dtypes = set(), set()
    for seed in range(600):
        case, values, _ = draw_case(seed, extras=(), elements=(0, 12))
        trial.jit(case.program).mlir(*(data for data, _, _ in trial.parameters(case.program, values)))
        ops |= {step.op for step in case.program.of_kind(Step).values()}
        dtypes |= {values[output.value].data.dtype.name for output in case.program.outputs}
    assert {name for name, (_, _, function) in public.items() if function not in called} - NOT_OPS == set()
    assert ops == set(OPS)
    assert dtypes == set(weft.DType.__members__) == {np.dtype(dtype).name for dtype in DTYPES}


def test_a_seed_gives_one_case():
    assert len({str(draw_case(seed, ["cache"], (0, 100))[0]) for seed in (1, 2, 3) * 2}) == 3


def chain(*steps, recipe="small", **layout):
    """Each step takes the result of the one before."""
    nodes = {k + 1: Step(name, (Ref(k),), options) for k, (name, options) in enumerate(steps)}
    source = Input("float32", (40, 50), recipe, layout=Layout(**layout))
    return Program({0: source} | nodes, (Output(Ref(len(steps)), Layout()),))


@pytest.mark.parametrize(("name", "units"), [("negative", 1), ("exp", 16), ("softmax", 200)])
def test_a_few_units_in_the_last_place_are_noticed(name, units):
    value = evaluate(chain((name, {})))[Ref(1)]
    nudged = value.data.copy()
    nudged.view(np.int32)[3, 4] += units
    assert disagreement(value.data, value) is None
    assert "1 of 2000 elements wrong; at [3, 4]" in disagreement(nudged, value)


def test_only_exact_values_reach_an_op_that_jumps():
    assert evaluate(chain(("cumsum", {"axis": 1}), ("floor", {}), recipe="dyadic"))[Ref(2)].exact
    with pytest.raises(Undefined):
        evaluate(chain(("cumsum", {"axis": 1}), ("floor", {}), recipe="any"))


def test_a_stray_write_is_noticed(device):
    array = np.zeros((3, 4), np.float32)
    placed = Placed(array, Layout(steps=(-1, 2), offset=1), device, written=True)
    fill = weft.jit(lambda x: x.__setitem__(..., 1))
    fill(placed.argument)
    assert (np.asarray(placed) == 1).all()
    assert placed.is_untouched(but_for_elements=True)
    placed._strides = [-8, 1]
    assert not placed.is_untouched(but_for_elements=True)


def test_a_planted_fault_is_shrunk_and_saved(monkeypatch, tmp_path):
    def faulty(x, axis):
        """Forgets the last element of a long row."""
        return [weft.sum(x[..., :-1] if x.shape[-1] > 32 else x, axis)]

    monkeypatch.setattr(OPS["sum"], "call", faulty)
    steps = ("abs", {}), ("flip", {"axis": 0}), ("sum", {"axis": -1}), ("cummax", {"axis": 0}), ("negative", {})
    case = Case(chain(*steps, order=(1, 0), gaps=(1, 3), offset=1))

    def run(case):
        return failure_of(case, "cpu") if values_if_valid(case.program) else None

    small, failure = shrink(case, run(case), run, seconds=600)
    source, step = small.program.nodes.values()
    assert (step.op, source.shape, source.layout) == ("sum", (1, 33), Layout())
    save_case(tmp_path / "saved", small, failure, "cpu")
    assert "reduce" in (tmp_path / "saved" / "program.mlir").read_text()


@pytest.mark.parametrize("seed", range(4))
def test_the_command_line_replays_a_saved_program(seed, tmp_path, cli):
    case, _, _ = draw_case(seed, extras=(), elements=(0, 100))
    save_case(tmp_path / "saved", case, trial.Failure("fused", "none"), "cpu")
    cli("run", "saved/program.mlir", "--check")


def test_a_worker_survives_a_crash_and_a_hang():
    worker = Worker(patience=600)
    assert str(worker.call(signal.raise_signal, signal.SIGKILL)) == "crash: SIGKILL"
    assert "ZeroDivisionError" in str(worker.call(divmod, 1, 0))
    worker.patience = 0.1
    assert worker.call(time.sleep, 600).stage == "hang"
    worker.patience = 600
    assert worker.call(divmod, 7, 2) == (3, 1)
    worker.stop()


def test_the_command(tmp_path):
    command = [sys.executable, ROOT / "tests/generator", "0:4", "--workers", "2", "--elements", "0", "100"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("4 programs on cpu in ")
    assert "all passed" in done.stdout

"""What is run for one seed, and what it must show."""

import math
import random
import re
from dataclasses import dataclass

import numpy as np

import weft

from . import edits
from .draft import generate
from .program import Program, Step
from .running import evaluate, jit, parameters, place, run_unfused
from .values import Undefined, disagreement

# Each of these compiles more, so by default a seed gets it only with that chance.
EXTRAS = {"unfused": 0.1, "guards": 0.2, "cache": 0.15}


@dataclass(frozen=True)
class Case:
    """`twin` runs after `program`: in the same function if `same_function`, and otherwise through the same cache."""

    program: Program
    twin: Program | None = None
    same_function: bool = False
    unfused: bool = False


class Failure(Exception):
    def __init__(self, stage, message):
        super().__init__(stage, message)
        self.stage, self.message = stage, message

    @property
    def kind(self):
        """What a smaller program must also show to count as the same failure."""
        error = self.message.partition("\n")[0] if self.message.startswith("raised") else ""
        return self.stage.removeprefix("twin "), re.sub(r"[-\d]+|\[.*?\]|\(.*", "", error)[:60]

    def __str__(self):
        return f"{self.stage}: {self.message}"


class _Stage:
    """Names the failures within it, of which any exception is one."""

    def __init__(self, name):
        self._name = name

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        if isinstance(error, Exception) and not isinstance(error, Failure):
            raise Failure(self._name, f"raised {kind.__name__}: {error}") from error

    def require(self, condition, message):
        if not condition:
            raise Failure(self._name, message)

    def compare(self, ref, actual, values):
        wrong = disagreement(actual, values[ref])
        self.require(not wrong, f"{ref} {wrong}")


def _call(stage, function, program, values, device):
    """Calls the function on fresh memory, checks all that it could have touched, and returns the outputs' bits."""
    arguments, memory = place(program, values, device)
    results = function(*arguments)
    weft.synchronize()
    returned = [output.value for output in program.outputs if output.into is None]
    outputs = [(ref, np.asarray(array)) for array, ref in [*zip(results, returned, strict=True), *memory] if ref]
    for placed, ref in memory:
        stage.require(placed.is_untouched(but_for_elements=bool(ref)), f"memory around {ref or 'an input'} changed")
    return outputs


def _check_program(prefix, function, program, values, device):
    if values is None:
        with _Stage(prefix + "steps"):
            values = evaluate(program)
    with _Stage(prefix + "interpreter") as stage:
        for ref, array in _call(stage, function.interpret, program, values, "cpu"):
            stage.compare(ref, array, values)
    with _Stage(prefix + "fused") as stage:
        first = _call(stage, function, program, values, device)
        for ref, array in first:
            stage.compare(ref, array, values)
    with _Stage(prefix + "repeat") as stage:
        for (ref, before), (_, again) in zip(first, _call(stage, function, program, values, device), strict=True):
            stage.require(before.tobytes() == again.tobytes(), f"{ref} has other bits the second time")
    return values


@np.errstate(all="ignore")
def check(case, device, values=None, twin_values=None):
    """Raises a `Failure`, unless all ways of running the case agree. Values that are given are not worked out again."""
    function = jit(case.program)
    values = _check_program("", function, case.program, values, device)
    if case.unfused:
        with _Stage("unfused") as stage:
            for ref, array in run_unfused(case.program, values, device).items():
                if isinstance(case.program.nodes[ref.node], Step):
                    stage.compare(ref, array, values)
    if case.twin:
        _check_program("twin ", function if case.same_function else jit(case.twin), case.twin, twin_values, device)


@np.errstate(all="ignore")
def values_if_valid(program):
    """An edit may give an op any arguments, and then whatever is raised only means that the program is no good."""
    try:
        values = evaluate(program)
        jit(program).mlir(*(data for data, _, _ in parameters(program, values)))
    except (Undefined, weft.Error, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None
    return values


@np.errstate(all="ignore")
def draw_case(seed, extras=None, elements=(0, math.inf), families=()):
    """A case, and the values of its programs.

    It has those `extras`, tensors whose rough number of elements is in that range, and an op of one of the `families`.
    """
    program, values = generate(seed, elements, families)
    rng = random.Random(f"extras {seed}")
    if extras is None:
        extras = [name for name, chance in EXTRAS.items() if rng.random() < chance]
    twins = [name for name in extras if name != "unfused"]
    same_function = bool(twins) and rng.choice(twins) == "guards"
    for _ in range(6 if twins and values else 0):
        twin = rng.choice(edits.OF_ARGUMENTS if same_function else edits.OF_DETAILS)(rng, program)
        # Unlike equality, the text tells 0.0 from -0.0.
        if str(twin) != str(program) and (twin_values := values_if_valid(twin)):
            return Case(program, twin, same_function, "unfused" in extras), values, twin_values
    return Case(program, unfused="unfused" in extras), values, None


def failure_of(case, device, *known):
    try:
        check(case, device, *known)
    except Failure as failure:
        return failure
    return None

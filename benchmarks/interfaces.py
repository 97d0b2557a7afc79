"""Times the same programs through each of Weft's interfaces, on a small input and a large one.

C++ and C write into results that exist; Python and `torch.compile` allocate theirs. The command is timed from the start
of its process, with the code in the disk cache, and reads its inputs from files. It needs `weft` and `weft-saved-call`
on the PATH.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import harness
import torch

import weft

COLUMNS = ["C++", "C", "Python", "torch.compile", "Eager", "Inductor"]


class Program(NamedTuple):
    ours: Callable[..., Any]
    in_torch: Callable[..., Any]
    # The inputs' shapes for so many rows.
    shapes: Callable[[int], list[tuple[int, ...]]]
    dtype: Any = torch.float32


PROGRAMS = {
    "Map": Program(lambda a, b: weft.tanh(a * b + a), lambda a, b: (a * b + a).tanh(), lambda n: [(n, 1000)] * 2),
    "Softmax": Program(lambda x: weft.softmax(x), lambda x: x.softmax(-1), lambda n: [(n, 1000)]),
    "Scan": Program(lambda x: weft.cumsum(x, axis=1), lambda x: x.cumsum(1), lambda n: [(n, 1000)]),
    "Product": Program(
        lambda x, w: weft.relu(x @ w), lambda x, w: (x @ w).relu(), lambda n: [(n, 1000), (1000, 200)], torch.float16
    ),
}


def output_of(*command: object) -> str:
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def milliseconds_of(*command: object) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        output_of(*command)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def measure(program: Program, rows: int) -> list[float]:
    torch._dynamo.reset()
    inputs = [harness.rand(*shape, dtype=program.dtype) for shape in program.shapes(rows)]
    function = weft.jit(program.ours)
    calls: dict[str, harness.Call] = {
        "Python": partial(function, *inputs),
        "torch.compile": partial(torch.compile(program.in_torch, backend="weft", dynamic=False), *inputs),
        "Eager": partial(program.in_torch, *inputs),
        "Inductor": partial(torch.compile(program.in_torch, dynamic=False), *inputs),
    }
    for name in ("Python", "torch.compile"):
        harness.check(harness.Workload(calls[name], {}, harness.in_double(program.in_torch, *inputs)))
    times = {name: median for name, (median, _) in harness.measure(calls).items()}
    with tempfile.TemporaryDirectory() as folder:
        file = function.save_call(folder, *inputs)
        for line in output_of("weft-saved-call", file, harness.DEVICE).splitlines():
            name, _, figure = line.partition(": ")
            times[name] = float(figure.removesuffix(" us"))
        return [*(times[name] for name in COLUMNS), milliseconds_of("weft", "run", file)]


def main() -> None:
    print(f"| Program | Rows | {' µs | '.join(COLUMNS)} µs | `weft run` ms |\n|---|{'--:|' * (len(COLUMNS) + 2)}")
    for name, program in PROGRAMS.items():
        for rows in (3, harness.scaled(50_000, 10)):
            cells = " | ".join(f"{figure:,.{int(figure < 100)}f}" for figure in measure(program, rows))
            print(f"| {name} | {rows:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()

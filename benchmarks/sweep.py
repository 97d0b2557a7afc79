"""Times Weft beside its peers on programs drawn at random, on the GPU if PyTorch has one and otherwise on the CPU.

Each family gets as many cases, whose operands' elements are log-uniform over the range. A case is checked, then timed.
Workers compile at the same time, but only one is timed at a time, while the others wait.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import harness
import jax
import torch
from sweep_cases import FAMILIES
from sweep_draws import Draw

Row = dict[str, Any]
CLASSES = {"small": 1e5, "medium": 1e7, "large": float("inf")}
# The elements that the workers may hold together.
MOST_AT_ONCE = 5e8
_held: list[tuple[harness.Workload, dict[str, Any], Draw]] = []


def prepare(family: str, name: str, sizes: tuple[float, float]) -> None:
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    torch.manual_seed(0)
    torch._dynamo.reset()
    draw = Draw(name, *sizes)
    case = FAMILIES[family](draw)
    _held.append((case, harness.warmed({"weft": case.weft} | case.peers), draw))


def finish() -> Row:
    case, calls, draw = _held.pop()
    row: Row = {"what": ", ".join(draw.notes), "elements": round(draw.elements)}
    row["times"] = {name: round(time, 2) for name, (time, _) in harness.measure(calls, rounds=5, seconds=0.004).items()}
    case.peers.clear()
    calls.clear()
    harness.release()
    try:
        harness.check(case)
    except AssertionError as error:
        row["error"] = str(error)
    row["floor"], row["is_memory_bound"] = 1e6 * harness.floor_of(case), case.operations == 0
    return row


def batches(draws: dict[str, float], workers: int) -> Iterator[list[str]]:
    batch: list[str] = []
    for name in sorted(draws, key=draws.__getitem__):
        if batch and (len(batch) == workers or sum(map(draws.__getitem__, [*batch, name])) > MOST_AT_ONCE):
            yield batch
            batch = []
        batch.append(name)
    yield batch


def run(names: list[str], sizes: tuple[float, float], workers: int) -> Iterator[Row]:
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in range(min(workers, len(names)))]
    for batch in batches({name: Draw(name, *sizes).elements for name in names}, workers):
        work = list(zip(pools, batch, strict=False))
        started = [pool.submit(prepare, name.split("/")[1], name, sizes) for pool, name in work]
        for (pool, name), failure in zip(work, [future.exception() for future in started], strict=True):
            row = {"error": repr(failure)} if failure else pool.submit(finish).result()
            pool.submit(harness.release).result()
            yield {"name": name} | row


def speed_up(row: Row) -> float:
    return float(min(time for name, time in row["times"].items() if name != "weft") / row["times"]["weft"])


def class_of(row: Row) -> str:
    return next(name for name, bound in CLASSES.items() if row["elements"] < bound)


def report(rows: list[Row], worst: int) -> None:
    for row in rows:
        if "error" in row:
            print(f"FAILED {row['name']} {row.get('what', '')}: {row['error']}")
    rows = sorted((row for row in rows if "error" not in row), key=speed_up)
    for row in rows[:worst]:
        times = ", ".join(f"{name} {time:.1f}" for name, time in row["times"].items())
        print(f"{speed_up(row):.2f}x {row['name']}: {row['what']} | {times} | floor {row['floor']:.1f}")

    def cell(some: list[Row]) -> str:
        return f"{statistics.geometric_mean(map(speed_up, some)):.2f}x ({speed_up(some[0]):.2f})" if some else ""

    print(f"\nSpeed-up over the best peer: geometric mean (worst case)\n\n| Family | {' | '.join(CLASSES)} | all |")
    print("|---|" + "--:|" * (len(CLASSES) + 1))
    for family in [*FAMILIES, "all"]:
        own = [row for row in rows if family in ("all", row["name"].split("/")[1])]
        cells = [cell([row for row in own if class_of(row) == name]) for name in CLASSES]
        print(f"| {family} | {' | '.join(cells)} | {cell(own)} |")
    bound = [row["times"]["weft"] / row["floor"] for row in rows if class_of(row) == "large" and row["is_memory_bound"]]
    print(f"\n{sum(speed_up(row) < 0.7 for row in rows)} of {len(rows)} cases are under 0.7x.")
    if bound and harness.DEVICE == "cuda":
        print(f"Large memory-bound cases take {statistics.geometric_mean(bound):.2f} times the floor.")


def main() -> None:
    on_gpu = harness.DEVICE == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("seeds", nargs="*", default=["0"], help="a seed, or single cases as SEED/FAMILY/NUMBER")
    add("--families", nargs="+", default=list(FAMILIES), choices=FAMILIES)
    add("--each", type=int, default=44, help="cases in a family")
    add("--elements", nargs=2, type=float, default=[1e2, 1e9 if on_gpu else 3e7], metavar="N")
    add("--workers", type=int, default=12 if on_gpu else 1)
    add("--worst", type=int, default=25, help="how many cases to list")
    add("--save", type=Path, help="a file for every case's times, a line of JSON each")
    options = parser.parse_args()
    names = [seed for seed in options.seeds if "/" in seed]
    names += [
        f"{seed}/{family}/{k}"
        for seed in options.seeds
        if "/" not in seed
        for family in options.families
        for k in range(options.each)
    ]
    rows = []
    for row in run(names, tuple(options.elements), options.workers):
        rows.append(row)
        if options.save:
            with options.save.open("a") as file:
                print(json.dumps(row), file=file)
    report(rows, options.worst)
    sys.exit(any("error" in row for row in rows))


if __name__ == "__main__":
    main()

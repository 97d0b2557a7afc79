"""Times tracing and compiling as programs grow, to show that both take about the same time for each op."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import weft

# A step, with the ops in it. `k` makes each step's code differ, so that no kernel is shared.
STEPS: dict[str, tuple[Callable[[Any, Any, float], Any], int]] = {
    "chain": (lambda x, y, k: x * k + y, 2),
    "diamonds": (lambda x, y, k: weft.maximum(x * k, y) + (x - y), 4),
    "shifted diamonds": (lambda x, y, k: weft.roll(x, 1, 1) * k + x, 3),
    "reductions": (lambda x, y, k: x - x.sum(axis=0, keepdims=True).max(axis=1, keepdims=True) * k, 4),
    "products": (lambda x, y, k: weft.maximum(x @ y * k + x, 0), 4),
}


def seconds(name: str, ops: int, target: str) -> tuple[float, float]:
    step, ops_in_step = STEPS[name]

    @weft.jit
    def program(x: Any, y: Any) -> Any:
        for index in range(ops // ops_in_step):
            x = step(x, y, 1.5 + index)
        return x

    square = np.ones((256, 256), np.float32)
    start = time.process_time()
    program.mlir(square, square)
    traced = time.process_time()
    program.dump(square, square, stage="fused", target=target)  # This runs every stage, whichever it returns.
    return traced - start, time.process_time() - traced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=list(STEPS), choices=list(STEPS))
    parser.add_argument("--ops", nargs="+", type=int, default=[100, 1000, 10000])
    parser.add_argument("--targets", nargs="+", default=["cpu", "sm_90"])
    options = parser.parse_args()
    for target in options.targets:
        seconds("chain", 10, target)
        for name in options.shapes:
            times = [seconds(name, ops, target) for ops in options.ops]
            cells = (f"{ops} ops: {a:.3f} + {b:.3f} s" for ops, (a, b) in zip(options.ops, times, strict=True))
            print(f"{target}, {name}: tracing + compiling:", "; ".join(cells), flush=True)


if __name__ == "__main__":
    main()

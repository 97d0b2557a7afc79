"""Times first calls, with a cold cache and with the disk cache, and counts the compiles that new sizes cause."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

os.environ["CUDA_CACHE_DISABLE"] = "1"

import numpy as np

import weft

DEVICE = "cuda" if weft.cuda_device_count() else "cpu"
PROGRAMS: dict[str, Callable[[Any, Any, float], Any]] = {
    "tanh(a * b + c)": lambda a, b, c: weft.tanh(a * b + c),
    "bias, GELU, residual": lambda a, b, c: weft.gelu(a + b[0] * c, "tanh") + b,
    "a * c + b, as bf16": lambda a, b, c: (a * c + b).astype(weft.bfloat16),
    "a + c * b.T": lambda a, b, c: a + c * b.T,
    "sin(a) * c + b": lambda a, b, c: weft.sin(a) * c + b,
}


def ones(*shape: int) -> Any:
    return weft.asarray(np.ones(shape, np.float32), device=DEVICE)


def first_calls(label: str) -> None:
    """Each of nine constants makes a new program. Tracing is counted."""
    a, b = ones(256, 256), ones(256, 256)
    weft.cos(a)
    for name, program in PROGRAMS.items():
        times = []
        for constant in range(2, 11):
            function = weft.jit(lambda a, b, program=program, constant=constant: program(a, b, constant + 0.5))
            start = time.perf_counter()
            function(a, b)
            weft.synchronize()
            times.append(1e3 * (time.perf_counter() - start))
        print(
            f"first call, {label}: {name}: median {statistics.median(times):.2f} ms, worst {max(times):.2f} ms",
            flush=True,
        )


def recompiles() -> None:
    lengths = [round(2 ** random.Random(seed).uniform(0, 20)) for seed in range(1000)]
    functions: dict[str, Any] = {"map": weft.jit(lambda x: weft.tanh(x * x + x)), "softmax": weft.softmax}
    for name, function in functions.items():
        before = weft.stats().compiles
        for length in lengths:
            function(ones(length))
        print(f"1000 lengths from 1 to 2^20: {name}: {weft.stats().compiles - before} compiles")


def main() -> None:
    if len(sys.argv) > 1:
        first_calls(sys.argv[1])
        return
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WEFT_CACHE_DIR"] = cache
        for label in ("cold", "from disk"):
            subprocess.run([sys.executable, __file__, label], check=True)
        recompiles()


if __name__ == "__main__":
    main()

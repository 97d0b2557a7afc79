"""Runs generated programs fused, unfused and in the interpreter, and shrinks those that fail."""

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]


def seed_range(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def parse(extras):
    parser = argparse.ArgumentParser("tests/generator", description=__doc__)
    add = parser.add_argument
    add("seeds", type=seed_range, help="one seed, or FIRST:END")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--workers", type=int, default=len(os.sched_getaffinity(0)), help="processes; by default one for each core")
    add("--seconds", type=float, default=math.inf, help="start no seed after this time")
    add("--extras", nargs="*", choices=extras, help="give every seed these checks, which by default only some get")
    add("--elements", type=int, default=math.inf, help="keep tensors to about this size")
    add("--patience", type=float, default=120, help="seconds until a program counts as hung (120)")
    add("--failures", type=Path, default=Path("build/generated"), help="where failures are saved (build/generated)")
    add("--keep", type=int, default=10, help="how many failures to shrink and save (10)")
    add("--shrink-seconds", type=float, default=60, help="the time for shrinking each (60)")
    return parser.parse_args()


def main():
    sys.path[:1] = [str(TESTS), str(TESTS / "python")]
    from generator.runner import Run
    from generator.trial import EXTRAS

    run = Run(parse(list(EXTRAS)))
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("WEFT_CACHE_DIR", cache)
        # The workers already fill the cores, but tasks should still be shared among threads.
        os.environ.setdefault("WEFT_NUM_THREADS", "2")
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        try:
            run.finish()
        finally:
            print(run.summary())
    return bool(run.failed)


if __name__ == "__main__":
    sys.exit(main())

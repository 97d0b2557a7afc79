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


def parse(extras, families):
    parser = argparse.ArgumentParser("tests/generator", description=__doc__)
    add = parser.add_argument
    add("seeds", type=seed_range, help="one seed, or FIRST:END")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--workers", type=int, default=len(os.sched_getaffinity(0)), help="processes; by default one for each core")
    add("--seconds", type=float, default=math.inf, help="start no seed after this time")
    add("--extras", nargs="*", choices=extras, help="give every seed these checks, which by default only some get")
    add("--elements", nargs=2, type=int, default=(0, math.inf), metavar="N", help="the range of tensors' rough sizes")
    add("--families", nargs="*", choices=families, help="give every seed an op from one of these")
    add("--patience", type=float, default=120, help="seconds until a program counts as hung (120)")
    add("--failures", type=Path, default=Path("build/generated"), help="where failures are saved (build/generated)")
    add("--most-failures", type=int, default=20, help="stop after this many (20)")
    add("--shrink-seconds", type=float, default=60, help="the time for shrinking each (60)")
    return parser.parse_args()


def main():
    sys.path[:1] = [str(TESTS), str(TESTS / "python")]
    from generator.draft import FAMILIES
    from generator.runner import Run
    from generator.trial import EXTRAS

    run = Run(parse(list(EXTRAS), list(FAMILIES)))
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

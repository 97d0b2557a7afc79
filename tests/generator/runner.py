"""Runs many seeds in worker processes, and shrinks and saves what fails."""

import collections
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from .program import Step
from .reproducer import save_case
from .shrink import shrink, smaller_cases
from .table import OPS
from .trial import EXTRAS, Failure, draw_case, failure_of, values_if_valid
from .worker import Worker


def _try_seed(seed, device, *how):
    """What the case has in it, and its failure if it has one."""
    case, *known = draw_case(seed, *how)
    parts = [OPS[step.op].family for step in case.program.of_kind(Step).values()]
    extras = {"unfused": case.unfused, "guards": case.twin and case.same_function}
    extras["cache"] = case.twin and not case.same_function
    return parts + [name for name in EXTRAS if extras[name]], failure_of(case, device, *known)


def _case_of(seed, *how):
    return draw_case(seed, *how)[0]


def _try_case(case, device, refused):
    """A program that Weft refuses cannot be told from an invalid one, except by the message."""
    values = values_if_valid(case.program)
    return failure_of(case, device, values) if values or refused else None


def _recovered(worker, failure):
    """A fault in a kernel leaves a GPU unusable to its process."""
    if failure and "cuda:" in failure.message:
        worker.stop()
    return failure


class Run:
    """`options` are the command's. Each thread drives one worker."""

    def __init__(self, options):
        self._options, self._seeds = options, iter(options.seeds)
        self._how = options.extras, options.elements, options.families
        self._lock, self._start = threading.Lock(), time.monotonic()
        self._shown, self._stopped = self._start, False
        self.done, self.failed, self.counts = 0, [], collections.Counter()

    @property
    def elapsed(self):
        return time.monotonic() - self._start

    def _next_seed(self):
        with self._lock:
            return None if self._stopped or self.elapsed > self._options.seconds else next(self._seeds, None)

    def _record(self, seed, parts, failure):
        with self._lock:
            self.done += 1
            self.counts.update(parts)
            if failure:
                self.failed.append(seed)
                self._stopped |= len(self.failed) >= self._options.most_failures
                print(f"seed {seed}: {failure}", flush=True)
            if time.monotonic() - self._shown > (1 if sys.stderr.isatty() else 30):
                self._shown = time.monotonic()
                progress = f"{self.done} of {len(self._options.seeds)} programs, {len(self.failed)} failed"
                print(f"{progress}, {self.elapsed:.0f} s", end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr)

    def _save(self, worker, seed, failure):
        options, case = self._options, worker.call(_case_of, seed, *self._how)
        if isinstance(case, Failure):
            return

        def candidates(case):
            found = worker.call(smaller_cases, case)
            return [] if isinstance(found, Failure) else found

        def run(case):
            return _recovered(
                worker, worker.call(_try_case, case, options.device, failure.stage in ("steps", "interpreter"))
            )

        if failure.stage != "hang":
            case, failure = shrink(case, failure, run, candidates, options.shrink_seconds)
        folder = options.failures / f"{options.device}-{seed}"
        worker.call(save_case, folder, case, failure, options.device)
        print(f"seed {seed}: saved in {folder}", flush=True)

    def _work(self):
        worker = Worker(self._options.patience)
        try:
            while (seed := self._next_seed()) is not None:
                answer = worker.call(_try_seed, seed, self._options.device, *self._how)
                parts, failure = ([], answer) if isinstance(answer, Failure) else answer
                self._record(seed, parts, failure)
                if failure:
                    self._save(worker, seed, _recovered(worker, failure))
        finally:
            worker.stop()

    def finish(self):
        with ThreadPoolExecutor(self._options.workers) as threads:
            try:
                for future in [threads.submit(self._work) for _ in range(self._options.workers)]:
                    future.result()
            finally:
                self._stopped = True

    def summary(self):
        def listed(names):
            return ", ".join(f"{self.counts[name]} {name}" for name in names)

        outcome = (
            f"{len(self.failed)} failed: {' '.join(map(str, sorted(self.failed)))}" if self.failed else "all passed"
        )
        return (
            f"{self.done} programs on {self._options.device} in {self.elapsed:.0f} s; {outcome}\n"
            f"Steps: {listed(sorted({op.family for op in OPS.values()}))}\nExtras: {listed(EXTRAS)}"
        )

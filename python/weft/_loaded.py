"""Programs that were written as MLIR text, and plans."""

import os
from collections.abc import Mapping
from typing import Any

from . import _core, _trace
from ._jit import Compiled, Traced


class _ByPosition(Compiled):
    """Takes a program's arguments by position, and returns its results in order."""

    def __init__(self, source: _core.Program | _core.Prepared) -> None:
        super().__init__()
        self._source = source

    def _inline(self, *args: Any, **kwargs: Any) -> Any:
        raise _trace.refuse(f"{self._source.name} is MLIR text or a plan, and cannot be called inside weft.jit")

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Traced:
        if kwargs:
            raise _trace.refuse(f"{self._source.name} takes its arguments by position")
        slots = tuple(_core.Slot(index, False) for index in range(self._source.result_count))
        return self._source, slots[0] if len(slots) == 1 else slots or None, []


class Plan(_ByPosition):
    """A program with all its code for one target and a range of sizes. Calling it never compiles."""

    def __init__(self, plan: _core.Prepared) -> None:
        super().__init__(plan)
        self._plan = plan
        self.target = plan.target
        self.sizes = plan.sizes
        self.largest_workspace = plan.largest_workspace

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a file for `weft.load_plan`, `weft run` and the C and C++ APIs."""
        self._plan.save(path)


class Loaded(_ByPosition):
    """A program that was written as MLIR text."""

    def __init__(self, program: _core.Program) -> None:
        super().__init__(program)
        self._program = program

    def prepare(self, sizes: Mapping[str, int | tuple[int, int]], target: str = "") -> Plan:
        """Compiles all that these sizes need: for each, a value, or the lowest and the highest.

        The target is by default this machine's GPU, or else its CPU.
        """
        ranges = {name: size if isinstance(size, tuple) else (size, size) for name, size in sizes.items()}
        return Plan(self._program.prepare(ranges, target))


def parse(text: str) -> Loaded:
    """A callable for a program in MLIR text: Weft's dialect, or `linalg` on tensors."""
    return Loaded(_core.Program.parse(text))


def load(path: str | os.PathLike[str]) -> Loaded:
    """The same for a `.mlir` file."""
    return Loaded(_core.Program.load(path))


def load_plan(path: str | os.PathLike[str]) -> Plan:
    """A callable for a plan file. That holds machine code: trust it as you would a library."""
    return Plan(_core.Prepared.load(path))

"""The trace that this thread is recording."""

import os
import sys
import threading
from types import FrameType, TracebackType
from typing import Any

from . import _core

_PACKAGE = os.path.dirname(__file__) + os.sep
_state = threading.local()


def caller() -> tuple[str, int]:
    """The innermost source line outside Weft."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def refuse(message: str) -> _core.Error:
    file, line = caller()
    return _core.Error(f"{message} ({file}:{line})")


class Trace:
    def __init__(self, name: str) -> None:
        self.builder = _core.Builder(name, caller)
        self._captured: dict[int, tuple[Any, _core.Tensor]] = {}

    def __enter__(self) -> "Trace":
        self._outer = getattr(_state, "trace", None)
        _state.trace = self
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        _state.trace = self._outer
        self.builder.close()

    def capture(self, array: Any) -> _core.Tensor:
        """Makes an array that the function found in a closure or a global one more argument."""
        if id(array) not in self._captured:
            handle = self.builder.input("captured", array)
            assert handle is not None
            self._captured[id(array)] = (array, handle)
        return self._captured[id(array)][1]

    def captured(self) -> list[Any]:
        return [array for array, _ in self._captured.values()]


def is_tracing() -> bool:
    return getattr(_state, "trace", None) is not None


def current() -> Trace:
    if not is_tracing():
        raise refuse("a traced value was used outside the function that made it")
    trace: Trace = _state.trace
    return trace

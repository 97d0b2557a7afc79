"""Users' own scalar functions in CUDA C++."""

import json
import linecache
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _core, _trace
from ._dtypes import to_dtype
from ._jit import op
from ._states import State
from ._tensor import Tensor


def _located(source: str | os.PathLike[str]) -> str:
    """The text, after a directive that makes NVRTC's messages name the file and the line that it is written at."""
    if isinstance(source, str):
        file, line = _trace.caller()
        lines = linecache.getlines(file)
        whole, before = "".join(lines), sum(map(len, lines[: line - 1]))
        # The text stands in the call, or else somewhere above it.
        start = whole.find(source, before) if source in whole[before:] else whole.rfind(source)
        if start < 0:
            return source
        text, line = source, whole.count("\n", 0, start) + 1
    else:
        file, line, text = os.fspath(source), 1, Path(source).read_text(encoding="utf-8-sig")
    return f"#line {line} {json.dumps(file, ensure_ascii=False)}\n{text}"


def cuda_function(name: str, source: str | os.PathLike[str], dtype: Any = None) -> Callable[..., Any]:
    """An elementwise op, which also serves as a combiner or a test of keys, from a function in CUDA C++.

    `source` is the text, or the path of a file that holds it. `dtype` is that of the result: by default the one that
    the operands promote to. With a tuple of dtypes, the function takes a reference to each result after its operands.
    Tuples among the operands are spread out, and if the first operand is one, the results by default are like it.
    """
    text = _located(source)
    several = isinstance(dtype, tuple | list)
    declared = None if dtype is None else [to_dtype(entry) for entry in (dtype if several else [dtype])]

    def call(*operands: Any) -> Any:
        if declared is None and operands and isinstance(operands[0], tuple | list | dict):
            state = State(operands[0])
            like = [handle.dtype() for handle in state.flatten(operands[0])]
            return state.rebuild(_core.call_cuda(name, text, like, state.flatten(operands)))
        results = tuple(map(Tensor, _core.call_cuda(name, text, declared or [], State.flatten(operands))))
        return results if several else results[0]

    call.__name__ = call.__qualname__ = name
    return op(call)

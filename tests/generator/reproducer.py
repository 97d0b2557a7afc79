"""Saves a program as a folder that `weft run program.mlir` replays."""

import re

import numpy as np

from .memory import Layout
from .running import evaluate, jit, parameters


def _flags(folder, name, data, layout):
    if not isinstance(data, np.ndarray):
        return [f"--scalar {name}={f'{data.real},{data.imag}' if isinstance(data, complex) else data}"]
    # The format has no name for bfloat16 or float8.
    is_own = data.dtype.type.__module__ == "numpy"
    np.save(folder / f"{name}.npy", data if is_own else data.view(f"V{data.itemsize}"))
    placed = f"--layout {name}={','.join(map(str, layout.strides(data.shape)))}+{layout.offset}"
    return [f"--input {name}={name}.npy", *[placed] * (layout != Layout())]


@np.errstate(all="ignore")
def save(folder, program, device):
    given = parameters(program, evaluate(program))
    text = jit(program).mlir(*(data for data, _, _ in given))
    names = re.findall(r"%([\w.]+):", text[: text.index("{")])
    flags = [
        flag for own, (data, layout, _) in zip(names, given, strict=True) for flag in _flags(folder, own, data, layout)
    ]
    (folder / "program.mlir").write_text(f"// weft: {' '.join(flags)} --device {device} --check\n{text}")


def save_case(folder, case, failure, device):
    """The steps and the failure go in `failure.txt`, since a program that Weft refuses has no MLIR."""
    folder.mkdir(parents=True, exist_ok=True)
    twin = f"\nThen, in {'the same' if case.same_function else 'another'} function:\n{case.twin}\n" if case.twin else ""
    (folder / "failure.txt").write_text(f"{failure}\n\n{case.program}\n{twin}")
    if not failure.stage.endswith("steps"):
        save(folder, case.program, device)
        if case.twin:
            (folder / "twin").mkdir(exist_ok=True)
            save(folder / "twin", case.twin, device)

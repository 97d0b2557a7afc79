"""Saves a failing case as a folder that `weft run program.mlir --check` replays."""

import numpy as np

from .running import evaluate, jit, place


@np.errstate(all="ignore")
def save(folder, program, device):
    arguments, _memory = place(program, evaluate(program), device)
    jit(program).save_call(folder, *arguments)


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

"""Writes the files that each fuzzer starts from:  python tests/fuzz/seeds.py FOLDER"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
MATRICES = [
    "coordinate real general\n% a comment\n3 4 3\n1 1 1.5\n3 4 -2e3\n1 1 7\n",
    "coordinate pattern symmetric\r\n2 2 2\r\n1 1\r\n2 1\r\n",
    "coordinate complex hermitian\n2 2 1\n2 1 1 -1\n",
    "coordinate unsigned-integer general\n1 2 1\n1 2 9\n",
    "array integer skew-symmetric\n3 3\n1\n0\n-3\n",
]


def main():
    npy, matrices, plans, cache, programs = folders = [
        Path(sys.argv[1], name) for name in ("npy", "matrix_market", "plan", "cache", "program")
    ]
    for folder in folders:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    arrays = [np.zeros(()), np.zeros((0, 2), bool), np.ones((2, 3), ">c8", "F"), np.ones(3, "f4"), np.zeros(2, "V2")]
    for index, array in enumerate(arrays):
        with (npy / f"{index}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(index % 3 + 1, 0))
    for index, text in enumerate(MATRICES):
        (matrices / f"{index}.mtx").write_text("%%MatrixMarket matrix " + text)
    for example in (ROOT / "examples").glob("*.mlir"):
        shutil.copy(example, programs)
    for test in (ROOT / "tests" / "lit").glob("*.mlir"):
        code = "".join(line for line in test.open() if not line.lstrip().startswith("//"))
        for index, text in enumerate(code.split("weft.program")[1:]):
            (programs / f"{test.stem}-{index}.mlir").write_text("weft.program" + text)

    for name in ("cache_append", "embedding_bag"):
        for words in (["run", "--device", "cpu"], ["compile", "--target", "cpu", "-o", plans / f"{name}.plan"]):
            command = [ROOT / "build" / "bin" / "weft", *words, ROOT / "examples" / f"{name}.mlir"]
            subprocess.run(command, env=os.environ | {"WEFT_CACHE_DIR": str(cache)}, check=True, capture_output=True)


if __name__ == "__main__":
    main()

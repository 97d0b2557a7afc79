"""The `weft` command of an installed wheel. It stands outside the package so as not to wait for NumPy's import."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "weft", "bin", "weft")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(program, ["weft", *sys.argv[1:]])

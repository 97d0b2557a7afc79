"""A process that makes calls, so that a crash or a hang in Weft is a result like any other."""

import multiprocessing
import signal
import traceback

from .trial import Failure

# Eager ops keep what they have compiled, so a process grows.
CALLS_IN_A_LIFE = 2000


def _serve(connection):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        while True:
            function, arguments = connection.recv()
            try:
                connection.send(function(*arguments))
            except Exception:
                connection.send(Failure("exception", traceback.format_exc()))
    except (EOFError, BrokenPipeError):
        pass


class Worker:
    def __init__(self, patience):
        self.patience, self._process = patience, None

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self._process, self._calls = context.Process(target=_serve, args=(theirs,), daemon=True), 0
        self._process.start()
        theirs.close()

    def stop(self):
        """The next call starts a new process."""
        if self._process:
            self._process.kill()
            self._process.join()
            self._connection.close()
        self._process = None

    def call(self, function, *arguments):
        """The function's result, or a `Failure` if it raises, crashes or takes too long."""
        if not self._process or self._calls >= CALLS_IN_A_LIFE:
            self.stop()
            self._start()
        self._calls += 1
        try:
            self._connection.send((function, arguments))
            if self._connection.poll(self.patience):
                return self._connection.recv()
            failure = Failure("hang", f"no answer in {self.patience:g} s")
        except (EOFError, OSError):
            self._process.join()
            status = self._process.exitcode
            failure = Failure("crash", signal.Signals(-status).name if status < 0 else f"exit status {status}")
        self.stop()
        return failure

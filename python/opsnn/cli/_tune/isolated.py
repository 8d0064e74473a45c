"""Calls a function in a forked process, where a plug-in's code may crash without harm."""

import contextlib
import faulthandler
import multiprocessing
import os
import resource
import signal
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Generic, TypeVar

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")


class Crashed(Exception):
    def __init__(self, exit_code: int) -> None:
        self.hung = exit_code == -signal.SIGPROF
        how = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
        super().__init__("a loop that did not end" if self.hung else f"a crash ({how})")


class Isolated(Generic[_Given, _Result]):
    """One process serves every call until it dies. What the function changes stays in there."""

    def __init__(self, function: Callable[[_Given], _Result], cpu_seconds: float = 0) -> None:
        """A call may take `cpu_seconds`, or any time if that is 0."""
        self._function, self._cpu_seconds = function, cpu_seconds
        self._worker: tuple[BaseProcess, Connection] | None = None

    def __call__(self, given: _Given) -> _Result:
        process, pipe = self._worker = self._worker or self._start()
        result: _Result
        try:
            pipe.send(given)
            result, error = pipe.recv()
        except (EOFError, ConnectionError):
            process.join()
            self.close()
            raise Crashed(process.exitcode or 0) from None
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        if self._worker:
            (process, pipe), self._worker = self._worker, None
            process.kill()
            process.join()
            pipe.close()

    def _start(self) -> tuple[BaseProcess, Connection]:
        ours, theirs = multiprocessing.Pipe()
        forking = multiprocessing.get_context("fork")
        process = forking.Process(target=self._serve, args=(theirs, ours), daemon=True)
        with theirs, warnings.catch_warnings():
            # Python warns of other threads, and the library's are ready for a fork.
            warnings.simplefilter("ignore", DeprecationWarning)
            process.start()
        return process, ours

    def _serve(self, pipe: Connection, parents_end: Connection) -> None:
        parents_end.close()
        # The parent reports a crash, so there are to be no last words and no core file.
        faulthandler.disable()
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # Python's handlers could not run while native code loops.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPROF):
            if callable(signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                given = pipe.recv()
                signal.setitimer(signal.ITIMER_PROF, self._cpu_seconds)
                try:
                    answer: object = self._function(given), None
                except Exception as error:
                    answer = None, error
                pipe.send(answer)

"""Holds back the signals that ask the process to stop, until it is safe to."""

import contextlib
import signal
import threading
from collections.abc import Iterator

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Stopped(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number


class Guard:
    """Inside it, a signal raises `Stopped`: at once if `interruptible`, and else on leaving."""

    def __init__(self) -> None:
        self._pending: int | None = None
        self._at_once = False
        self._handlers = contextlib.ExitStack()

    def __enter__(self) -> "Guard":
        for number in _STOPS if threading.current_thread() is threading.main_thread() else ():
            # One that is ignored, as under nohup, stays so.
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                self._handlers.callback(signal.signal, number, signal.signal(number, self._handle))
        return self

    def __exit__(self, *_: object) -> None:
        self._handlers.close()
        self._raise_pending()

    @contextlib.contextmanager
    def interruptible(self) -> Iterator[None]:
        try:
            self._at_once = True
            self._raise_pending()
            yield
        finally:
            self._at_once = False
        self._raise_pending()  # Its exception may have been lost, as in a finalizer.

    def _handle(self, number: int, _: object) -> None:
        self._pending = self._pending or number
        if self._at_once:
            self._at_once = False  # A second signal must not cut the cleaning up short.
            self._raise_pending()

    def _raise_pending(self) -> None:
        if self._pending:
            raise Stopped(self._pending)

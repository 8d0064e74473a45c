"""Keeps Ctrl-C, and any other signal that Python handles, from cutting a step in two."""

# The module `signal` wraps its results in enums, which would cost a small step a third of its time.
import _signal  # type: ignore[import-not-found]
import contextlib
import threading
from collections.abc import Iterator
from types import FrameType

from opsnn import _native

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGALRM", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(_signal, name) for name in _NAMES]


@contextlib.contextmanager
def deferred_signals() -> Iterator[None]:
    """Handlers run when the block ends. Python runs them on the main thread only."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = _SIGNALS if on_main_thread else ()
    handlers = {n: handler for n in numbers if callable(handler := _signal.getsignal(n))}
    received: dict[int, FrameType | None] = {}
    deferring = False

    # If a handler raises while these are being swapped, one that stays in place does no harm.
    def receive(number: int, frame: FrameType | None) -> None:
        if deferring:
            received[number] = frame
        else:
            handlers[number](number, frame)

    try:
        for number in handlers:
            _native.set_python_handler(number, receive)
        deferring = True
        yield
    finally:
        deferring = False
        for number, handler in handlers.items():
            _native.set_python_handler(number, handler)
        for number, frame in received.items():
            handlers[number](number, frame)

"""`opsnn.enable()` and `opsnn.disable()`. Torch is imported only when the first is called."""

import contextlib
import threading

_lock = threading.RLock()
_claims = 0  # The calls of enable() that no disable() or end of a block has undone.


def enable() -> contextlib.AbstractContextManager[object]:
    """Puts opsnn's kernels behind the PyTorch operators for which they are faster, in all threads.

    It lasts until `disable()`. As a context manager it lasts for the block, and leaves in force
    whatever other `enable()` there is.
    """
    with _lock:
        _set_claims(_claims + 1)
    return _Claim()


def disable() -> None:
    """Gives every operator back to PyTorch, however many times `enable()` was called."""
    with _lock:
        _set_claims(0)


class _Claim(contextlib.AbstractContextManager[object]):
    def __exit__(self, *exception: object) -> None:
        with _lock:
            _set_claims(max(_claims - 1, 0))


def _set_claims(count: int) -> None:
    global _claims
    if bool(count) != bool(_claims):
        from opsnn._torch.routes import registration

        registration.install() if count else registration.remove()
    _claims = count

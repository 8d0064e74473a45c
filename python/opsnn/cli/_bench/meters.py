"""The time and the memory that a piece of work takes."""

import contextlib
import ctypes
import time
from collections.abc import Callable
from pathlib import Path

Work = Callable[[], object]


def best_seconds(work: Work, repeats: int) -> float:
    def once() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def _bytes_in(path: str, field: str) -> int:
    fields = dict(line.split(":", 1) for line in Path(path).read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def available_bytes() -> int | None:
    try:
        return _bytes_in("/proc/meminfo", "MemAvailable")
    except (OSError, KeyError):
        return None


def extra_bytes(work: Work) -> int | None:
    """How far the work raises the process's resident memory, or None if the system will not say.

    This sees every allocator: torch's, Python's and the library's.
    """
    # Otherwise the work could take, unseen, what an earlier call had freed.
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _bytes_in("/proc/self/status", "VmHWM")
    except (OSError, KeyError):
        return None
    work()
    return max(_bytes_in("/proc/self/status", "VmHWM") - before, 0)

"""The memory that a benchmark needs, takes and moves."""

import contextlib
import ctypes
import gc
import resource
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from opsnn import _native, _runtime
from opsnn.cli._bench.cases import BareLoop, Work
from opsnn.cli._errors import CommandError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_LARGE_BLOCK = 128 << 10
_SHARE_UNDER_CAP = 0.75


class _MallocTotals(ctypes.Structure):
    """glibc's mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 5),
    )


def keep_freed() -> None:
    """Or glibc would hand large outputs back to the system, and page faults would be timed."""
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def return_large_blocks() -> None:
    """Maps each by itself, so that resident memory follows what is in use, with no holes."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, _LARGE_BLOCK)


def bytes_in_large_blocks() -> int:
    """In use, of those that were mapped by themselves. 0 if the C library will not say."""
    _release_freed()
    with contextlib.suppress(AttributeError):
        totals = ctypes.CDLL(None).mallinfo2
        totals.restype = _MallocTotals
        return int(totals().hblkhd)
    return 0


def cap() -> None:
    """Makes this process's allocations fail before the machine runs out of memory."""
    with contextlib.suppress(OSError, KeyError):
        available = _bytes_in("/proc/meminfo", "MemAvailable")
        with contextlib.suppress(OSError, ValueError):  # A container's limit, or "max".
            available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        limit = _bytes_in("/proc/self/status", "VmData") + int(_SHARE_UNDER_CAP * available)
        soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if soft == resource.RLIM_INFINITY or limit < soft:
            resource.setrlimit(resource.RLIMIT_DATA, (limit, hard))


def _release_freed() -> None:
    gc.collect()
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _bytes_in(path: str, field: str) -> int:
    fields = dict(line.split(":", 1) for line in Path(path).read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def require(title: str, needed: int) -> None:
    _release_freed()
    with contextlib.suppress(OSError, KeyError):
        if (available := _bytes_in("/proc/meminfo", "MemAvailable")) < needed:
            raise CommandError(
                f"{title}: needs about {needed / 1e9:.1f} GB of memory, and "
                f"{available / 1e9:.1f} GB is available; name a smaller case"
            )


def extra_bytes(work: Work) -> int | None:
    """How far the work raises the process's resident memory, or None if the system will not say.

    This sees every allocator: torch's, Python's and the library's.
    """
    _release_freed()  # Or the work could take, unseen, what an earlier call had freed.
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before = _bytes_in("/proc/self/status", "VmHWM")
    except (OSError, KeyError):
        return None
    work()
    return max(_bytes_in("/proc/self/status", "VmHWM") - before, 0)


def bare_loop(
    read: Sequence[Sequence[Any]], written: Sequence[Sequence[Any]], overwrite: bool = False
) -> BareLoop:
    """Over streams side by side. Each is a list of dense tensors or arrays.

    Written streams are updated in place, or with `overwrite` lose their contents. The loop needs
    streams of one length, so it takes the start of wider ones, and its time is scaled up.
    """
    positions = [[*map(_as_bytes, position)] for position in zip(*read, *written, strict=True)]
    segments = [[buffer[: min(map(len, each))] for buffer in each] for each in positions]
    is_written = [False] * len(read) + [True] * len(written)
    loop = _native.MemoryLimit(is_written, segments, _runtime.describe()["threads"], overwrite)
    passes = (*read, *written, *([] if overwrite else written))
    moved = sum(tensor.nbytes for stream in passes for tensor in stream)
    return BareLoop(lambda: loop.measure() * moved / loop.bytes, moved)


def _as_bytes(dense: Any) -> Any:
    if not hasattr(dense, "as_strided"):
        return dense.reshape(-1).view("uint8")
    import torch

    return dense.detach().as_strided([dense.numel()], [1]).view(torch.uint8).numpy()

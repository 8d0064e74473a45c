"""What this machine is, and the most that it can do."""

import platform
from pathlib import Path

import numpy as np

from opsnn import _native

_MIB = 1 << 20


def processor() -> str:
    """The model's name, or the architecture where the system gives none."""
    try:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
    except OSError:
        lines = []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _largest_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().rstrip("K")) << 10 for size in sizes), default=0)


def memory_bandwidth(threads: int) -> float:
    """Bytes per second with Adam's traffic: one stream read, three read and written."""
    stream_bytes = min(max(64 * _MIB, 2 * _largest_cache_bytes()), 256 * _MIB)
    streams = [np.ones(stream_bytes, np.uint8) for _ in range(4)]
    limit = _native.MemoryLimit([False, True, True, True], [streams], threads)
    return limit.bytes / min(limit.measure() for _ in range(4))

"""What this machine is, and the most that it can do."""

import os
import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0))


def memory_limit(
    read: Sequence[Sequence[NDArray[Any]]], updated: Sequence[Sequence[NDArray[Any]]], threads: int
) -> _native.MemoryLimit:
    """The bare loop over these lists of dense arrays. It leaves their contents as they are."""
    segments = [
        [array.reshape(-1).view(np.uint8) for array in position]
        for position in zip(*read, *updated, strict=True)
    ]
    return _native.MemoryLimit([False] * len(read) + [True] * len(updated), segments, threads)


def _largest_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max((int(size.read_text().strip().rstrip("K")) << 10 for size in sizes), default=0)


def memory_bandwidth(threads: int) -> float:
    """Bytes per second with Adam's traffic: one stream read, three read and written."""
    stream_bytes = min(max(64 * _MIB, 2 * _largest_cache_bytes()), 256 * _MIB)
    streams = [[np.ones(stream_bytes, np.uint8)] for _ in range(4)]
    limit = memory_limit(streams[:1], streams[1:], threads)
    return limit.bytes / min(limit.measure() for _ in range(4))

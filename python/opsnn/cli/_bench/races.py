"""Times one operator beside its peers and the machine's limits."""

import contextlib
import ctypes
import dataclasses
import functools
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from opsnn import _native
from opsnn.cli._bench.operators import Benchmark, Race, Work
from opsnn.cli._errors import CommandError

_SECONDS_PER_CASE = 0.15
_SECONDS_PER_TURN = 0.005
_FEWEST_ROUNDS = 3
_MOST_STREAMS = 8
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclasses.dataclass(frozen=True)
class Result:
    benchmark: Benchmark
    seconds: float
    peers: dict[str, float]
    limit: str | None  # "memory" or "compute".
    limit_seconds: float

    @property
    def peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peers[self.peer] / self.seconds

    @property
    def share_of_limit(self) -> float | None:
        return self.limit_seconds / self.seconds if self.limit else None


def keep_freed_memory() -> None:
    """Or glibc would hand large outputs back to the system, and page faults would be timed."""
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


@torch.no_grad()
def measure(benchmark: Benchmark, threads: int) -> Result:
    torch.manual_seed(0)
    race = benchmark.prepare()
    ours = race.ours()
    for name, peer in race.peers.items():
        _compare(f"{benchmark.title}: opsnn and {name}", ours, peer(), race, benchmark.dtype)
    del ours

    sides = [race.ours, *race.peers.values()]
    best = [math.inf] * len(sides)
    bare_loops = _bare_loops(race, threads)
    spent, rounds = 0.0, 0
    while rounds < _FEWEST_ROUNDS or spent < _SECONDS_PER_CASE:
        for loop in bare_loops:  # They take turns too, since a shared machine's bandwidth drifts.
            _best_of_a_turn(loop.measure)
        start = time.perf_counter()
        for i, work in enumerate(sides):
            if rounds < 2 or i == 0 or best[i] < 2 * min(best[1:]):  # Or it cannot be the peer.
                best[i] = min(best[i], _best_of_a_turn(work))
        spent += time.perf_counter() - start
        rounds += 1

    limits: dict[str, float] = {"memory": sum(loop.measure() for loop in bare_loops)}
    limits["compute"] = race.flops and race.flops / _compute_limit(threads)
    limit = max(limits, key=limits.__getitem__)
    peers = dict(zip(race.peers, best[1:], strict=True))
    return Result(benchmark, best[0], peers, limit if limits[limit] else None, limits[limit])


def _best_of_a_turn(work: Work) -> float:
    best = math.inf
    start = now = time.perf_counter()
    while now - start < _SECONDS_PER_TURN:
        before = now
        work()
        now = time.perf_counter()
        best = min(best, now - before)
    return best


@functools.cache
def _compute_limit(threads: int) -> float:
    return max(_native.compute_limit(threads) for _ in range(3))


def _bare_loops(race: Race, threads: int) -> list[_native.MemoryLimit]:
    """Together they move the race's own tensors. They overwrite the outputs."""
    reads, writes = ({t.data_ptr(): t for t in each} for each in (race.reads, race.writes))
    tensors = [(t, address in writes) for address, t in (reads | writes).items() if t.numel()]
    overwrite = not reads.keys() & writes.keys()
    buffers = [
        (t.as_strided([t.numel()], [1]).view(torch.uint8).numpy(), written)
        for t, written in tensors
    ]
    # Buffers of one length are streamed side by side, and others one after another.
    if len(buffers) <= _MOST_STREAMS:
        lengths = {len(buffer) for buffer, _ in buffers}
        groups = [[[pair for pair in buffers if len(pair[0]) == n]] for n in lengths]
    else:
        groups = [[[pair] for pair in buffers if pair[1] == written] for written in (False, True)]
    return [
        _native.MemoryLimit(
            [written for _, written in group[0]],
            [[buffer for buffer, _ in segment] for segment in group],
            threads,
            overwrite,
        )
        for group in groups
        if group
    ]


def _tensors(results: Any) -> Iterator[torch.Tensor | None]:
    if isinstance(results, Sequence):
        for member in results:
            yield from _tensors(member)
    else:
        yield results if results is None else torch.as_tensor(results)


def _compare(who: str, ours: Any, theirs: Any, race: Race, dtype: torch.dtype) -> None:
    if race.tolerance is None:
        return
    tolerance = race.tolerance or (3e-2 if dtype.itemsize == 2 else 2e-4)
    pairs = [
        (a, b)
        for a, b in zip(_tensors(ours), _tensors(theirs), strict=False)
        if a is not None and b is not None and a.numel()
    ]
    if not pairs:
        raise CommandError(f"{who} return no results to compare")
    for position, (a, b) in enumerate(pairs):
        if a.numel() != b.numel():
            raise CommandError(f"{who} differ in the size of result {position}")
        a, b = a.float(), b.float().reshape(a.shape)
        error, largest = float((a - b).abs_().max()), float(b.abs().max())
        if not error <= tolerance * largest:
            raise CommandError(
                f"{who} differ by {error:.3g} in result {position}, which reaches {largest:.3g}"
            )

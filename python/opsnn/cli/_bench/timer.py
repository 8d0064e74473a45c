"""The one timer: all sides take turns on the same threads, warm, and each keeps its best."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from opsnn import _native, _runtime
from opsnn.cli._bench import memory
from opsnn.cli._bench.cases import Benchmark, Race, Work, reported
from opsnn.cli._errors import CommandError

_SECONDS_PER_CASE = 0.15
_SECONDS_PER_TURN = 0.005
_TRIAL_TURNS = 2
_OUT_OF_THE_RACE = 2  # A peer that takes this many times as long as another in the trial.


@dataclasses.dataclass(frozen=True)
class Result:
    benchmark: Benchmark
    seconds: float
    peers: dict[str, float]
    limit: str | None = None  # "memory" or "compute".
    limit_seconds: float = 0
    bytes_moved: int = 0
    unit: str = "s"  # Of `seconds` and `peers`. It is "B" where allocations are counted.
    extra_bytes: int | None = None
    peer_extra_bytes: int | None = None
    details: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None

    @property
    def share_of_limit(self) -> float | None:
        return self.limit_seconds / self.seconds if self.limit else None

    @property
    def meets_target(self) -> bool | None:
        """None if the target is against a peer that is not installed."""
        case, ratio, share = self.benchmark, self.ratio, self.share_of_limit
        if ratio is None and case.target:
            return None
        near_limit = share is None or share >= (case.limit_target or 0)
        return near_limit and (case.mean or ratio is None or case.accepts(ratio))


def measure(benchmark: Benchmark, progress: Callable[[float], object] = lambda _: None) -> Result:
    """`progress` is told what share is done."""
    race = benchmark.prepare()
    ours, running, peers = _trial(benchmark.name, race)
    if race.check:
        race.check()
    loops = [math.inf] * len(race.traffic)
    spent, rounds = 0.0, 0
    while rounds < race.rounds or spent < _SECONDS_PER_CASE:
        if rounds < race.rounds:
            progress(rounds / race.rounds)
        # They take turns too, since a shared machine's bandwidth drifts.
        for i, loop in enumerate(race.traffic):
            loops[i] = min(loops[i], _turn(Race(race.ours, meter=reported), loop.seconds))
        start = time.perf_counter()
        ours = min(ours, _turn(race, race.ours))
        for name, peer in running.items():
            peers[name] = min(peers[name], _turn(race, peer))
        spent += time.perf_counter() - start
        rounds += 1
    if race.check:
        race.check()

    limits = {"memory": sum(loops), "compute": race.flops and race.flops / _compute_limit()}
    limit = max(limits, key=limits.__getitem__)
    fastest = running.get(min(running, key=peers.__getitem__, default=""))
    return Result(
        benchmark,
        ours,
        peers,
        limit if limits[limit] else None,
        limits[limit],
        round(sum(loop.bytes for loop in race.traffic)),
        race.unit,
        memory.extra_bytes(race.ours) if race.watch_memory else None,
        memory.extra_bytes(fastest) if race.watch_memory and fastest else None,
        race.details,
    )


def _trial(title: str, race: Race) -> tuple[float, dict[str, Work], dict[str, float]]:
    """Warms, compares and tries each side. Returns our time, the peers that stay, and all times."""

    def first_call(work: Work) -> list[Any]:
        if race.reset:
            race.reset()
        results = work()
        is_compared = not race.check and race.tolerance is not None
        return [t if t is None else t.clone() for t in _tensors(results)] if is_compared else []

    def tried(work: Work) -> float:
        return min(_turn(race, work) for _ in range(_TRIAL_TURNS))

    results = first_call(race.ours)[: race.compared]
    ours, running, peers = tried(race.ours), {}, {}
    for name, peer in race.peers.items() if isinstance(race.peers, Mapping) else race.peers:
        if (theirs := first_call(peer)) or results:
            _compare(f"{title}: opsnn and {name}", results, theirs, race.tolerance or 0)
        running[name], peers[name] = peer, tried(peer)
        del peer, theirs
        cutoff = _OUT_OF_THE_RACE * min(peers.values())
        running = {name: work for name, work in running.items() if peers[name] <= cutoff}
    return ours, running, peers


def _turn(race: Race, work: Work) -> float:
    best, calls, end = math.inf, 0, time.perf_counter() + _SECONDS_PER_TURN
    while calls < race.calls or time.perf_counter() < end:
        if race.reset:
            race.reset()
        best, calls = min(best, race.meter(work)), calls + 1
    return best


@functools.cache
def _compute_limit() -> float:
    return max(_native.compute_limit(_runtime.describe()["threads"]) for _ in range(3))


def _tensors(results: Any) -> Iterator[Any]:
    if isinstance(results, Sequence):
        for member in results:
            yield from _tensors(member)
    else:
        yield results


def _compare(who: str, ours: list[Any], theirs: list[Any], tolerance: float) -> None:
    pairs = [
        (a, b)
        for a, b in zip(ours, theirs, strict=False)
        if a is not None and b is not None and a.numel()
    ]
    if not pairs:
        raise CommandError(f"{who} return no results to compare")
    for position, (a, b) in enumerate(pairs):
        if a.numel() != b.numel():
            raise CommandError(f"{who} differ in the size of result {position}")
        a, b = (x if x.is_complex() else x.float() for x in (a, b.reshape(a.shape)))
        error, largest = float((a - b).abs().max()), float(b.abs().max())
        if not error <= tolerance * largest:
            raise CommandError(
                f"{who} differ by {error:.3g} in result {position}, which reaches {largest:.3g}"
            )

"""How a benchmark is declared. A suite is a module whose `benchmarks()` returns some."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

Work = Callable[[], Any]


def wall_clock(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def reported(work: Work) -> float:
    """The meter of sides that return their own reading."""
    return float(work())


class BareLoop(NamedTuple):
    """Moves the bytes that the work must move, and computes nothing."""

    seconds: Callable[[], float]  # Makes a pass.
    bytes: float


@dataclasses.dataclass(frozen=True)
class Race:
    """The sides of one benchmark, with their data made."""

    ours: Work
    # The fastest counts. Given as an iterator, those that are far slower are freed one by one.
    peers: Mapping[str, Work] | Iterable[tuple[str, Work]] = ()
    # The limits. With both, the one that binds counts.
    traffic: Sequence[BareLoop] = ()
    flops: float = 0  # In fp32.

    # Raises CommandError if results are wrong. It is called after each side's first call, and again
    # after the timing. Without it, what the first calls return is compared, within `tolerance` of
    # its largest magnitude: None is for what cannot be compared.
    check: Work | None = None
    tolerance: float | None = 2e-4
    compared: int | None = None  # How many of the results, if not all.

    meter: Callable[[Work], float] = wall_clock
    unit: str = "s"
    reset: Work | None = None  # Restores data that a call overwrites, outside the timing.
    rounds: int = 2  # At least, after the trial.
    calls: int = 1  # In a turn, at least. With more, a side finds its own data in the cache.
    watch_memory: bool = False
    # Further figures for the report, which the sides may fill in as they run.
    details: dict[str, float] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Benchmark:
    name: str
    prepare: Callable[[], Race]
    group: str = ""  # It has a line in the summary.
    family: str = ""
    title: str = ""  # Shown in place of the name.
    target: float | None = None  # The least multiple of the peer's speed.
    at_most: float | None = None  # Or else the greatest multiple of its cost.
    limit_target: float | None = None  # The least share of the limit's speed.
    mean: bool = False  # The target is for the group's geometric mean, and not for each case.

    def accepts(self, ratio: float) -> bool:
        return ratio * self.at_most >= 1 if self.at_most else ratio >= (self.target or 0)

"""What a measurement reports, while it runs and at its end."""

import dataclasses
from collections.abc import Callable

from opsnn.cli._bench.cases import IterationCase, OptionCase, StepCase

# Told what is being done, and what share of the case is done.
Progress = Callable[[str, float], None]


@dataclasses.dataclass(frozen=True)
class Peer:
    mode: str
    seconds: float
    extra_bytes: int | None
    seconds_by_mode: dict[str, float]


@dataclasses.dataclass(frozen=True)
class StepResult:
    case: StepCase | OptionCase
    seconds: float
    extra_bytes: int | None
    limit_seconds: float
    bytes_moved: int
    torch: Peer | None
    state_bytes: float | None = None  # Per parameter.

    @property
    def speedup(self) -> float | None:
        return self.torch.seconds / self.seconds if self.torch else None

    @property
    def share_of_limit(self) -> float:
        return self.limit_seconds / self.seconds

    @property
    def meets_target(self) -> bool | None:
        if self.speedup is None:
            return None
        near_limit = self.share_of_limit >= (self.case.limit_target or 0)
        return near_limit and self.speedup >= (self.case.speedup_target or 0)


@dataclasses.dataclass(frozen=True)
class IterationResult:
    case: IterationCase
    seconds: float
    seconds_outside_step: float
    torch_mode: str
    torch_seconds: float
    torch_seconds_outside_step: float

    @property
    def speedup(self) -> float:
        return self.torch_seconds / self.seconds


@dataclasses.dataclass(frozen=True)
class Report:
    processor: str
    isa: str
    threads: int
    torch: str | None
    steps: dict[str, StepResult] = dataclasses.field(default_factory=dict)
    iterations: dict[str, IterationResult] = dataclasses.field(default_factory=dict)

    @property
    def setting(self) -> str:
        peer = f"PyTorch {self.torch}" if self.torch else "no PyTorch"
        return f"{self.processor}, {self.isa}, threads: {self.threads}, {peer}"

"""What `optimizer.last_step` holds."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fallback:
    """`param_groups[group]["params"][index]` went through torch's own update."""

    group: int
    index: int
    reason: str


@dataclass(frozen=True)
class StepReport:
    """How many parameters a step updated natively, and which it left to torch."""

    native: int = 0
    fallbacks: tuple[Fallback, ...] = ()
    # Of all gradients, unscaled and before clipping. None unless an option has it measured.
    grad_norm: float | None = None
    # Whether `skip_nonfinite` left everything as it was.
    skipped: bool = False

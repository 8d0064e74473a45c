"""Holds rounded results against float64. A code must be exact, except very near a tie."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opsnn import _definitions
from opsnn._check.oracle import mapped
from opsnn._check.rows import Arguments

_ROUNDINGS = {"floor": torch.floor, "ceil": torch.ceil, "trunc": torch.trunc}
_FLOAT32 = torch.finfo(torch.float32)


def unpacked(words: Tensor, axis: int = -1) -> Tensor:
    """The 4-bit codes in a tensor of int32 or int8, in order along that axis."""
    words = torch.atleast_1d(words).movedim(axis, -1)
    nibbles = words.long()[..., None] >> torch.arange(0, 8 * words.itemsize, 4) & 15
    return ((nibbles ^ 8) - 8).flatten(-2).movedim(-1, axis)


@dataclasses.dataclass(frozen=True)
class Near:
    """A float64 value, and the magnitude that its error in float32 is relative to."""

    value: Tensor
    magnitude: Tensor

    def bounds(self, ulps: float) -> tuple[Tensor, Tensor]:
        error = ulps * _FLOAT32.eps * self.magnitude.abs().nan_to_num(0, 0) + _FLOAT32.tiny
        return self.value - error, self.value + error

    def check(self, name: str, given: Tensor, ulps: float) -> None:
        low, high = (end.float().to(given.dtype).double() for end in self.bounds(ulps))
        _expect_between(name, low, given, high)


@dataclasses.dataclass(frozen=True)
class Codes(Near):
    bits: int = 8
    mode: str = "rint"

    def check(self, name: str, given: Tensor, ulps: float) -> None:
        rounding, end = _ROUNDINGS.get(self.mode, torch.round), 2 ** (self.bits - 1)
        low, high = (rounding(x).clamp(-end, end - 1) for x in self.bounds(ulps))
        _expect_between(name, low, unpacked(given) if self.bits == 4 else given, high)


def _expect_between(name: str, low: Tensor, given: Tensor, high: Tensor) -> None:
    if given.numel() != low.numel():
        raise AssertionError(f"{name}: expected shape {list(low.shape)}, given {list(given.shape)}")
    low, given, high = low.flatten(), given.double().flatten(), high.flatten()
    if (wrong := (~((low <= given) & (given <= high))).nonzero()).numel():
        at = int(wrong[0])
        raise AssertionError(f"{name}[{at}]: expected {low[at]} to {high[at]}, given {given[at]}")


Reference = Callable[[Arguments], dict[str, Near]]


def checker(name: str, reference: Reference, ulps: float) -> Callable[..., None]:
    """A row's `check`. The reference finds in `written` the outputs that were not left out."""

    def check(*values: Any) -> None:
        op = _definitions.find(name)
        results, sample = values[: -len(op.inputs)], values[-len(op.inputs) :]
        written = dict(zip((param.name for param in op.outputs), results, strict=False))
        a = Arguments(op, mapped(lambda x: x.double() if x.is_floating_point() else x, sample))
        a.values["written"] = written
        for output, expected in reference(a).items():
            if output in written:
                expected.check(output, written[output], ulps)

    return check

"""What a search may vary, and the values that the kernel and the user allow."""

import bisect
import dataclasses
import math
import re
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from opsnn import _spelling
from opsnn._planning import Report
from opsnn.cli import _names
from opsnn.cli._errors import CommandError, UsageError

Kind = Literal["tile", "buffers", "cores", "choice"]
# The words after NAME= in --fix or --limit. None keeps the default plan's value.
Limits = Mapping[str, str | None]

_DEEPEST_QUEUE = 64
_LIKE_A_COUNT_OF_BUFFERS = 4
_MOST_GROWTH = 4096


@dataclasses.dataclass(frozen=True)
class Knob:
    name: str
    kind: Kind
    default: int
    most: int  # For a tile, the whole loop.
    allowed: Sequence[int]  # Ascending. The last may pass `most`, and then stands for it.
    # Of the values that a search may start from. None if only those that are listed will do.
    ends: tuple[int, float] | None = (0, math.inf)

    @property
    def group(self) -> str:
        """The pass that it belongs to, if the call has several."""
        return self.name.rpartition(".")[0]

    def at_least(self, value: float) -> int:
        """Or else the largest."""
        place = min(bisect.bisect_left(self.allowed, value), len(self.allowed) - 1)
        return min(self.allowed[place], self.most)

    def at_most(self, value: float) -> int:
        """Or else the smallest."""
        if value >= self.most:
            return self.at_least(value)
        return min(self.allowed[max(bisect.bisect_right(self.allowed, value) - 1, 0)], self.most)

    def allows(self, value: int) -> bool:
        return self.ends[0] <= value <= self.ends[1] if self.ends else value in self.allowed


def knob(name: str, kind: Kind, value: int, most: int, step: int = 1) -> Knob:
    least = 0 if kind == "choice" else step
    return Knob(name, kind, value, most, range(least, max(most, least) + step, step))


def declared(report: Report) -> list[Knob]:
    return [knob(name, **members) for name, members in report["knobs"].items()]


def guessed(report: Report, dtype: str) -> list[Knob]:
    """For a plug-in that declares none: any field above 0 may be a size or a count."""
    block = max(report["profile"]["block_bytes"] // np.dtype(dtype).itemsize, 1)
    knobs = []
    for name, value in report["plan"].items():
        if value > _LIKE_A_COUNT_OF_BUFFERS:
            most = max(min(value * _MOST_GROWTH, 2**32 - 1), value)  # It may have 32 bits.
            counts_blocks = value > block and value % block == 0
            knobs.append(knob(name, "tile", value, most, block if counts_blocks else 1))
        elif value > 0:
            knobs.append(knob(name, "buffers", value, _DEEPEST_QUEUE))
    return knobs


def block_dim(report: Report) -> Knob:
    return knob("blockDim", "cores", report["launch"]["blockDim"], report["profile"]["cores"])


def parse_limits(fixed: Sequence[str], limited: Sequence[str]) -> dict[str, str | None]:
    limits: dict[str, str | None] = {}
    for option, words in (("--fix", fixed), ("--limit", limited)):
        for word in words:
            name, equals, text = word.partition("=")
            if option == "--limit" and not equals:
                raise UsageError(f'--limit: expected NAME=LOW..HIGH or NAME=A,B, given "{word}"')
            if option == "--fix" and ("," in text or ".." in text):
                raise UsageError(f'--fix: expected one value, given "{word}"; see --limit')
            if _names.match(name, limits, option):
                raise UsageError(f'{option}: "{name}" is given twice')
            limits[name] = text if equals else None
    return limits


def spelt(limits: Limits, known: Sequence[str]) -> Limits:
    """The same limits under the knobs' own names."""
    renamed = {}
    for given, text in limits.items():
        name = _names.match(given, known, "--fix or --limit")
        if name is None:
            hint = _spelling.suggestion(given[:80].lower(), {each.lower(): each for each in known})
            raise UsageError(
                f'the search varies no field named "{given[:80]}"; '
                + (hint or f"try {', '.join(known)}")
            )
        renamed[name] = text
    return renamed


def limited(free: Knob, limits: Limits) -> Knob:
    if free.name not in limits:
        return free
    text = limits[free.name]
    least, most = min(free.allowed[0], 1), max(free.most, free.default)
    allowed: Sequence[int]
    ends = None
    if text is None:
        allowed = [free.default]
    elif span := re.fullmatch(r"([0-9]{0,18})\.\.([0-9]{0,18})", text):
        ends = low, high = int(span[1] or least), int(span[2] or most)
        first = bisect.bisect_left(free.allowed, low) if low <= free.most else len(free.allowed)
        last = bisect.bisect_right(free.allowed, high) if high < free.most else len(free.allowed)
        allowed, most = free.allowed[first:last], free.most
        allowed = allowed or [free.default] * (low <= free.default <= high)
    elif re.fullmatch(r"[0-9]{1,18}(,[0-9]{1,18})*", text):
        allowed = sorted({n for n in map(int, text.split(",")) if least <= n <= most})
    else:
        raise UsageError(f'{free.name}: expected a number, A,B or LOW..HIGH, given "{text[:80]}"')
    if not allowed:
        assert isinstance(free.allowed, range)
        steps = f" in steps of {free.allowed.step}" if free.allowed.step > 1 else ""
        raise CommandError(
            f"the search space is empty: {free.name} goes from {free.at_least(0)} to "
            f"{free.most}{steps} in this call, and is limited to {text}"
        )
    return dataclasses.replace(free, most=most, allowed=allowed, ends=ends)

"""Examines what one call did, and says what if anything was wrong with it."""

import dataclasses
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from opsnn._check.memory import Array, Placed
from opsnn._planning import Report


@dataclasses.dataclass(frozen=True)
class Failure:
    """One of the simulator's findings, or a fault that shows only in the results."""

    kind: str
    message: str
    core: int | None = None
    tile: int | None = None
    buffer: str | None = None
    begin: int | None = None  # With `end`, a range of bytes.
    end: int | None = None
    element: int | None = None  # Counted through a whole list.


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Elements of a tensor from `start` on, in row-major order, beside what they should be."""

    name: str
    position: int  # In its list.
    given: Array
    expected: Array
    ulps: Array
    allowed: float | None  # None for what is not rounded, such as a count.
    start: int = 0
    inputs: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Columns, to be quoted.

    def complaint(self) -> tuple[int, str] | None:
        """The first wrong element, and what is wrong with it."""
        if not (wrong := np.flatnonzero(self.ulps > (self.allowed or 0))).size:
            return None
        at, digits = int(wrong[0]), 17 if self.given.itemsize == 8 else 9
        given, expected = (f"{float(each[at]):.{digits}g}" for each in (self.given, self.expected))
        fact = f"is {given}, expected {'' if self.allowed else 'exactly '}{expected}"
        if self.allowed and math.isfinite(self.ulps[at]):
            fact += f" ({self.ulps[at]:.3g} ulps off, {self.allowed:g} allowed)"
        at += self.start
        quoted = [f"{n}={float(x[at]):.9g}" for n, x in self.inputs.items() if np.ndim(x) == 1]
        return at, fact + f", for {', '.join(quoted)}" * bool(quoted)


@dataclasses.dataclass
class Outcome:
    case: Any = None
    findings: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    failure: Failure | None = None
    largest_ulps: dict[str, float] = dataclasses.field(default_factory=dict)  # By dtype.
    values_compared: int = 0
    declined: str | None = None  # Why a planner did not take the call.

    def examine(
        self,
        tensors: Mapping[str, list[Placed]],
        comparisons: Iterable[Comparison] = (),
        written: Collection[str] = (),
        plan: Report | None = None,
    ) -> None:
        """Notes the earliest fault. Only what is compared, or named as `written`, may change.

        With the report of the call's plan, a wrong value is traced to its core and tile.
        """
        may_change = [tensor for name in written for tensor in tensors.get(name, ())]
        faults = []
        for each in comparisons:
            may_change += tensors.get(each.name, [])[each.position : each.position + 1]
            if each.allowed is not None and each.ulps.size:
                dtype = each.given.dtype.name
                self.values_compared += each.ulps.size
                largest = max(float(each.ulps.max()), self.largest_ulps.get(dtype, 0))
                self.largest_ulps[dtype] = largest
            if complaint := each.complaint():
                faults.append(_wrong(tensors, each.name, each.position, *complaint, plan or {}))
        faults += _unwanted_writes(tensors, set(may_change), plan or {})
        self.failure = min(faults, key=_earliness, default=None)


def _earliness(failure: Failure) -> float:
    return math.inf if failure.element is None else failure.element


def _unwanted_writes(
    tensors: Mapping[str, list[Placed]], may_change: Collection[Placed], plan: Report
) -> Iterator[Failure]:
    for name, members in tensors.items():
        for position, tensor in enumerate(members):
            if tensor not in may_change and (changes := tensor.changes()).size:
                at = int(changes[0])
                fact = f"is {tensor.array.flat[at]}, expected exactly {tensor.before.flat[at]}"
                yield _wrong(tensors, name, position, at, fact, plan)
            if not tensor.fence_is_intact():
                message = f"stray_write: memory beside {name} changed"
                yield Failure("stray_write", message, buffer=name)


def _wrong(
    tensors: Mapping[str, list[Placed]], name: str, position: int, at: int, fact: str, plan: Report
) -> Failure:
    members = tensors.get(name, [])
    element = at + sum(tensor.array.size for tensor in members[:position])
    core = tile = None
    place = ""
    for each in plan.get("cores", []):
        stores = [store for store in each.get("stores", []) if store[0] <= element < store[1]]
        if stores:
            core, (start, end, tile) = each["core"], stores[0]
            place = f" at core {core}, tile {tile}, elements [{start}, {end})"
            break
        if each["start"] <= element < each["end"]:
            core = each["core"]
            worker = "core" if "profile" in plan else "thread"
            place = f" at {worker} {core}, elements [{each['start']}, {each['end']})"
    tensor = f"{name}[{position}]" if position or len(members) > 1 else name
    message = f"wrong_value{place}: element {at} of {tensor} {fact}"
    return Failure("wrong_value", message, core, tile, name, element=element)

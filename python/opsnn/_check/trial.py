"""Runs one case, and says what if anything was wrong with it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opsnn import _planning
from opsnn._check import errors, range_errors, references, tensors
from opsnn._check.cases import Case
from opsnn._check.tensors import Fenced
from opsnn._planning import Plan, Report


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


@dataclasses.dataclass
class Outcome:
    case: Case
    findings: list[dict[str, Any]] = dataclasses.field(default_factory=list)
    failure: Failure | None = None
    largest_ulps: dict[str, float] = dataclasses.field(default_factory=dict)  # By dtype.
    values_compared: int = 0


@dataclasses.dataclass(frozen=True)
class Checker:
    """Tries cases on the current device, with the operator's own plan or with `plan` over it."""

    plan: Plan
    max_ulps: float | None

    def allowed_ulps(self, dtype: str) -> float:
        return errors.allowed_ulps(dtype) if self.max_ulps is None else self.max_ulps

    def attempt(self, case: Case) -> Outcome:
        operands = tensors.make(case) if case.with_data else {}
        views = {name: [tensor.view for tensor in each] for name, each in operands.items()}
        try:
            report = _planning.explain(case, self.plan, views or None)
        except ValueError as refusal:
            return Outcome(case, failure=Failure("refused", str(refusal)))
        outcome = Outcome(case, report.get("findings", []), _first_error(report))
        if not case.with_data and report.get("simulated") is False:
            outcome.failure = Failure("too_large", "the call is too large to simulate")
        if outcome.failure or not case.with_data:
            return outcome
        before = [_values_at(case, operands, position) for position in range(len(case.shapes))]
        try:
            _planning.run(case, self.plan, views)
        except ValueError as fault:
            outcome.failure = Failure("kernel_failed", str(fault))
            return outcome
        faults = [*self._compare(outcome, report, operands, before), *_stray_writes(operands)]
        outcome.failure = min(faults, key=_earliness, default=None)
        return outcome

    def _compare(
        self,
        outcome: Outcome,
        report: Report,
        operands: Mapping[str, list[Fenced]],
        inputs: list[dict[str, Any]],
    ) -> Iterator[Failure]:
        case = outcome.case
        reference = references.reference_for(case.op)
        first = 0
        for position, before in enumerate(inputs):
            after = {name: _member(each, position).flat() for name, each in operands.items()}
            length = math.prod(case.shapes[position])
            measured = set()
            measure = errors.measure if case.rows is None else range_errors.measure
            for name, start, expected, ulps in measure(reference, before, after, length):
                dtype = after[name].dtype.name
                measured.add(name)
                outcome.values_compared += ulps.size
                largest = float(ulps.max())
                outcome.largest_ulps[dtype] = max(largest, outcome.largest_ulps.get(dtype, 0))
                if largest > self.allowed_ulps(dtype):
                    at = int(np.argmax(ulps > self.allowed_ulps(dtype)))
                    fact = f"is {float(after[name][start + at]):.9g}, expected {expected[at]:.9g}"
                    if math.isfinite(ulps[at]):
                        fact += f" ({ulps[at]:.3g} ulps off, {self.allowed_ulps(dtype):g} allowed)"
                    fact += f", for {_inputs_at(before, start + at)}"
                    yield _wrong(case, report, name, position, first, start + at, fact)
            if length:
                yield from _exact_parts(case, report, position, first, before, after, measured)
            first += length


def _first_error(report: Report) -> Failure | None:
    names = [field.name for field in dataclasses.fields(Failure)]
    for finding in report.get("findings", []):
        if finding["severity"] == "error":
            return Failure(**{name: finding[name] for name in names if name in finding})
    return None


def _inputs_at(before: Mapping[str, Any], index: int) -> str:
    columns = {name: values for name, values in before.items() if np.ndim(values) == 1}
    return ", ".join(f"{name}={float(values[index]):.9g}" for name, values in columns.items())


def _earliness(failure: Failure) -> float:
    return math.inf if failure.element is None else failure.element


def _member(each: list[Fenced], position: int) -> Fenced:
    return each[position if len(each) > 1 else 0]


def _values_at(case: Case, operands: Mapping[str, list[Fenced]], position: int) -> dict[str, Any]:
    """The inputs at one list position as the operator will see them: rounded to their dtypes."""
    values: dict[str, Any] = {}
    for param in case.op.inputs:
        if param.kind == "scalar":
            values[param.name] = float(case.scalar(param))
        elif not param.is_tensor:
            values[param.name] = case.settings[param.name]
        elif param.name not in operands:
            values[param.name] = None
        else:
            flat = _member(operands[param.name], position).flat()
            values[param.name] = flat.copy() if param.form == "elements" else float(flat[0])
    return values


def _exact_parts(
    case: Case,
    report: Report,
    position: int,
    first: int,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
    measured: set[str],
) -> Iterator[Failure]:
    """Step counts, and the inputs that should not have changed at all."""
    one_row = {n: v[:1].astype(np.float64) if np.ndim(v) == 1 else v for n, v in before.items()}
    with np.errstate(all="ignore"):
        changes = references.reference_for(case.op)(one_row)
    replaced = {p.replaces for p in case.op.outputs} if case.layout == "in place" else set()
    for name in sorted(after.keys() & before.keys() - measured - replaced):
        expected = np.atleast_1d(changes.get(name, before[name]))
        differences = np.flatnonzero((after[name] != expected) & ~np.isnan(expected))
        if differences.size:
            at = int(differences[0])
            fact = f"is {float(after[name][at]):.9g}, expected exactly {float(expected[at]):.9g}"
            yield _wrong(case, report, name, position, first, at, fact)


def _wrong(
    case: Case, report: Report, name: str, position: int, first: int, index: int, fact: str
) -> Failure:
    """A wrong value, with the core and tile that stored it."""
    tensor = f"{name}[{position}]" if _planning.takes_lists(case.op) else name
    element = first + index
    core = tile = None
    place = ""
    # A kernel may walk transposed operands in another order than that of their indices.
    for each in report["cores"] if case.layout != "transposed" else []:
        stores = [store for store in each.get("stores", []) if store[0] <= element < store[1]]
        if stores:
            core, (start, end, tile) = each["core"], stores[0]
            place = f" at core {core}, tile {tile}, elements [{start}, {end})"
            break
        if each["start"] <= element < each["end"]:
            core = each["core"]
            worker = "core" if "profile" in report else "thread"
            place = f" at {worker} {core}, elements [{each['start']}, {each['end']})"
    message = f"wrong_value{place}: element {index} of {tensor} {fact}"
    return Failure("wrong_value", message, core, tile, name, element=element)


def _stray_writes(operands: Mapping[str, list[Fenced]]) -> Iterator[Failure]:
    for name, each in operands.items():
        if not all(tensor.fence_is_intact() for tensor in each):
            yield Failure("stray_write", f"stray_write: memory beside {name} changed", buffer=name)

"""Runs a plan with data, since one with no error may yet compute something else."""

import argparse
import functools
import math
import os
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from rich.console import RenderableType

from opsnn import _planning
from opsnn._check import samples, swept
from opsnn._check.cases import Case
from opsnn._definitions import Operator
from opsnn._planning import Plan, Report
from opsnn.cli import _report, _request, _subject, _wording
from opsnn.cli._errors import CommandError, UsageError
from opsnn.cli._request import Request
from opsnn.cli._subject import Subject

_Results = list[tuple[str, NDArray[Any]]]

# The least and the most of the floats, in eighths, and of the integers. Sums of eighths are exact
# in any order, and with both signs one missing term shows. Later rows suit narrower domains.
_DRAWS = (
    ((-8, 8), (0, 7)),
    ((-8, 8), (0, 1)),
    ((1, 7), (0, 1)),
    ((1, 7), (1, 1)),
    ((1, 7), (0, 0)),
)
_WIDE_ULPS, _NARROW_ULPS = 64, 4


class CannotJudge(CommandError):
    """There is no data to run the call on."""


def _is_float(dtype: str) -> bool:
    return "float" in dtype


class Judge:
    """For an update, by its float64 reference; for any other call, by its default plan's result."""

    def __init__(self, request: Request, subject: Subject, max_ulps: float | None = None) -> None:
        self._request, self._subject, self._max_ulps = request, subject, max_ulps
        self.against = "the float64 reference" if request.op.is_update else "the default plan"

    def fault(self, plan: Plan) -> str | None:
        """What is wrong with the plan's result, on the current device."""
        if self._request.op.is_update:
            failure = swept.attempt(self._case, plan, self._max_ulps).failure
            return failure.message if failure else None
        draw, expected = self._expected
        try:
            given = self._run(plan, draw)
        except ValueError as error:
            return str(error).removeprefix(f"{self._request.op.name}: ")
        return next(self._differences(given, expected), None)

    @functools.cached_property
    def _case(self) -> Case:
        request = self._request
        flags = {k: v for k, v in _planning.defaults(request.op).items() if isinstance(v, bool)}
        settings = samples.usual_settings(request.op, {**flags, **request.settings})
        case = Case(request.op, request.shapes, self._subject.asked["dtype"], settings)
        _require_memory(swept.peak_bytes(case))
        return case

    @functools.cached_property
    def _expected(self) -> tuple[int, _Results]:
        """From the first draw that the operator takes, and if possible turns into no NaN."""
        _require_memory(sum(40 * math.prod(x["shape"]) for x in self._subject.asked["operands"]))
        fallback, refusal = None, ""
        for draw in range(len(_DRAWS)):
            try:
                results = self._run({}, draw)
            except ValueError as error:
                refusal = str(error)
                continue
            if not any(_is_float(x.dtype.name) and np.isnan(x).any() for _, x in results):
                return draw, results
            fallback = fallback or (draw, results)
        if fallback is None:
            raise CannotJudge(f"no data that was drawn suits the call: {refusal}")
        return fallback

    def _run(self, plan: Plan, draw: int) -> _Results:
        op, random = self._subject.op, np.random.default_rng(0)
        tensors: dict[str, list[NDArray[Any]]] = {}
        for operand in self._subject.asked["operands"]:
            dtype, shape = operand["dtype"], operand["shape"]
            least, most = _DRAWS[draw][not _is_float(dtype)]
            if op.param(operand["name"]).output:
                least = most = 0
            drawn = random.integers(
                least, min(most, 1) + 1 if dtype == "bool" else most + 1, shape, np.int8
            )
            array = np.asarray(drawn * np.float32(1 / 8) if _is_float(dtype) else drawn)
            tensors.setdefault(operand["name"], []).append(array.astype(dtype, copy=False))
        _planning.run_values(op, self._subject.values | _planning.as_values(op, tensors), plan)
        written = (p.name for p in op.params if p.name in tensors and (p.writes or p.output))
        return [(name, array) for name in written for array in tensors[name]]

    def _differences(self, given: _Results, expected: _Results) -> Iterator[str]:
        for (name, got), (_, wanted) in zip(given, expected, strict=True):
            wrong = got != wanted
            if wrong.any() and _is_float(wanted.dtype.name):
                usual = _WIDE_ULPS if wanted.itemsize >= 4 else _NARROW_ULPS
                ulps = usual if self._max_ulps is None else self._max_ulps
                bound = ulps * float(ml_dtypes.finfo(wanted.dtype).eps)
                got, wanted = got.astype(np.float64), wanted.astype(np.float64)
                # Where terms cancel, the error is that of a result of the usual size.
                finite = np.abs(wanted[np.isfinite(wanted)])
                scale = finite.mean() if finite.size else 0
                wrong = ~np.isclose(got, wanted, bound, bound * scale, equal_nan=True)
            for at in np.flatnonzero(wrong)[:1]:
                yield (
                    f"wrong_value: element {at} of {name} is {float(got.flat[at]):.9g}, "
                    f"and {float(wanted.flat[at]):.9g} under the default plan"
                )


def _require_memory(needed: int) -> None:
    if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        size = _wording.scaled(needed, "B")
        raise CannotJudge(f"a run with data takes up to {size}, more than this machine has")


def verdict(
    op: Operator, arguments: argparse.Namespace
) -> tuple[Report, list[RenderableType], str | None]:
    """`opsnn check --plan` for a network operator: the report, its parts and the error."""
    if arguments.samples is not None or arguments.seed is not None:
        raise UsageError("--samples and --seed: a plan holds for one call, so nothing is sampled")
    request = _request.parse(arguments)
    subject = _subject.of(request)
    judge = Judge(request, subject, arguments.max_ulps)
    with _planning.on_device(request.device):
        plan = request.plan_for(subject.explain)
        planned = subject.explain(plan)
        if not planned["simulated"]:
            raise CommandError(f"{op.name}: the call is too large to simulate")
        error = _planning.error_in(planned)
        fault = error["message"] if error else judge.fault(plan)
    kind = fault and (error["kind"] if error else "wrong_value")
    warnings = [] if fault else planned["findings"]
    report = subject.asked | {
        "device": request.device,
        "kernel": planned["kernel"],
        "passed": not fault,
        "checked_against": judge.against,
        "warnings": warnings,
        "failure": fault and (error or {"kind": kind, "message": fault}),
    }
    compared = (
        f"every result against that of {judge.against}, and not against an independent "
        f"reference; opsnn check {op.name} holds default plans to one"
    )
    lines = [
        (op.name, f"{'FAILED' if fault else 'PASSED'} on {_wording.device(planned)}"),
        ("Call", _wording.call(report, request.settings)),
        ("Kernel", planned["kernel"]),
        ("Error", fault) if fault else ("Compared", compared),
        *(("Warning", _wording.finding(warning)) for warning in warnings),
    ]
    return report, [_report.fields(lines)], kind and f"under {request.plan_path}: {kind}"

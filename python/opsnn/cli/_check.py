"""`opsnn check`: an operator against its float64 reference, on awkward shapes."""

import argparse
import dataclasses
import functools
import importlib.util
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import RenderableType

from opsnn import _planning
from opsnn._check import cases, errors, gradients, samples, shaped, shaped_cases, swept
from opsnn._check.cases import Case
from opsnn._check.shaped_cases import ShapedCase
from opsnn._check.shrink import shrink
from opsnn._check.trial import Outcome
from opsnn._definitions import Operator
from opsnn._planning import Report
from opsnn.cli import _attributes, _names, _plan_check, _report, _request, _sketch, _wording
from opsnn.cli._errors import CommandError, UsageError
from opsnn.cli._request import Request

_SAMPLES = 200
_NOT_FOR_SAMPLES = ("settings", "shape", "dtype", "profile", "max_ulps")
_EPILOG = """\
For an optimizer or a plug-in, --shape, --dtype and each NAME=VALUE are swept unless given. Other
operators are checked against PyTorch on drawn samples, and a --plan of theirs only against the
results of their default plan. The exit status is 0 only on a pass.

examples:
  opsnn check Softmax --samples 1000
  opsnn check FusedAdam
  opsnn check TutorialAdd --plugin libtutorial_add.so
  opsnn check ApplyCenteredRMSProp --shape 1000,1000 --plan plan.json"""


_Attempt = Callable[[Any], Outcome]  # Of a Case or a ShapedCase.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    _request.add_arguments(parser)
    parser.add_argument(
        "--max-ulps",
        metavar="N",
        type=float,
        help="the largest error allowed (default: 8, and 0.51 for 16-bit dtypes)",
    )
    parser.add_argument(
        "--samples", metavar="N", type=int, help=f"how many to draw (default: {_SAMPLES})"
    )
    parser.add_argument("--seed", metavar="N", type=int, help="of the samples (default: 0)")


def _pinned(request: Request) -> _planning.Settings:
    params = (request.op.param(name) for name in request.texts)
    numbers = {
        p.name: _attributes.parse(p, request.texts[p.name]) for p in params if not p.is_tensor
    }
    return {**request.settings, **numbers}


def _shaped_base(request: Request, dtype: str) -> ShapedCase:
    op, pinned = request.op, _pinned(request)
    base = ShapedCase(op, (), dtype, shaped_cases.choices_of_numbers(op, pinned)[0])
    if not request.shapes and not request.plan_path and request.texts.keys() <= pinned.keys():
        return shaped_cases.smallest_useful(base)
    texts = {name: repr(number) for name, number in base.settings.items()} | dict(request.texts)
    operands = _sketch.make(op, request.shapes, dtype, texts)[1]
    shapes = tuple(each["shape"] for each in operands if not op.param(each["name"]).output)
    return shaped_cases.chosen(dataclasses.replace(base, dtype=operands[0]["dtype"]), shapes)


def _base_cases(request: Request) -> Sequence[Case]:
    op = request.op
    dtypes = [request.dtype] if request.dtype else op.dtypes[: 1 if request.plan_path else None]
    if op.shapes is not None:
        return [_shaped_base(request, dtype) for dtype in dtypes]
    pinned = dict(request.settings)
    if request.plan_path:
        # The options that add tensors keep their defaults, as in `opsnn explain`.
        options = {param.used_if for param in op.params}
        defaults = _planning.defaults(op)
        pinned = {name: defaults[name] for name in defaults if name in options} | pinned
    settings = samples.usual_settings(op, pinned)
    return [Case(op, request.shapes or ((1,),), dtype, settings) for dtype in dtypes]


def _refuse_too_large(case: Case) -> None:
    needed = swept.peak_bytes(case)
    if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise CommandError(
            f"shape: checking {case.elements:,} elements takes {_wording.scaled(needed, 'B')}, "
            "more than this machine has; opsnn explain checks a plan without data"
        )


def _why_on_cpu(op: Operator, part: Report) -> str:
    """Takes an entry under "on_cpu" in an explanation."""
    if part["operator"] == op.name:
        return "device sim lacks this operator" if part["lacked"] else str(part["reason"])
    if part["lacked"]:
        return f"device sim lacks its part {part['operator']}"
    return f"for its part {part['operator']}, {part['reason']}"


def _not_simulated(op: Operator, part: Report) -> CommandError:
    why = _why_on_cpu(op, part)
    return CommandError(f"{op.name}: {why}; it would run on the CPU, so use --device cpu")


def _cases_around(request: Request, base: Case) -> Sequence[Case]:
    if request.plan_path:  # Another layout or option may need another plan.
        return [base]
    if isinstance(base, ShapedCase):
        vary = shaped_cases.variants if base.sizes is None else shaped_cases.sweep
        return vary(base, _pinned(request))
    choose = cases.at_one_shape if request.shapes else cases.sweep
    return choose(base, request.settings, not request.dtype)


def _attempt_all(request: Request, attempt: _Attempt, bases: Sequence[Case]) -> Iterator[Outcome]:
    """Stops after the first failure."""
    for base in bases:
        for outcome in map(attempt, _cases_around(request, base)):
            yield outcome
            if outcome.failure:
                return


def _describe(case: Case) -> Report:
    return {
        "shapes": case.shapes,
        "dtype": case.dtype,
        "layout": case.layout,
        "settings": _wording.json_settings(case.settings),
    }


def _precision(outcomes: Sequence[Outcome], max_ulps: float | None) -> dict[str, Report]:
    dtypes = dict.fromkeys(dtype for outcome in outcomes for dtype in outcome.largest_ulps)
    table = {}
    for dtype in dtypes:
        largest = max(outcome.largest_ulps.get(dtype, 0) for outcome in outcomes)
        table[dtype] = {
            "largest_error_ulps": largest if math.isfinite(largest) else None,
            "allowed_ulps": errors.allowed_ulps(dtype, max_ulps),
        }
    return table


def _warnings(request: Request, outcomes: Sequence[Outcome]) -> list[Report]:
    """Those of the longest dense case: tiny and strided ones are slow under any kernel."""
    if not request.plan_path and all(k.name != "plugin_kernel" for k in request.op.kernels):
        return []  # The tiling is the library's, and nothing that the user can change.
    dense = [outcome for outcome in outcomes if outcome.case.layout == "dense"]
    longest = max(dense, key=lambda outcome: outcome.case.elements)
    found = [finding for finding in longest.findings if finding["severity"] == "warning"]
    return [{**finding, "case": _describe(longest.case)} for finding in found]


def _failure(request: Request, attempt: _Attempt, first: Outcome) -> Report:
    smallest, exhaustive = first, False
    shrunk = not request.plan_path  # A plan holds for one shape only.
    if isinstance(first.case, ShapedCase):
        if shrunk := first.case.sizes is not None:
            smallest = shaped_cases.shrink(first, attempt)
    elif shrunk:
        usual = samples.usual_settings(request.op, request.settings)
        smallest, exhaustive = shrink(first, usual, attempt)
    assert first.failure is not None and smallest.failure is not None
    return {
        **dataclasses.asdict(smallest.failure),
        **_describe(smallest.case),
        "shrunk": shrunk,
        "all_shorter_tried": exhaustive,
        "findings": smallest.findings,
        "first_seen": {**dataclasses.asdict(first.failure), **_describe(first.case)},
    }


def _check(request: Request, max_ulps: float | None) -> Report:
    bases = _base_cases(request)
    for base in bases:
        _refuse_too_large(base)
        # A refusal here is of the user's arguments, not of the kernel.
        for part in _planning.explain(base).get("on_cpu", ()):
            raise _not_simulated(request.op, part)
    plan = request.plan_for(functools.partial(_planning.explain, bases[0]))
    judge = swept.attempt if request.op.shapes is None else shaped.attempt
    attempt = functools.partial(judge, plan=plan, max_ulps=max_ulps)
    outcomes = list(_attempt_all(request, attempt, bases))
    declined = [outcome for outcome in outcomes if outcome.declined]
    outcomes = [outcome for outcome in outcomes if not outcome.declined]
    failed = outcomes[-1].failure is not None
    return {
        "operator": request.op.name,
        "device": request.device,
        "passed": not failed,
        "cases": len(outcomes),
        "cases_without_data": sum(not outcome.case.with_data for outcome in outcomes),
        "declined": [{"reason": each.declined, **_describe(each.case)} for each in declined],
        "longest": max(outcome.case.elements for outcome in outcomes),
        "values_compared": sum(outcome.values_compared for outcome in outcomes),
        "dtypes": _precision(outcomes, max_ulps),
        "warnings": [] if failed else _warnings(request, outcomes),
        "failure": _failure(request, attempt, outcomes[-1]) if failed else None,
    }


def _in_words(case: Report) -> str:
    layout = "" if case["layout"] == "dense" else f", {case['layout']}"
    return f"{case['dtype']} {_wording.shapes(case['shapes'])}{layout}"


def _failure_lines(failure: Report) -> Iterator[tuple[str, str]]:
    first, label = failure["first_seen"], "Shape"
    if _in_words(first) != _in_words(failure):
        yield "First seen at", f"{_in_words(first)}: {first['message']}"
    if failure["shrunk"]:
        label = "Smallest shape" if failure["all_shorter_tried"] else "Smallest found"
    yield label, _in_words(failure)
    if failure["settings"]:
        yield "Settings", _wording.settings(failure["settings"])
    if failure["tile"] is not None and failure["core"] is not None:
        yield "First wrong tile", f"tile {failure['tile']} of core {failure['core']}"
    faults = [found for found in failure["findings"] if found["severity"] == "error"]
    for text in [_wording.finding(found) for found in faults] or [failure["message"]]:
        yield "Error", text


def _parts(report: Report) -> list[RenderableType]:
    cases_run = f"{report['cases']:,}, of up to {_wording.counted(report['longest'], 'element')}"
    if report["cases_without_data"]:
        cases_run += f"; the {report['cases_without_data']} longest without data"
    summary = {
        report["operator"]: f"{'PASSED' if report['passed'] else 'FAILED'} on {report['device']}",
        "Cases": cases_run,
        "Compared": f"{_wording.counted(report['values_compared'], 'value')} against float64",
    }
    if backward := report.get("backward"):
        compared = f"{_wording.counted(backward['values_compared'], 'value')} of {backward['name']}"
        summary["Backward"] = f"{compared} against the reference's numerical derivative"
    if declined := report["declined"]:
        first = f"{_in_words(declined[0])}: {declined[0]['reason']}"
        summary["Declined"] = f"{_wording.counted(len(declined), 'more case')}, such as {first}"
    parts: list[RenderableType] = [_report.fields(summary.items())]

    def row(dtype: str, figures: dict[str, Any]) -> list[str]:
        largest = figures["largest_error_ulps"]
        shown = "not finite" if largest is None else f"{largest:.3f}"
        return [dtype, shown, f"{figures['allowed_ulps']:g}"]

    if report["dtypes"]:
        rows = (row(*entry) for entry in report["dtypes"].items())
        parts.append(_report.table(["Dtype", ">Largest error, ulps", ">Allowed"], rows))
    if report["failure"]:
        parts.append(_report.fields(_failure_lines(report["failure"])))
    if warnings := report["warnings"]:
        lines = [("Warning", _wording.finding(warning)) for warning in warnings]
        parts.append(_report.fields([("At", _in_words(warnings[0]["case"])), *lines]))
    return parts


# The report, its parts for a terminal, and the error if the check failed.
_Verdict = tuple[Report, list[RenderableType], str | None]


def _sweep(op: Operator, arguments: argparse.Namespace) -> _Verdict:
    if arguments.samples is not None or arguments.seed is not None:
        raise UsageError(f"--samples and --seed: {op.name} is swept, and not sampled")
    request = _request.parse(arguments)
    with _planning.on_device(request.device):
        report = _check(request, arguments.max_ulps)
        if op.backward is not None and report["passed"]:
            backward = gradients.check(op, _pinned(request))
            report |= {"backward": dataclasses.asdict(backward), "passed": not backward.failure}
            if backward.failure:
                return report, _parts(report), f"in its backward: {backward.failure}"
    failure = report["failure"]
    return report, _parts(report), failure and f"at {_in_words(failure)}: {failure['kind']}"


def _sample(op: Operator, arguments: argparse.Namespace) -> _Verdict:
    for name in _NOT_FOR_SAMPLES:
        if getattr(arguments, name) not in (None, []):
            word = "NAME=VALUE" if name == "settings" else f"--{name.replace('_', '-')}"
            raise UsageError(f"{word}: {op.name} is checked on drawn samples; see --samples")
    if arguments.device not in (None, "cpu", "sim"):
        raise UsageError(f"--device: {op.name} is checked on cpu, and on sim if it runs there")
    on_sim_too = arguments.device == "sim"
    if on_sim_too and all(kernel.device != "sim" for kernel in op.kernels):
        raise _not_simulated(op, {"operator": op.name, "lacked": True})
    count, seed = _SAMPLES if arguments.samples is None else arguments.samples, arguments.seed or 0
    if count < 1:
        raise UsageError(f"--samples: expected at least 1, given {count}")
    if importlib.util.find_spec("torch") is None:
        raise CommandError(f"{op.name} is checked against PyTorch, which is not installed")

    # ATen would print a warning for each sample that has, say, a variance of one element.
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")
    from opsnn._check import sampled, table

    if (row := table.find(op)) is None:
        raise CommandError(f"{op.name} has no reference to be checked against")
    with _planning.on_device("cpu"):
        tally = sampled.check(op, row, count, seed, all_on_sim=on_sim_too)
    for part in tally.fallbacks if on_sim_too and not tally.failure else ():
        if part["lacked"] or tally.on_sim < len(tally.fallbacks):
            raise _not_simulated(op, part)
    failure, passed = tally.failure, _wording.counted(tally.samples, "sample")
    report = {
        "operator": op.name,
        "passed": not failure,
        "seed": seed,
        "cases": tally.samples,
        "cases_on_sim": tally.on_sim,
        "cases_not_simulated": len(tally.fallbacks),
        "refusals": tally.refusals,
        "values_compared": tally.values_compared,
        "failure": failure and dataclasses.asdict(failure),
    }
    on_sim = f", {tally.on_sim:,} of them on sim too" if tally.on_sim else ""
    ulps = row.allowed_ulps(op)
    bound = f"within {ulps:g} ulps" if ulps else "exact results"
    lines = {
        op.name: "FAILED" if failure else "PASSED",
        "Passed": f"{passed} of seed {seed}{on_sim}; {_wording.counted(tally.refusals, 'refusal')}",
        "Against": f"the oracle, {bound}" if row.oracle else "the properties that it must have",
        **({"Error": failure.message} if failure else {}),
    }
    if on_sim_too and tally.fallbacks:
        lines["Not simulated"] = (
            f"{_wording.counted(len(tally.fallbacks), 'sample')} ran on the CPU instead; "
            f"the first because {_why_on_cpu(op, tally.fallbacks[0])}"
        )
    return report, [_report.fields(lines.items())], f"after {passed}" if failure else None


def run(arguments: argparse.Namespace) -> None:
    if arguments.max_ulps is not None and not 0 <= arguments.max_ulps < math.inf:
        raise UsageError(f"--max-ulps: expected a number, at least 0, given {arguments.max_ulps}")
    op = _names.find_operator(arguments.operator)
    if op.is_update or op.plugin:
        report, parts, error = _sweep(op, arguments)
    else:
        report, parts, error = (_plan_check.verdict if arguments.plan else _sample)(op, arguments)
    if arguments.json:
        _report.show_json(report)
    else:
        _report.show(*parts)
    if error:
        raise CommandError(f"{op.name} failed {error}")

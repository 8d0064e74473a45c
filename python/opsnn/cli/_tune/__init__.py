"""`opsnn tune`: searches for a faster plan of one call, by rehearsing plans on sim."""

import argparse
import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from rich.console import RenderableType

from opsnn import _planning
from opsnn._planning import KERNEL, Report, Settings
from opsnn.cli import _atomic, _model, _report, _request, _subject, _wording
from opsnn.cli._errors import CommandError, UsageError
from opsnn.cli._plan_check import Judge
from opsnn.cli._signals import Guard
from opsnn.cli._tune import knobs, reasons, tuner
from opsnn.cli._tune.progress import Progress

_PLAN_KEYS = ("operator", "shapes", "dtype", "settings", "profile", "kernel", "plan", "launch")
_MOST_PARTS_NAMED = 8
_EPILOG = """\
The fields are those under "knobs" in opsnn explain --json, and "kernel". --plan starts the search
from a plan of your own.

examples:
  opsnn tune Matmul a=2048,2048 b=2048,2048 -o plan.json
  opsnn tune Matmul a=64,8192 b=8192,64 --fix atomicMerge=0 --limit tileK=64..512
  opsnn tune AdamApplyOneWithDecay --shape 1000,1000 --device sim:cores=8
  opsnn tune AddSerial --shape 1000000 --plugin libbroken_add.so"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    _request.add_arguments(parser)
    for option, words, purpose in (
        ("--fix", "FIELD[=VALUE]", "keep a field at this value, or else at the default plan's"),
        ("--limit", "FIELD=VALUES", "allow a field only LOW..HIGH, or only A,B,C"),
    ):
        parser.add_argument(option, metavar=words, action="append", default=[], help=purpose)
    parser.add_argument(
        "--effort", metavar="X", type=float, default=1, help="search X times as long (default: 1)"
    )
    parser.add_argument(
        "-o", "--save", metavar="FILE.json", type=Path, help="write the best plan, for --plan"
    )


def _refuse_untunable(name: str, report: Report) -> None:
    if on_cpu := report.get("on_cpu"):
        why = _wording.fall_back(on_cpu[0])
        raise CommandError(f"{name} has no plan to tune, because it runs on the CPU: {why}")
    if len(steps := report.get("steps", ())) > 1:
        more = ", ..." if len(steps) > _MOST_PARTS_NAMED else ""
        raise CommandError(
            f"{name} has no plan to tune, because it is a composite of {len(steps)} calls "
            f"({', '.join(steps[:_MOST_PARTS_NAMED])}{more}); tune each by itself, with the "
            "shapes that opsnn explain gives"
        )
    if not report.get("launch", {}).get("blockDim"):
        raise CommandError(f"{name} has no plan to tune, because the call has nothing to compute")
    if not report["simulated"]:
        raise CommandError(f"{name}: the call is too large to simulate")


def _refuse_faulty(what: str, report: Report) -> None:
    if error := _planning.error_in(report):
        raise CommandError(f"{what} has an error, so it cannot be tuned: {error['message']}")
    if not report["simulated"]:
        raise CommandError(f"{what} has too many steps to simulate")


def _summary(report: Report) -> Report:
    return {
        **{key: report[key] for key in ("kernel", "plan", "launch", "model", "findings")},
        "microseconds": report["timelines"]["planned"]["microseconds"],
        "share_of_roofline": _model.share_of_roofline(report),
        "cores_at_work": _model.cores_at_work(report),
    }


def _tune(request: _request.Request, limits: knobs.Limits, effort: float) -> Report:
    subject = _subject.of(request)
    default = subject.explain({})
    _refuse_untunable(request.op.name, default)
    _refuse_faulty(f"the default plan of {request.op.name}", default)
    given = None
    if own := request.plan_for(subject.explain):
        given = subject.explain(own)
        _refuse_faulty(str(request.plan_path), given)

    judge = Judge(request, subject)
    with (
        Progress(default["model"]["cycles"]) as progress,
        contextlib.closing(tuner.Tuner(subject, default, judge, progress)) as search,
    ):
        found = search.best(limits, own, effort)
    best = subject.explain(found.plan)
    is_default = found.plan == search.default.plan
    return {
        **subject.asked,
        **{key: best[key] for key in ("device", "profile", "time_is", "kernel", "plan", "launch")},
        "default": _summary(default),
        "given": given and _summary(given),
        "best": _summary(best),
        "is_default": is_default,
        "speedup": default["model"]["cycles"] / best["model"]["cycles"],
        "reasons": reasons.reasons(default, best),
        "limits": limits,
        "kernels": {name: int(trial.cycles) for name, trial in search.kernels.items()},
        "tried": search.tried,
        "with_errors": search.with_errors,
        "wrong": search.wrong,
        "crashes": search.crashes,
        "checked_against": None if is_default or search.not_run else judge.against,
        "not_run": search.not_run or None,
    }


def _outcome(report: Report) -> str:
    speedup, within = report["speedup"], " within the limits" if report["limits"] else ""
    if report["is_default"]:
        return f"The default plan is already the best that was found{within}."
    cycles = [report[name]["model"]["cycles"] for name in ("best", "default")]
    if speedup == 1:
        return f"The best plan found{within} is no faster than the default."
    side = f"{speedup:.3g} times as fast as" if speedup >= 1.1 else f"{speedup - 1:.2%} faster than"
    if speedup < 1:
        side = f"{1 / speedup - 1:.2%} slower than"
    return (
        f"The best plan found{within} is {side} the default: "
        f"{cycles[0]:,} modelled cycles instead of {cycles[1]:,}."
    )


def _lines(report: Report, settings: Settings) -> Iterator[tuple[str, str]]:
    yield report["operator"], _wording.call(report, settings)
    yield "Device", _wording.device(report)
    tried = _wording.counted(report["tried"], "plan")
    yield "Searched", f"{tried}, of which {report['with_errors']:,} had an error"
    if len(report["kernels"]) > 1:
        each = (f"{name} {cycles:,}" for name, cycles in report["kernels"].items())
        yield "Kernels", f"the best cycles of each: {', '.join(each)}"
    if wrong := report["wrong"]:
        count = _wording.counted(len(wrong), "plan")
        yield "Rejected", f"{count} with no error gave a wrong result, first {wrong[0]}"
    if crashes := report["crashes"]:
        count = _wording.counted(len(crashes), "attempt")
        yield "Crashed", f"the plug-in's code did not survive {count}, first {crashes[0]}"
    yield "Result", _outcome(report)
    yield from (("" if place else "Why", text) for place, text in enumerate(report["reasons"]))
    if report["checked_against"]:
        yield "Checked", f"Run with data, it agrees with {report['checked_against']}."
    if report["not_run"]:
        yield "Not checked", f"It has only been rehearsed: {report['not_run']}."


def _column(summary: Report) -> dict[str, str]:
    fields = {KERNEL: summary["kernel"], **_planning.fields_of(summary)}
    return {
        "Modelled cycles": f"{summary['model']['cycles']:,}",
        "Modelled us": f"{summary['microseconds']:,.2f}",
        "Of the roofline": f"{summary['share_of_roofline']:.1%}",
        "Bound by": summary["model"]["bound"],
        "Cores at work": str(summary["cores_at_work"]),
        "Copied in": _wording.scaled(summary["model"]["bytes_read"], "B"),
        "Warnings": ", ".join(found["kind"] for found in summary["findings"]) or "none",
        **{name: str(value) for name, value in fields.items() if name != "magic"},
    }


def _parts(report: Report, settings: Settings, saved: Path | None) -> list[RenderableType]:
    names = ["default", *(["given"] if report["given"] else []), "best"]
    columns = [_column(report[name]) for name in names]
    fields = {KERNEL, *(f for name in names for f in _planning.fields_of(report[name]))}

    def row(label: str) -> list[str]:
        cells = [column.get(label, "") for column in columns]
        return [label, *cells, "changed" if label in fields and cells[0] != cells[-1] else ""]

    labels = dict.fromkeys(label for column in columns for label in column)
    table = _report.table(["", *(f">{name.capitalize()}" for name in names), ""], map(row, labels))
    last = [("Wrote", f"{saved}, for --plan")] if saved else []
    return [_report.fields([*_lines(report, settings), *last]), table, _wording.MODEL_WARNING]


def _plan_file(report: Mapping[str, object]) -> str:
    return json.dumps({key: report[key] for key in _PLAN_KEYS}, indent=2) + "\n"


def run(arguments: argparse.Namespace) -> None:
    if not 0 < arguments.effort < math.inf:
        raise UsageError(f"--effort: expected a number above 0, given {arguments.effort:g}")
    limits = knobs.parse_limits(arguments.fix, arguments.limit)
    request = _request.parse(arguments, only_sim=True)
    if arguments.save:
        _atomic.check_writable(arguments.save)
    with Guard() as guard, guard.interruptible(), _planning.on_device(request.device):
        report = _tune(request, limits, arguments.effort)
    writers: dict[Path, _atomic.Writer] = {}
    if arguments.save:
        writers[arguments.save] = lambda path: path.write_text(_plan_file(report))
    with _atomic.writing(writers):
        if arguments.json:
            _report.show_json(report)
        else:
            _report.show(*_parts(report, request.settings, arguments.save))

"""`opsnn explain`: the kernel and the plan that a call would get, without running it."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from opsnn import _native, _planning, _runtime
from opsnn._planning import Report, Settings
from opsnn.cli import (
    _atomic,
    _graph,
    _machine,
    _model,
    _page,
    _report,
    _request,
    _shares,
    _subject,
    _wording,
)
from opsnn.cli._errors import UsageError

_EPILOG = """\
examples:
  opsnn explain Matmul a=512,768 b=768,3072:bfloat16
  opsnn explain ReduceSum --shape 4,1000000 dims=1
  opsnn explain LogSumExp --shape 512,32000 dims=1
  opsnn explain AdamApplyOneWithDecay --shape 1000,1000 --dtype float16 --html plan.html
  opsnn explain FusedAdam amsgrad=true --shape 768,768 --shape 768 --device cpu"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    _request.add_arguments(parser)
    parser.add_argument("--html", metavar="FILE", type=Path, help="also write a page with charts")


def _roofline(report: Report) -> Report:
    if report["device"] == "cuda":
        raise UsageError("--device: expected cpu or sim, whose limits are known, given cuda")
    if "profile" not in report:
        threads = _runtime.describe()["threads"]
        bandwidth, flops = _machine.memory_bandwidth(threads), _native.compute_limit(threads)
    else:
        modelled = report["roofline"]
        bandwidth, flops = modelled["bytes_per_second"], modelled["flops_per_second"]
    intensity = report["flops"] / report["bytes"] if report["bytes"] else None
    ridge = flops / bandwidth
    return {
        "arithmetic_intensity": intensity,
        "bound": None if intensity is None else "memory" if intensity < ridge else "compute",
        "roofline": {
            "source": "modelled" if "profile" in report else "measured",
            "bytes_per_second": bandwidth,
            "flops_per_second": flops,
            "ridge": ridge,
            "least_seconds": max(report["bytes"] / bandwidth, report["flops"] / flops),
        },
    }


def _explain(request: _request.Request) -> Report:
    subject = _subject.of(request)
    with _planning.on_device(request.device):
        planned = subject.explain(request.plan_for(subject.explain))
    return {**subject.asked, **planned, **_roofline(planned)}


def _summary(report: Report, settings: Settings) -> Iterator[tuple[str, str]]:
    yield report["operator"], _wording.call(report, settings)
    yield "Device", _wording.device(report)
    yield "Kernel", report["kernel"]
    if "steps" in report:
        yield "Steps", f"{_wording.counted(len(report['steps']), 'node')}; the plan is the last's"
    for part in report.get("on_cpu", ()):
        yield "On the CPU", _wording.fall_back(part)
    for declined in report["declined"]:
        yield "Declined", f"{declined['kernel']}: {declined['reason']}"
    moved, flops = _wording.scaled(report["bytes"], "B"), _wording.scaled(report["flops"], "FLOP")
    yield "Work", f"{_wording.counted(report['elements'], 'element')}, {moved} to move, {flops}"
    yield "Limits", _wording.limits(report)
    if _model.is_timed(report):
        yield "Roofline", _wording.verdict(report)
        yield "Modelled", _model.time(report)
        yield "Copies", _model.traffic(report)
        yield "Bound by", _model.bound(report)
    else:
        yield "Bound by", _wording.verdict(report)
    for note in report["notes"]:
        yield "Note", note


def _simulation(report: Report) -> Iterator[RenderableType]:
    if not report["simulated"]:
        yield "The call is too large to simulate, so the plan has not been checked."
        return
    if stages := _wording.stages(report):
        yield _report.table(["Stage", ">Cores", ">Cycles"], stages)
    if report["buffers"]:
        yield _report.table(*_model.buffers(report))
    yield "\n".join(
        f"The {space} buffer holds {used:,} of {room:,} bytes ({used / room:.1%})."
        for space, used, room in _model.memories(report)
    )
    if timelines := report["timelines"]:
        parts = ("cycles", *_model.units(report), "wait", "overlap")
        yield _report.table(
            ["Buffering", ">Modelled us", *(f">{p.replace('_', ' ').capitalize()}" for p in parts)],
            (
                [name, f"{line['microseconds']:.2f}", *(str(line[part]) for part in parts)]
                for name, line in timelines.items()
            ),
        )
        yield f"Cycles are those of the slowest core. {_wording.MODEL_WARNING}"
    findings = [(f["severity"].capitalize(), _wording.finding(f)) for f in report["findings"]]
    yield _report.fields(findings or [("Findings", "none")])


def _show(report: Report, settings: Settings) -> None:
    simulated = "profile" in report
    plan = _planning.fields_of(report)
    parts: list[RenderableType] = [
        _report.fields(_summary(report, settings)),
        *(_report.table(*each) for each in _graph.tables(report)),
        _report.table(["Plan", ">Value"], ([name, str(value)] for name, value in plan.items())),
    ]
    if report["cores"]:
        parts.append(_report.table(*_shares.table(report, shortened=True)))
    _report.show(*parts, *(_simulation(report) if simulated else ()))


def run(arguments: argparse.Namespace) -> None:
    request = _request.parse(arguments)
    if arguments.html:
        _atomic.check_writable(arguments.html)
    report = _explain(request)
    writers: dict[Path, _atomic.Writer] = {}
    if arguments.html:
        page = _page.render(report, request.settings).encode(errors="xmlcharrefreplace")
        writers[arguments.html] = lambda path: path.write_bytes(page)
    with _atomic.writing(writers):
        if arguments.json:
            _report.show_json(report)
        else:
            _show(report, request.settings)

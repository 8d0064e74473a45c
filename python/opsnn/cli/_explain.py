"""`opsnn explain`: the kernel and the plan that a call would get, without running it."""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.console import RenderableType

from opsnn import _native, _planning, _runtime
from opsnn._planning import Call, Plan, Report, Settings
from opsnn.cli import _atomic, _graph, _machine, _page, _report, _request, _sketch, _wording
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
    if report["device"] == "cpu":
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
            "source": "measured" if report["device"] == "cpu" else "modelled",
            "bytes_per_second": bandwidth,
            "flops_per_second": flops,
            "ridge": ridge,
            "least_seconds": max(report["bytes"] / bandwidth, report["flops"] / flops),
        },
    }


def _explain(request: _request.Request) -> Report:
    op = request.op
    dtype = request.dtype or ("float32" if "float32" in op.dtypes else op.dtypes[0])
    explain: Callable[[Plan], Report]
    asked: Report
    if op.is_update:
        if not request.shapes:
            raise UsageError("missing --shape, such as --shape 1000,1000")
        numbers = {param.name: _planning.ANY_NUMBER for param in op.inputs if not param.is_tensor}
        numbers |= {**_planning.defaults(op), **request.settings}
        explain = functools.partial(_planning.explain, Call(op, request.shapes, dtype, numbers))
        asked = {"settings": _wording.json_settings(request.settings)}
    else:
        values, operands = _sketch.make(op, request.shapes, dtype, request.texts)
        explain = functools.partial(_planning.report, op, values)
        asked = {"settings": request.texts, "operands": operands}
    with _planning.on_device(request.device):
        planned = explain(request.plan_for(explain))
    return {
        "operator": op.name,
        "shapes": request.shapes,
        "dtype": dtype,
        **asked,
        **planned,
        **_roofline(planned),
    }


def _core_rows(cores: Sequence[Mapping[str, Any]]) -> Iterator[list[str]]:
    """Of a run of neighbours with equal shares, the first two and the last."""

    def share(place: int) -> tuple[int, ...]:
        core = cores[place]
        length = core["end"] - core["start"]
        return length, core["tiles"], core["tail"], core["start"] - core["core"] * length

    def row(core: Mapping[str, Any]) -> list[str]:
        start, end = core["start"], core["end"]
        return list(map(str, (core["core"], start, end, end - start, core["tiles"], core["tail"])))

    for _, places in itertools.groupby(range(len(cores)), share):
        run = [cores[place] for place in places]
        if len(run) <= 8:
            yield from map(row, run)
        else:
            yield from (row(run[0]), row(run[1]), ["...", "", "", "", "", ""], row(run[-1]))


def _summary(report: Report, settings: Settings) -> Iterator[tuple[str, str]]:
    yield report["operator"], _wording.call(report, settings)
    yield "Device", _wording.device(report)
    yield "Kernel", report["kernel"]
    if "steps" in report:
        yield "Steps", f"{_wording.counted(len(report['steps']), 'node')}; the plan is the last's"
    for declined in report["declined"]:
        yield "Declined", f"{declined['kernel']}: {declined['reason']}"
    moved, flops = _wording.scaled(report["bytes"], "B"), _wording.scaled(report["flops"], "FLOP")
    yield "Work", f"{_wording.counted(report['elements'], 'element')}, {moved} moved, {flops}"
    yield "Limits", _wording.limits(report)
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
        rows = (
            [b["name"], *map(str, (b["address"], b["depth"], b["bytes"]))]
            for b in report["buffers"]
        )
        yield _report.table(["Buffer", ">Address", ">Depth", ">Bytes each"], rows)
    used, room = report["ub_used"], report["profile"]["ub_bytes"]
    yield f"The unified buffer holds {used:,} of {room:,} bytes ({used / room:.1%})."
    if timelines := report["timelines"]:
        parts = ("cycles", "move_in", "compute", "move_out", "wait", "overlap")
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
    plan = {**report["plan"], **report.get("launch", {})}
    parts: list[RenderableType] = [
        _report.fields(_summary(report, settings)),
        *(_report.table(*each) for each in _graph.tables(report)),
        _report.table(["Plan", ">Value"], ([name, str(value)] for name, value in plan.items())),
    ]
    if report["cores"]:
        counts = [">Units"] if _wording.counts_units(report) else [">Elements", ">Tiles", ">Tail"]
        headers = [">Core" if simulated else ">Thread", ">Start", ">End", *counts]
        rows = (row[: len(headers)] for row in _core_rows(report["cores"]))
        parts.append(_report.table(headers, rows))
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

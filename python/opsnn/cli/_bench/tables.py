"""The report as tables, and as JSON."""

import dataclasses

from rich.console import RenderableType

from opsnn.cli import _report
from opsnn.cli._bench.results import IterationResult, Report, StepResult


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{2 if seconds < 0.01 else 1}f}"


def _megabytes(count: int | None) -> str:
    return "unknown" if count is None else f"{count / 1e6:.1f}"


def _speed_row(result: StepResult) -> dict[str, str]:
    case, peer = result.case, result.torch
    row = {"Step": case.title, ">opsnn ms": milliseconds(result.seconds)}
    if peer:
        row |= {">Peer ms": milliseconds(peer.seconds), ">Speed-up": f"{result.speedup:.2f}x"}
        targets = [f"{case.speedup_target:g}x"] if case.speedup_target else []
        targets += [f"{case.limit_target:.0%} of limit"] if case.limit_target else []
        verdict = "met" if result.meets_target else "MISSED"
        row["Target"] = f"{', '.join(targets)}: {verdict}"
    return row


def _memory_row(result: StepResult) -> dict[str, str]:
    row = {
        "Step": result.case.title,
        ">Limit ms": milliseconds(result.limit_seconds),
        ">Reached": f"{result.share_of_limit:.0%}",
        ">opsnn +MB": _megabytes(result.extra_bytes),
    }
    if result.torch:
        row |= {">Peer +MB": _megabytes(result.torch.extra_bytes), "Peer": result.torch.mode}
    return row


def _iteration_row(result: IterationResult) -> dict[str, str]:
    outside = (result.seconds_outside_step, result.torch_seconds_outside_step)
    return {
        "Training iteration": result.case.title,
        ">opsnn ms": milliseconds(result.seconds),
        ">torch ms": milliseconds(result.torch_seconds),
        ">Speed-up": f"{result.speedup:.2f}x",
        ">Outside step(), ms": " and ".join(map(milliseconds, outside)),
    }


def show(report: Report) -> None:
    parts: list[RenderableType] = [report.setting]
    for rows in (
        [_speed_row(result) for result in report.steps.values()],
        [_memory_row(result) for result in report.steps.values()],
        [_iteration_row(result) for result in report.iterations.values()],
    ):
        if rows:
            parts.append(_report.table(list(rows[0]), [list(row.values()) for row in rows]))
    notes = ["Results were checked in this run."]
    if report.steps:
        notes.append("Limit: a bare loop over the same memory. +MB: what a step allocates.")
    if report.steps and report.torch:
        notes.append("The peer is torch.optim in its fastest mode, unless another is named.")
    notes += [
        f"{result.case.title}: {result.state_bytes:.2f} bytes of state per parameter."
        for result in report.steps.values()
        if result.state_bytes and getattr(result.case, "optimizer", None) == "AdamW"
    ]
    if not report.torch:
        notes.append("Timed through opsnn.ops. Install torch to compare with torch.optim.")
    _report.show(*parts, "\n".join(notes))


def _as_json(name: str, result: StepResult | IterationResult) -> dict[str, object]:
    entry = {**dataclasses.asdict(result), "case": name, "speedup": result.speedup}
    if isinstance(result, StepResult):
        entry |= {
            "share_of_limit": result.share_of_limit,
            "speedup_target": result.case.speedup_target,
            "limit_target": result.case.limit_target,
            "meets_target": result.meets_target,
        }
    return entry


def show_json(report: Report) -> None:
    steps = [_as_json(*entry) for entry in report.steps.items()]
    iterations = [_as_json(*entry) for entry in report.iterations.items()]
    _report.show_json({**vars(report), "steps": steps, "iterations": iterations})

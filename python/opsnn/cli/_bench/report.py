"""Results as tables, and as JSON."""

import statistics
import sys
from collections.abc import Sequence
from typing import Any

from rich.table import Table

from opsnn import _runtime
from opsnn.cli import _machine, _report, _wording
from opsnn.cli._bench.cases import Benchmark
from opsnn.cli._bench.timer import Result

_DETAILS = {
    "state_bytes": "{:.2f} bytes of state per parameter",
    "seconds_outside_step": "{:.3g} s outside step()",
    "torch_seconds_outside_step": "{:.3g} s for torch",
    "workspace_bytes": "a workspace of {:,.0f} bytes",
}


def setting() -> dict[str, Any]:
    runtime, torch = _runtime.describe(), sys.modules.get("torch")
    facts = {"processor": _machine.processor(), "isa": runtime["isa"]}
    return facts | {"threads": runtime["threads"], "torch": torch and str(torch.__version__)}


def heading() -> str:
    processor, isa, threads, torch = setting().values()
    peer = f"PyTorch {torch}" if torch else "no PyTorch"
    return f"{processor}, {isa}, {_wording.counted(threads, 'thread')}, {peer}"


def show(results: Sequence[Result]) -> None:
    groups = [_group_row(*group) for group in _summary(results)]
    _report.show(heading(), *(table(rows) for rows in ([*map(_row, results)], groups) if rows))


def show_json(results: Sequence[Result]) -> None:
    def of_family(*families: str) -> list[dict[str, Any]]:
        return [_optimizer_record(each) for each in results if each.benchmark.family in families]

    report = {"cases": [*map(_record, results)], "summary": [row for _, row in _summary(results)]}
    report |= {"steps": of_family("steps", "options"), "iterations": of_family("iterations")}
    _report.show_json(setting() | report)


def _record(result: Result) -> dict[str, Any]:
    case = result.benchmark
    measured = {key: value for key, value in vars(result).items() if value is not case}
    derived = ("peer", "ratio", "share_of_limit", "meets_target")
    return (
        {"family": case.family, "case": case.name}
        | measured
        | {key: getattr(result, key) for key in derived}
        | {key: getattr(case, key) for key in ("target", "at_most", "limit_target")}
        | {"short": result.meets_target is False}
    )


def _optimizer_record(result: Result) -> dict[str, Any]:
    """Adds the keys by which steps and iterations name their peer."""
    record = _record(result) | {"speedup": result.ratio, "speedup_target": result.benchmark.target}
    record |= {"state_bytes": None, "torch": None} | result.details
    if result.peer:
        peer = {"mode": result.peer, "seconds": result.peers[result.peer]}
        record |= {f"torch_{key}": value for key, value in peer.items()}
        extra = {"extra_bytes": result.peer_extra_bytes, "seconds_by_mode": result.peers}
        record["torch"] = peer | extra
    return record


def _summary(results: Sequence[Result]) -> list[tuple[Benchmark, dict[str, Any]]]:
    groups: dict[tuple[str, float | None], list[Result]] = {}
    for result in results:
        if result.benchmark.group and result.ratio:
            groups.setdefault((result.benchmark.group, result.benchmark.target), []).append(result)
    summary = []
    for group in groups.values():
        case, ratios = group[0].benchmark, [result.ratio or 0 for result in group]
        mean = statistics.geometric_mean(ratios)
        short = sum(result.meets_target is False for result in group)
        row = {"group": case.group, "target": case.target, "at_most": case.at_most}
        row |= {"cases": len(group), "lowest": min(ratios), "geometric_mean": mean}
        row |= {"highest": max(ratios), "short": short, "met": not short and case.accepts(mean)}
        summary.append((case, row))
    return summary


def _multiple(case: Benchmark, ratio: float) -> str:
    return f"{1 / ratio if case.at_most else ratio:.2f}x"


def _target(case: Benchmark) -> str:
    return f"{case.target:g}x" if case.target else f"<={case.at_most:g}x" if case.at_most else ""


def _row(result: Result) -> dict[str, str]:
    case, ratio, share = result.benchmark, result.ratio, result.share_of_limit
    multiple = _multiple(case, ratio) if ratio else ""
    wanted = f" ({case.limit_target:.0%})" if case.limit_target else ""
    extra = [count for count in (result.extra_bytes, result.peer_extra_bytes) if count is not None]
    return {
        "case": case.title or case.name,
        ">opsnn": _wording.scaled(result.seconds, result.unit),
        ">peer": _wording.scaled(result.peers[result.peer], result.unit) if result.peer else "",
        "which": result.peer or "",
        ">speed": "" if case.at_most else multiple,
        ">cost": multiple if case.at_most else "",
        ">target": _target(case) if ratio else "",
        ">of limit": f"{share:.0%} {result.limit}{wanted}" if share else "",
        ">GB/s": f"{result.bytes_moved / result.seconds / 1e9:.1f}" if result.bytes_moved else "",
        ">+MB": " and ".join(f"{count / 1e6:.1f}" for count in extra),
        "": "short" * (result.meets_target is False),
        "notes": ", ".join(_DETAILS[key].format(value) for key, value in result.details.items()),
    }


def _group_row(case: Benchmark, group: dict[str, Any]) -> dict[str, str]:
    columns = {">worst": "lowest", ">mean": "geometric_mean", ">best": "highest"}
    return {
        "group": case.group,
        ">cases": str(group["cases"]),
        **{column: _multiple(case, group[key]) for column, key in columns.items()},
        ">target": _target(case),
        "": "met" if group["met"] else f"{group['short'] or 'mean'} short",
    }


def table(rows: Sequence[dict[str, str]]) -> Table:
    """Leaves out the columns that are empty."""
    headers = [header for header in rows[0] if any(row[header] for row in rows)]
    return _report.table(headers, [[row[header] for header in headers] for row in rows])

"""`opsnn bench ops`: single operators beside PyTorch's."""

import argparse
import importlib.util
import re
import statistics
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from opsnn import _runtime
from opsnn.cli import _machine, _report, _wording
from opsnn.cli._errors import CommandError, UsageError

if TYPE_CHECKING:
    from opsnn.cli._bench.races import Result


def run(filters: Sequence[str], arguments: argparse.Namespace) -> None:
    """A case is run if every filter is found in "FAMILY OPERATOR SHAPE DTYPE"."""
    if arguments.plot:
        raise UsageError("--plot draws the optimizer cases only")
    if importlib.util.find_spec("torch") is None:
        raise CommandError("bench ops needs PyTorch, which is not installed")
    try:
        patterns = [re.compile(text, re.IGNORECASE) for text in filters]
    except re.error as error:
        raise UsageError(f"{error.pattern!r} is no regular expression: {error.msg}") from None
    runtime = _runtime.describe()
    if runtime["device"] != "cpu":
        raise CommandError(f"bench times the cpu device, and OPSNN_DEVICE is {runtime['device']}")

    import torch

    from opsnn.cli._bench import operators, races

    chosen = [
        case
        for case in operators.all_benchmarks()
        if all(pattern.search(f"{case.family} {case.title}") for pattern in patterns)
    ]
    if not chosen:
        raise UsageError(f"no operator benchmark matches {' '.join(filters)}")
    torch.set_num_threads(runtime["threads"])
    races.keep_freed_memory()
    results: list[Result] = []
    for case in chosen:
        if sys.stderr.isatty():
            print(
                f"\r\x1b[K[{len(results) + 1}/{len(chosen)}] {case.title}",
                end="",
                file=sys.stderr,
                flush=True,
            )
        results.append(races.measure(case, runtime["threads"]))
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    report = {
        "processor": _machine.processor(),
        "isa": runtime["isa"],
        "threads": runtime["threads"],
        "torch": str(torch.__version__),
        "cases": [_describe(result) for result in results],
        "summary": _summarise(results),
    }
    (_report.show_json if arguments.json else _show)(report)


def _is_short(result: "Result") -> bool:
    case, share = result.benchmark, result.share_of_limit
    below_limit = share is not None and share < (case.limit_target or 0)
    return below_limit or (not case.mean and result.ratio < case.target)


def _describe(result: "Result") -> dict[str, Any]:
    case = result.benchmark
    return {
        "family": case.family,
        "case": case.title,
        "seconds": result.seconds,
        "peers": result.peers,
        "peer": result.peer,
        "ratio": result.ratio,
        "target": case.target,
        "limit": result.limit,
        "share_of_limit": result.share_of_limit,
        "limit_target": case.limit_target,
        "short": _is_short(result),
    }


def _summarise(results: Sequence["Result"]) -> list[dict[str, Any]]:
    groups: dict[tuple[str, float], list[Result]] = {}
    for result in results:
        groups.setdefault((result.benchmark.group, result.benchmark.target), []).append(result)
    summary = []
    for (name, target), group in groups.items():
        ratios = [result.ratio for result in group]
        mean = statistics.geometric_mean(ratios)
        short = sum(map(_is_short, group))
        summary.append(
            {
                "group": name,
                "target": target,
                "cases": len(group),
                "lowest": min(ratios),
                "geometric_mean": mean,
                "highest": max(ratios),
                "short": short,
                "met": not short and mean >= target,
            }
        )
    return summary


def _show(report: Any) -> None:
    cases = [
        [
            case["case"],
            _wording.scaled(case["seconds"], "s"),
            _wording.scaled(case["peers"][case["peer"]], "s"),
            case["peer"],
            f"{case['ratio']:.2f}x",
            f"{case['target']:g}x",
            f"{case['share_of_limit']:.0%} {case['limit']}" if case["limit"] else "",
            "short" * case["short"],
        ]
        for case in report["cases"]
    ]
    groups = [
        [
            group["group"],
            str(group["cases"]),
            *(f"{group[key]:.2f}x" for key in ("lowest", "geometric_mean", "highest")),
            f"{group['target']:g}x",
            "met" if group["met"] else f"{group['short'] or 'mean'} short",
        ]
        for group in report["summary"]
    ]
    _report.show(
        f"{report['processor']}, {report['isa']}, {_wording.counted(report['threads'], 'thread')}, "
        f"PyTorch {report['torch']}",
        _report.table(["case", ">opsnn", ">peer", "", ">speed", ">target", ">of limit", ""], cases),
        _report.table(["group", ">cases", ">lowest", ">mean", ">highest", ">target", ""], groups),
    )

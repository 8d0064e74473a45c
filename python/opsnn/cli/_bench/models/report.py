"""The models' results against their targets, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

from opsnn.cli import _report, _wording
from opsnn.cli._bench import report
from opsnn.cli._bench.models.engines import ENGINES, PEERS, SHOWN

Record = dict[str, Any]

# The least and the most that each ratio should be.
_AT_LEAST = {"speedup": 1, "enable_speedup": 0.98, "enable_against_fp32": 0.8}
_AT_MOST = {"aten_share": 0.03, "compile_share": 0.2, "memory_ratio": 1}
_SHORT = {"speedup": "speed", "enable_speedup": "enable", "enable_against_fp32": "bf16 enable"}
_SHORT |= {"aten_share": "ATen", "compile_share": "compile", "memory_ratio": "memory"}
_SHORT |= {"best_speedup": "target"}

# Multiples of the fastest peer's speed, with inference frozen on every side.
_TARGETS = {"llama-train": 1.25, "llama-prefill": 1.15, "llama-decode": 1.2}
_TARGETS |= {"bert-8x128": 1.2, "bert-1x32": 1.4}
_TARGETS |= {"resnet18-infer": 1.3, "resnet18-train": 1.4, "mobilenet_v2-infer": 1.4}
_OTHER_TARGET = 1.1
_MOST_OF_FLOOR = 0.9


def figure(case: Record, engine: str, key: str = "seconds") -> Any:
    """None if it was not measured."""
    return case.get("engines", {}).get(engine, {}).get(key)


def _over(numerator: float | None, denominator: float | None) -> float | None:
    return numerator / denominator if numerator is not None and denominator else None


def _cold_compile(case: Record) -> float | None:
    first_call = figure(case, "inductor", "first_call_seconds")
    return first_call and float(first_call - figure(case, "inductor"))


def _target(case: Record, peer_seconds: float | None) -> float | None:
    if peer_seconds is None:
        return None
    wanted = _TARGETS.get(case["workload"], _OTHER_TARGET)
    if case["workload"].startswith("resnet"):  # Winograd's method goes below the floor.
        return wanted
    return min(wanted, _MOST_OF_FLOOR * peer_seconds / float(case["floor"]["seconds"]))


def judged(case: Record, cases: Sequence[Record]) -> Record:
    """Adds the ratios, and lists those that miss their targets."""
    peer = min((n for n in PEERS if figure(case, n)), key=lambda n: figure(case, n), default=None)
    best = figure(case, peer) if peer else None
    in_fp32, trains = None, case["workload"].endswith("train")
    if case["dtype"] == "bf16" and trains:
        twin = (c for c in cases if (c["workload"], c["dtype"]) == (case["workload"], "fp32"))
        in_fp32 = figure(next(twin, {}), "enable")
    ratios = {
        "speedup": _over(best, figure(case, "opsnn")),
        "frozen_speedup": _over(best, figure(case, "frozen")),
        "best_speedup": _over(best, figure(case, "opsnn" if trains else "frozen")),
        "enable_speedup": _over(figure(case, "eager"), figure(case, "enable")),
        "enable_against_fp32": _over(in_fp32, figure(case, "enable")),
        "aten_share": figure(case, "opsnn", "aten_share"),
        "compile_share": _over(figure(case, "opsnn", "own_compile_seconds"), _cold_compile(case)),
        "memory_ratio": _over(*(figure(case, name, "peak_bytes") for name in ("opsnn", "eager"))),
    }
    known = {key: ratio for key, ratio in ratios.items() if ratio is not None}
    target = _target(case, best)
    at_least = _AT_LEAST | {"best_speedup": target or 0}
    short = [k for k, r in known.items() if not at_least.get(k, 0) <= r <= _AT_MOST.get(k, r)]
    return case | {"peer": peer, "target": target} | ratios | {"short": short}


def reasons(cases: Sequence[Record], key: str) -> Iterator[str]:
    """Why cases or engines "failed", or were "skipped"."""
    yield from (f"{case['case']}: {case[key]}" for case in cases if key in case)
    for name in SHOWN:
        for reason in dict.fromkeys(filter(None, (figure(case, name, key) for case in cases))):
            first, *others = (case["case"] for case in cases if figure(case, name, key) == reason)
            yield f"{first}{f' and {len(others)} more' if others else ''}, {name}: {reason}"


def show(cases: Sequence[Record]) -> None:
    measured = [case for case in cases if "engines" in case]
    costs = [row for row in map(_costs, measured) if any([*row.values()][1:])]
    tables = [report.table(rows) for rows in ([*map(_times, measured)], costs) if rows]
    notes = [f"{key}: {line}" for key in ("skipped", "failed") for line in reasons(cases, key)]
    _report.show(report.heading(), *tables, *(["\n".join(notes)] if notes else []))


def _cell(value: float | None, form: str) -> str:
    if value is None:
        return ""
    return _wording.scaled(value, form) if form in ("s", "B") else form.format(value)


def _times(case: Record) -> dict[str, str]:
    def time_of(name: str) -> str:
        trouble = [key for key in ("skipped", "failed") if figure(case, name, key)]
        return trouble[0] if trouble else _cell(figure(case, name), "s")

    return {
        "case": case["case"],
        **{f">{ENGINES[name].title}": time_of(name) for name in SHOWN},
        ">floor": _cell(case["floor"]["seconds"], "s"),
        ">speed": _cell(case["speedup"], "{:.2f}x"),
        ">frozen": _cell(case["frozen_speedup"], "{:.2f}x"),
        ">target": _cell(case["target"], "{:.2f}x"),
        ">enable": _cell(case["enable_speedup"], "{:.2f}x"),
        "short": ", ".join(_SHORT[key] for key in case["short"]),
    }


def _costs(case: Record) -> dict[str, str]:
    return {
        "case": case["case"],
        ">in ATen": _cell(case["aten_share"], "{:.1%}"),
        ">first call": _cell(figure(case, "opsnn", "first_call_seconds"), "s"),
        ">our share": _cell(figure(case, "opsnn", "own_compile_seconds"), "s"),
        ">Inductor's compile": _cell(_cold_compile(case), "s"),
        ">ratio": _cell(case["compile_share"], "{:.3f}"),
        ">peak": _cell(figure(case, "opsnn", "peak_bytes"), "B"),
        ">eager's peak": _cell(figure(case, "eager", "peak_bytes"), "B"),
    }

"""Figures and phrases that the reports of `opsnn explain`, `tune` and `check` share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from opsnn._planning import Report, Settings

MODEL_WARNING = "Times on sim come from a model that has never been calibrated on hardware."

_SHAPES_SHOWN = 4


def scaled(value: float, unit: str) -> str:
    """Three digits with a decimal prefix: 28.4 GB/s."""
    prefixes = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")
    value = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(value) / 3), -3), 6) if value > 0 else 0
    return f"{value / 1000.0**power:.3g} {prefixes[power + 3]}{unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shapes(each: Sequence[Sequence[int]]) -> str:
    shown = ", ".join(str(list(shape)) for shape in each[:_SHAPES_SHOWN])
    return shown + (f" and {len(each) - _SHAPES_SHOWN} more" if len(each) > _SHAPES_SHOWN else "")


def setting(value: float) -> str:
    """With every digit that it takes to type the number again."""
    return str(value).lower().removesuffix(".0")


def settings(values: Settings) -> str:
    return " ".join(f"{name}={setting(value)}" for name, value in values.items())


def json_settings(values: Settings) -> dict[str, float | str]:
    return {name: value if math.isfinite(value) else str(value) for name, value in values.items()}


def call(report: Report, numbers: Settings) -> str:
    """The arguments that a report of `opsnn explain` is about."""
    if "operands" not in report:
        return f"{report['dtype']} {shapes(report['shapes'])} {settings(numbers)}"
    tensors: dict[str, list[Report]] = {}
    for operand in report["operands"]:
        tensors.setdefault(operand["name"], []).append(operand)
    words = [
        f"{name}: {each[0]['dtype']} {shapes([operand['shape'] for operand in each])}"
        for name, each in tensors.items()
    ]
    words += [f"{name}={text}" for name, text in report["settings"].items() if name not in tensors]
    return "; ".join(words)


def counts_units(report: Report) -> bool:
    """Whether the threads share the kernel's own units of work, which its notes name."""
    untiled = all(core["tiles"] == core["end"] - core["start"] for core in report["cores"])
    return "profile" not in report and untiled and not report["kernel"].startswith("stream")


def stages(report: Report) -> list[list[str]]:
    """The name, cores and cycles of each stage on sim, if there are several."""
    each = report.get("stages", [])
    return [[s["name"], str(s["cores"]), str(s["cycles"])] for s in each if len(each) > 1]


def device(report: Report) -> str:
    if "profile" not in report:
        name = "cpu in place of sim" if report.get("on_cpu") else str(report["device"])
        return name + (f", {report['isa']}" if "isa" in report else "")
    profile = report["profile"]
    return (
        f"sim: {counted(profile['cores'], 'core')}, a {profile['ub_bytes']:,}-byte unified buffer, "
        f"{profile['block_bytes']}-byte blocks"
    )


def fall_back(part: Mapping[str, Any]) -> str:
    return f"{part['operator']} is not simulated: {part['reason']}"


def finding(found: Mapping[str, Any]) -> str:
    repeats = f" ({found['count']:,} like it in all)" if found["count"] > 1 else ""
    return f"{found['message']}{repeats}"


def verdict(report: Report) -> str:
    """What bounds the call, and why."""
    roofline = report["roofline"]
    if report["bound"] is None:
        return "nothing to do"
    side = "below" if report["bound"] == "memory" else "above"
    return (
        f"{report['bound']}: {report['arithmetic_intensity']:.3g} FLOP/byte is {side} "
        f"the ridge at {roofline['ridge']:.3g}"
    )


def limits(report: Report) -> str:
    roofline = report["roofline"]
    return (
        f"{scaled(roofline['bytes_per_second'], 'B/s')} and "
        f"{scaled(roofline['flops_per_second'], 'FLOP/s')}, {roofline['source']}"
    )

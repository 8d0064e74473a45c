"""Says in plain words, from the time model, why one plan is faster than another."""

from collections.abc import Iterator

from opsnn._planning import Report
from opsnn.cli import _model, _wording

# A difference below this share of the gain explains nothing.
_WORTH_SAYING = 0.15


def _busy(report: Report) -> Report:
    return dict(report["timelines"]["planned"])


def _lighter(default: Report, best: Report, unit: str) -> str:
    """Why the slowest core has less to do on that unit."""
    before, after = _model.cores_at_work(default), _model.cores_at_work(best)
    causes = [f"{after} cores share the work instead of {before}"] if after > before else []
    if unit in ("move_in", "move_out"):
        key, way = ("bytes_read", "in") if unit == "move_in" else ("bytes_written", "out")
        old, new = default["model"][key], best["model"][key]
        if new < 0.99 * old:
            sizes = f"{_wording.scaled(new, 'B')} instead of {_wording.scaled(old, 'B')}"
            causes.append(f"the cores copy {way} {sizes}")
        return (
            " and ".join(causes) or "the same bytes move in fewer copies, or are shared more evenly"
        )
    return " and ".join(causes) or "the work takes fewer steps, pads less or is shared more evenly"


def _gains(default: Report, best: Report) -> Iterator[tuple[float, str]]:
    """Splits the gain between the work of the default's busiest unit and its waits."""
    unit, before, after = _model.busiest_unit(default), _busy(default), _busy(best)
    name = _model.UNIT_NAMES[unit]
    if best["kernel"] == default["kernel"] or after[unit]:
        yield (
            before[unit] - after[unit],
            f"On the slowest core {name} works for {after[unit]:,} cycles instead of "
            f"{before[unit]:,}, because {_lighter(default, best, unit)}.",
        )
    else:
        other = _model.UNIT_NAMES[_model.busiest_unit(best)]
        yield before["cycles"], f"It has no work for {name}, and leans on {other} instead."
        return
    waits = [line["cycles"] - line[unit] for line in (before, after)]
    stages = [len(_wording.stages(report)) or 1 for report in (default, best)]
    why = "copies and arithmetic overlap better"
    if stages[1] < stages[0]:
        why = f"it has {_wording.counted(stages[1], 'stage')} instead of {stages[0]}"
    yield (
        waits[0] - waits[1],
        f"{name.capitalize()} waits for {waits[1]:,} cycles instead of {waits[0]:,}, "
        f"because {why}.",
    )


def reasons(default: Report, best: Report) -> list[str]:
    said = [f"The default is bound by {_model.bound(default)}."]
    gain = default["model"]["cycles"] - best["model"]["cycles"]
    if gain > 0:
        if best["kernel"] != default["kernel"]:
            said.append(f"The best plan uses {best['kernel']} instead of {default['kernel']}.")
        gains = sorted(_gains(default, best), reverse=True)
        said += [text for cycles, text in gains if cycles >= _WORTH_SAYING * gain]
    share, least = _model.share_of_roofline(best), best["model"]["least_cycles"]
    return [*said, f"The best plan reaches {share:.0%} of the roofline of {least:,.0f} cycles."]

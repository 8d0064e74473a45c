"""The report as a bar chart. Importing this needs matplotlib."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from opsnn.cli._bench.results import Report
from opsnn.cli._bench.tables import milliseconds

_TORCH, _OURS, _LIMIT = "peer, in its fastest mode", "opsnn", "memory limit"
_COLOURS = {_TORCH: "#e08a3c", _OURS: "#1f6fb2", _LIMIT: "#b8bec6"}
_BAR = 0.27


def _groups(report: Report) -> dict[str, dict[str, tuple[float, str]]]:
    """For each case, the seconds of each bar and a remark on it."""
    groups = {}
    for step in report.steps.values():
        bars = {_TORCH: (step.torch.seconds, f" ({step.torch.mode})")} if step.torch else {}
        bars[_OURS] = step.seconds, f", {step.speedup:.2f}x as fast" if step.torch else ""
        bars[_LIMIT] = step.limit_seconds, ""
        groups[step.case.title] = bars
    for whole in report.iterations.values():
        groups[f"Whole training iteration\n{whole.case.title}"] = {
            _TORCH: (whole.torch_seconds, f" ({whole.torch_mode})"),
            _OURS: (whole.seconds, f", {whole.speedup:.2f}x as fast"),
        }
    return groups


def draw(report: Report, image_format: str, path: Path) -> None:
    groups = _groups(report)
    figure = Figure(figsize=(8, 1.3 + 0.72 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for row, bars in enumerate(groups.values()):
        # The cases differ a thousandfold, so each has its own scale.
        longest = max(seconds for seconds, _ in bars.values())
        for index, (name, (seconds, remark)) in enumerate(bars.items()):
            place = row + (index - (len(bars) - 1) / 2) * _BAR
            bar = axes.barh(place, seconds / longest, 0.9 * _BAR, color=_COLOURS[name])
            weight = "bold" if name == _OURS else "normal"
            label = f"{milliseconds(seconds)} ms{remark}"
            axes.bar_label(bar, [label], padding=4, fontsize=9, fontweight=weight)
    axes.set(xlim=(0, 1.45), ylim=(len(groups) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(groups)), list(groups))
    axes.tick_params(length=0, pad=8)
    for side in ("top", "right", "bottom"):
        axes.spines[side].set_visible(False)
    drawn = [name for name in _COLOURS if any(name in bars for bars in groups.values())]
    handles = [Patch(color=_COLOURS[name], label=name) for name in drawn]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(drawn), frameon=False)
    title = f"Time per step, each group on its own scale\n{report.setting}"
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, format=image_format, dpi=100)

"""The report as a bar chart. Importing this needs matplotlib."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from opsnn.cli import _wording
from opsnn.cli._bench import report
from opsnn.cli._bench.timer import Result

_PEER, _OURS, _LIMIT = "peer, in its fastest mode", "opsnn", "memory limit"
_COLOURS = {_PEER: "#e08a3c", _OURS: "#1f6fb2", _LIMIT: "#b8bec6"}
_BAR = 0.27


def _bars(result: Result) -> dict[str, tuple[float, str]]:
    """The seconds of each, and a remark on it."""
    bars = {_PEER: (result.peers[result.peer], f" ({result.peer})")} if result.peer else {}
    bars[_OURS] = result.seconds, f", {result.ratio:.2f}x as fast" if result.peer else ""
    return bars | ({_LIMIT: (result.limit_seconds, "")} if result.limit else {})


def draw(results: Sequence[Result], image_format: str, path: Path) -> None:
    groups = {result.benchmark.title: _bars(result) for result in results}
    figure = Figure(figsize=(8, 1.3 + 0.72 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for row, bars in enumerate(groups.values()):
        # The cases differ a thousandfold, so each has its own scale.
        longest = max(seconds for seconds, _ in bars.values())
        for index, (name, (seconds, remark)) in enumerate(bars.items()):
            place = row + (index - (len(bars) - 1) / 2) * _BAR
            bar = axes.barh(place, seconds / longest, 0.9 * _BAR, color=_COLOURS[name])
            weight = "bold" if name == _OURS else "normal"
            label = _wording.scaled(seconds, "s") + remark
            axes.bar_label(bar, [label], padding=4, fontsize=9, fontweight=weight)
    axes.set(xlim=(0, 1.45), ylim=(len(groups) - 0.5, -0.5), xticks=[])
    axes.set_yticks(range(len(groups)), list(groups))
    axes.tick_params(length=0, pad=8)
    for side in ("top", "right", "bottom"):
        axes.spines[side].set_visible(False)
    drawn = [name for name in _COLOURS if any(name in bars for bars in groups.values())]
    handles = [Patch(color=_COLOURS[name], label=name) for name in drawn]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(drawn), frameon=False)
    title = f"Time per step, each group on its own scale\n{report.heading()}"
    figure.suptitle(title, fontsize=10, parse_math=False)
    figure.savefig(path, format=image_format, dpi=100)

"""The models' times as a bar chart. Importing this needs matplotlib."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.patches import Patch

from opsnn.cli import _wording
from opsnn.cli._bench.models import report
from opsnn.cli._bench.models.engines import ENGINES, SHOWN

_COLOURS = {"eager": "#f0b987", "inductor": "#e08a3c", "onnxruntime": "#b5541c"}
_COLOURS |= {"openvino": "#7d3510", "opsnn": "#1f6fb2", "frozen": "#123f66"}
_COLOURS |= {"enable": "#7fb2dc", "floor": "#b8bec6"}


def _seconds(case: report.Record) -> dict[str, float]:
    times = {name: report.figure(case, name) for name in SHOWN if report.figure(case, name)}
    return times | {"floor": case["floor"]["seconds"]}


def draw(cases: Sequence[report.Record], heading: str, image_format: str, path: Path) -> None:
    """A panel for each dtype, and in it a group of bars for each workload."""
    cases = [case for case in cases if "engines" in case]
    titles, dtypes = ([*dict.fromkeys(case[key] for case in cases)] for key in ("title", "dtype"))
    names = [name for name in _COLOURS if any(name in _seconds(case) for case in cases)]
    pitch = 1 / (len(names) + 1)
    size = 4 + 3.5 * len(dtypes), 1.4 + 0.14 * len(titles) / pitch
    figure = Figure(figsize=size, layout="constrained")
    panels = dict(
        zip(dtypes, figure.subplots(1, len(dtypes), sharey=True, squeeze=False)[0], strict=True)
    )
    for case in cases:
        axes, times = panels[case["dtype"]], _seconds(case)
        for index, (name, seconds) in enumerate(times.items()):
            place = titles.index(case["title"]) + (index - (len(times) - 1) / 2) * pitch
            bar = axes.barh(place, seconds / max(times.values()), 0.9 * pitch, color=_COLOURS[name])
            label = _wording.scaled(seconds, "s")
            if name == "opsnn" and case["speedup"]:
                label += f", {case['speedup']:.2f}x {ENGINES[case['peer']].title}"
            weight = "bold" if name == "opsnn" else "normal"
            axes.bar_label(bar, [label], padding=3, fontsize=8, fontweight=weight)
    for dtype, axes in panels.items():
        axes.set(title=dtype, xlim=(0, 1.5), ylim=(len(titles) - 0.5, -0.5), xticks=[])
        axes.set_yticks(range(len(titles)), titles, parse_math=False)
        axes.tick_params(length=0, pad=8)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    labels = {name: ENGINES[name].title if name in ENGINES else name for name in names}
    handles = [Patch(color=_COLOURS[name], label=label) for name, label in labels.items()]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=len(names), frameon=False, fontsize=8
    )
    figure.suptitle(
        f"Time per step, each group on its own scale\n{heading}", fontsize=10, parse_math=False
    )
    figure.savefig(path, format=image_format, dpi=100)

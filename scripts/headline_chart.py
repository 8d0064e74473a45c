"""Draws the README's chart, from a run of the models.

opsnn bench models --json > models.json
python scripts/headline_chart.py models.json
"""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]
COLOURS = ["#1f6fb2", "#7fb2dc"]
SLOWER = "#e08a3c"

Speedups = dict[str, dict[str, float]]  # By panel, and then by row.


def in_report(path: Path) -> Speedups:
    """With frozen inference. Each dtype has a panel, since their scales are far apart."""
    panels: Speedups = {}
    for case in json.loads(path.read_text())["cases"]:
        if case["best_speedup"]:
            panels.setdefault(case["dtype"], {})[case["title"]] = case["best_speedup"]
    return panels


def draw(panels: Speedups, path: Path) -> None:
    names = [*dict.fromkeys(name for rows in panels.values() for name in rows)]
    figure = Figure(figsize=(8, 0.9 + 0.3 * len(names)), layout="constrained")
    row_of_axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, colour, (title, rows) in zip(row_of_axes, COLOURS, panels.items(), strict=False):
        ratios = [*rows.values()]
        colours = [colour if ratio >= 1 else SLOWER for ratio in ratios]
        bars = axes.barh([*map(names.index, rows)], ratios, 0.7, color=colours)
        labels = [f"{ratio:.2f}x" for ratio in ratios]
        axes.bar_label(bars, labels, padding=4, fontsize=9)
        axes.axvline(1, color="#444", linewidth=1, linestyle="--", zorder=0)
        axes.set_xticks([1], ["the fastest peer"])
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, xlim=(0, 1.2 * max(1, *ratios)), ylim=(len(names) - 0.5, -0.5))
        axes.tick_params(length=0, pad=6)
        axes.spines[:].set_visible(False)
    figure.savefig(path, dpi=100)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("report", type=Path, help="from opsnn bench models --json")
    parser.add_argument("--output", type=Path, default=ROOT / "docs/images/speed.png")
    arguments = parser.parse_args(argv)
    if not (panels := in_report(arguments.report)):
        parser.error(f"{arguments.report} has no speed-ups")
    draw(panels, arguments.output)


if __name__ == "__main__":
    main()

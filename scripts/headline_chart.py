"""Draws docs/images/speed.png from the README's table of speed-ups."""

import re
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]


def main() -> None:
    rows = re.findall(r"^\| (.+?) \| .+? \| ([\d.]+)× \|$", (ROOT / "README.md").read_text(), re.M)  # noqa: RUF001
    names, ratios = [name for name, _ in rows], [float(ratio) for _, ratio in rows]
    figure = Figure(figsize=(8, 0.7 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, ratios, 0.7, color=["#1f6fb2" if r >= 1 else "#e08a3c" for r in ratios])
    axes.bar_label(bars, [f"{ratio}x" for ratio in ratios], padding=4, fontsize=9)
    axes.axvline(1, color="#444", linewidth=1, linestyle="--", zorder=0)
    axes.set_xticks([1], ["the peer's speed"])
    axes.set(xlim=(0, 1.1 * max(ratios)), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(length=0, pad=6)
    axes.spines[:].set_visible(False)
    figure.savefig(ROOT / "docs/images/speed.png", dpi=100)


if __name__ == "__main__":
    main()

"""The chart in docs/performance.md."""

from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure


def draw(rows: list[dict[str, Any]], path: str) -> None:
    """One bar for each case: how many times as fast as its fastest peer."""
    rows = sorted(rows, key=lambda row: row["ratio"])
    figure = Figure((8, 1 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row['case']} ({row['peer']})" for row in rows]
    bars = axes.barh(labels, [row["ratio"] - 1 for row in rows], left=1, color="#2b6ca3")
    axes.bar_label(bars, [f"{row['ratio']:.1f}" for row in rows], padding=3)
    axes.axvline(2, color="0.6", linestyle=":", zorder=0)
    axes.set(xscale="log", xlabel="Times as fast as the fastest peer")
    ticks = [tick for tick in (1, 2, 5, 10, 20, 50, 100) if tick < 1.5 * rows[-1]["ratio"]]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.margins(x=0.08, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)

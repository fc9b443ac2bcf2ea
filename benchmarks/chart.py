"""The chart in the docs: every engine's time on the main lookup workloads."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .harness import Result

GROUPS = ("Same objects", "Fresh equal objects")
MARKERS = {
    "sotguard": ("o", "#0072b2"),
    "Dynamo": ("s", "#e69f00"),
    "Python": ("^", "#009e73"),
    "Paddle": ("D", "#999999"),
}
TICKS = {1e-8: "10 ns", 1e-7: "100 ns", 1e-6: "1 µs", 1e-5: "10 µs", 1e-4: "100 µs", 1e-3: "1 ms"}


def draw(results: Sequence[Result], path: Path) -> None:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    panels = figure.subplots(1, len(GROUPS), sharex=True, sharey=True)
    for group, axes in zip(GROUPS, panels, strict=True):
        rows = [result for result in results if result.case.group == group]
        names = [row.case.name for row in rows]
        for engine, (marker, colour) in MARKERS.items():
            times = [row.figures[engine] for row in rows]
            axes.scatter(times, names, marker=marker, color=colour, label=engine, zorder=2)
        axes.set(title=group, xscale="log", xlabel="time per lookup (left is faster)")
        axes.set_xticks(list(TICKS), list(TICKS.values()))
        axes.minorticks_off()
        axes.grid(color="#e5e5e5")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(MARKERS), frameon=False)
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "sotguard"}):
        figure.savefig(path, metadata={"Date": None})

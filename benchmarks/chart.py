"""Draws a table of races as speed-ups over PyG."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.harness import OURS
from benchmarks.report import Races, times, title

_COLOURS = {OURS: "#0b6bcb", "dgl": "#8a8f98", "compiled": "#c9ccd1"}


def draw(races: Races, caption: str, path: Path) -> None:
    names = [name for name in _COLOURS if name == OURS or name in races.peers]
    figure = Figure(figsize=(8, 1.2 + 0.42 * len(races.rows)), layout="constrained")
    axes, height = figure.subplots(), 0.8 / len(names)
    for k, name in enumerate(names):
        speeds = [row["pyg"].median / row[name].median for row in races.rows.values()]
        places = [row + (k + 0.5) * height - 0.4 for row in range(len(speeds))]
        bars = axes.barh(places, speeds, height, color=_COLOURS[name], label=title(name))
        if name == OURS:
            axes.bar_label(bars, list(map(times, speeds)), padding=3, fontsize=9)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(races.rows)), list(races.rows), fontsize=9)
    axes.set_xlabel("Times as fast as PyG's GATConv, forward and backward")
    axes.set_title(caption, fontsize=9, loc="right")
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=110)

"""Learning curves as a picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pyg_graphattn._storage import atomic_write


def draw_curves(history: list[dict[str, float]], metric: str, best_epoch: int, path: Path) -> None:
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    titles = {"loss": "training loss", "valid": f"validation {metric}"}
    for axes, (key, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        axes.plot([row["epoch"] for row in history], [row[key] for row in history], marker=".")
        axes.axvline(best_epoch, color="grey", linestyle=":", label="best epoch")
        axes.set(title=title, xlabel="epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=120)

"""Tables in Markdown, printed row by row as they are measured."""

import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path

import torch

from benchmarks.harness import OURS, Timing, significant

TITLES = {
    OURS: "Ours",
    "pyg": "PyG",
    "compiled": "PyG compiled",
    "dgl": "DGL",
    "huggingface": "Hugging Face",
    "scipy": "SciPy",
}


def title(name: str) -> str:
    return TITLES.get(name, name.capitalize())


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.{1 if ratio >= 2 else 2}f}x"


def megabytes(size: int) -> str:
    return significant(size / 1e6)


def hardware(device: str) -> str:
    if device == "cpu":
        info = Path("/proc/cpuinfo")
        names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
        machine = (
            f"{torch.get_num_threads()} threads of {names[0] if names else platform.machine()}"
        )
    else:
        machine = torch.cuda.get_device_name()
    packages = ("torch", "torch-geometric", "dgl", "transformers", "scipy")
    installed = {d.name.replace("_", "-"): d.version for d in metadata.distributions()}
    return f"{machine}; " + ", ".join(f"{p} {installed[p]}" for p in packages if p in installed)


class Report:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def write(self, *lines: str) -> None:
        self.lines += lines
        print(*lines, sep="\n", flush=True)

    def table(self, caption: str, *columns: str) -> None:
        self.write("", caption, "")
        self.row(*columns)
        self.write("|---" + "|--:" * (len(columns) - 1) + "|")

    def row(self, *cells: object) -> None:
        self.write("| " + " | ".join(map(str, cells)) + " |")


class Races:
    """A table with each contender's time, and each peer's over ours."""

    def __init__(self, report: Report, caption: str, names: Sequence[str]) -> None:
        self.report, self.peers = report, [name for name in names if name != OURS]
        self.rows: dict[str, Mapping[str, Timing]] = {}
        ratios = (f"{title(name)} / ours" for name in self.peers)
        report.table(f"{caption} Median ms.", "Case", *map(title, names), *ratios)

    def add(self, label: str, timings: Mapping[str, Timing]) -> None:
        self.rows[label] = timings
        ratios = (times(timings[name].median / timings[OURS].median) for name in self.peers)
        self.report.row(label, *timings.values(), *ratios)

    def summarise(self) -> None:
        def mean(peers: Sequence[str]) -> str:
            ratios = [min(t[p].median for p in peers) / t[OURS].median for t in self.rows.values()]
            return f"**{times(statistics.geometric_mean(ratios))}**"

        blanks = [""] * (1 + len(self.peers))
        self.report.row("Geometric mean", *blanks, *(mean([peer]) for peer in self.peers))
        if len(self.peers) > 1:
            self.report.write("", f"Against each case's fastest peer: {mean(self.peers)}.")

import argparse
import os
import sys
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from benchmarks import bandwidth, gat, graphormer, paths, scaling, softmax
from benchmarks.harness import Setup
from benchmarks.report import Races, Report, hardware
from pyg_graphattn import use_backend

SUBJECTS: dict[str, Callable[[Report, Setup], Races | None]] = {
    "gat": gat.training,
    "gat-inference": gat.inference,
    "gat-dropout": gat.dropout,
    "gat-edges": gat.edges,
    "gatv2": gat.v2,
    "gat-shapes": gat.shapes,
    "gat-floor": gat.floor,
    "global": gat.global_attention,
    "memory": gat.memory,
    "softmax": softmax.softmax,
    "graphormer": graphormer.step,
    "paths": paths.paths,
    "threads": scaling.threads,
    "size": scaling.size,
    "bandwidth": bandwidth.bandwidth,
}
_PACKAGES = {"dgl": "dgl", "huggingface": "transformers", "scipy": "scipy"}


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="See docs/benchmarks.md.")
    add = parser.add_argument
    add("subjects", nargs="+", choices=[*SUBJECTS, "all"])
    add("--data", type=Path, default=os.environ.get("PYG_GRAPHATTN_DATA"), help="the real graphs")
    add("--graph", type=Path, help="your own: an .npz with edge_index, and optionally num_nodes")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--peers", nargs="+", choices=Setup.peers, help="by default, all that are installed")
    add("--seconds", type=float, default=Setup.seconds, help="to spend on each quick case")
    add("--out", type=Path, help="a folder for the tables and the chart")
    arguments = parser.parse_args()
    for path in (arguments.data, arguments.graph):
        if path is not None and not path.exists():
            parser.error(f"{path} does not exist")
    return arguments


def main() -> None:
    arguments = _parse()
    warnings.simplefilter("ignore")  # The peers' deprecation notices would split the tables.
    peers = arguments.peers or [p for p in Setup.peers if find_spec(_PACKAGES.get(p, "torch"))]
    if missing := set(Setup.peers) - set(peers):
        print(f"Without the peers {', '.join(sorted(missing))}.", file=sys.stderr)
    setup = Setup(
        arguments.device, arguments.data, arguments.graph, tuple(peers), arguments.seconds
    )
    for subject in SUBJECTS if "all" in arguments.subjects else arguments.subjects:
        report, machine = Report(), hardware(setup.device)
        flag = "" if setup.device == "cpu" else f" --device {setup.device}"
        flag += f" --peers {' '.join(peers)}" if arguments.peers else ""
        report.write(f"# `python -m benchmarks {subject}{flag}`", "", f"{machine}.")
        with use_backend("native"):
            races = SUBJECTS[subject](report, setup)
        print()
        if arguments.out is None:
            continue
        arguments.out.mkdir(parents=True, exist_ok=True)
        (arguments.out / f"{subject}.md").write_text("\n".join(report.lines) + "\n")
        if races is not None and "pyg" in peers and find_spec("matplotlib"):
            from benchmarks.chart import draw

            draw(races, machine.partition(";")[0], arguments.out / f"{subject}.png")


if __name__ == "__main__":
    main()

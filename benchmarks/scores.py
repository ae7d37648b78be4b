"""Repeats the tables of docs/molecules.md. Runs that are already in --out are reused or resumed."""

import argparse
import multiprocessing
import statistics
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from benchmarks.report import Report
from pyg_graphattn import training
from pyg_graphattn.mol import ogb_sets

SEEDS = range(5)
_ENCODINGS = ("spatial", "centrality", "edge")
# All pairs attend, as in the paper: a radius would itself tell the model about structure.
_ABLATION = {"attention_radius": 0, "epochs": 40, "batch_size": 64}
STUDIES: dict[str, dict[str, dict[str, Any]]] = {
    "ogbg-molhiv": {
        "graphormer": {"model": "graphormer"},
        "gat": {"model": "gat", "fingerprints": True},
    },
    "ogbg-molesol": {
        "+".join(_ENCODINGS[:count]) or "none": {"encodings": _ENCODINGS[:count], **_ABLATION}
        for count in range(len(_ENCODINGS) + 1)
    },
}


def _train(out: Path, settings: dict[str, Any]) -> dict[str, Any]:
    torch.set_num_threads(1)  # The last bits, and so the scores, depend on the number of threads.
    return training.train(out, resume=True, quiet=True, **settings)


def _row(report: Report, name: str, scores: Sequence[dict[str, Any]], minutes: float) -> None:
    def summary(part: str) -> str:
        values = [score[part] for score in scores]
        return f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}"

    each = " ".join(f"{score['test']:.3f}" for score in scores)
    report.row(name, summary("valid"), summary("test"), each, f"{minutes:.1f}")


def _rows(report: Report, name: str, runs: Sequence[dict[str, Any]]) -> None:
    whole = statistics.mean(run["seconds"] for run in runs) / 60
    if "forest_alone" not in runs[0]:
        return _row(report, name, runs, whole)
    network = statistics.mean(sum(e["seconds"] for e in run["history"]) for run in runs) / 60
    _row(report, name, [run["network_alone"] for run in runs], network)
    _row(report, f"{name} with fingerprints", runs, whole)
    _row(
        report,
        "forest alone",
        [r["forest_alone"] for r in runs],
        whole - network,
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scores", description=__doc__)
    parser.add_argument("dataset", choices=STUDIES)
    parser.add_argument("--root", default="dataset", help="where OGB's sets are, or go")
    parser.add_argument("--out", type=Path, default=Path("runs"))
    parser.add_argument("--jobs", type=int, default=2, help="runs at once, on one thread each")
    arguments = parser.parse_args()
    ogb_sets.load(arguments.dataset, arguments.root)  # Once, before the runs would race to.
    shared, report = {"dataset": arguments.dataset, "root": arguments.root}, Report()
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        futures = {
            name: [
                pool.submit(
                    _train,
                    arguments.out / f"{arguments.dataset}-{name}-{seed}",
                    {**shared, **settings, "seed": seed},
                )
                for seed in SEEDS
            ]
            for name, settings in STUDIES[arguments.dataset].items()
        }
        report.table(arguments.dataset, "Model", "Validation", "Test", "Test by seed", "Minutes")
        for name, runs in futures.items():
            _rows(report, name, [run.result() for run in runs])


if __name__ == "__main__":
    main()

"""`make demo`: our GATConv beside PyG's, then a Graphormer on molecules that RDKit ships."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import rdkit

from benchmarks import gat_work, inputs
from benchmarks.harness import OURS, Setup, peak_bytes, race
from benchmarks.report import hardware, megabytes, times, title
from pyg_graphattn import training


def compare_layers() -> None:
    setup, graph, layer = Setup(), inputs.generated(10_000, 400_000), gat_work.Layer(64, 8, 8)
    print(f"GATConv({layer}), forward and backward, on {graph.name}\n{hardware('cpu')}")
    makers = {name: partial(gat_work.work, name, layer, graph, "cpu") for name in (OURS, "pyg")}
    contenders = {name: make() for name, make in makers.items()}
    ours, theirs = (work.results() for work in contenders.values() if work.results)
    for name, a, b in zip(("outputs", "gradients"), ours, theirs, strict=True):
        print(f"  The {name} differ by at most {(a - b).abs().max():.0e}")
    timings = race(contenders, setup)
    for name, make in makers.items():
        memory = f"{megabytes(peak_bytes(make, setup)):>7} MB" if sys.platform == "linux" else ""
        print(f"  {title(name):5}{1e3 * timings[name].median:7.1f} ms{memory}")
    print(f"  {times(timings['pyg'].median / timings[OURS].median)} as fast")


def train_graphormer() -> None:
    folder = Path(rdkit.__file__).parent / "Contrib" / "FreeWilson" / "data"
    smiles = pd.read_csv(folder / "CHEMBL2321810.smi", sep=r"\s+", names=["smiles", "Name"])
    table = smiles.merge(pd.read_csv(folder / "CHEMBL2321810_act.csv")).sample(
        frac=1, random_state=0
    )
    table["set"] = [{0: "valid", 1: "test"}.get(row % 10, "train") for row in range(len(table))]
    print(f"\nGraphormer on the activity of {len(table):,} molecules from ChEMBL", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        table.to_csv(path := Path(scratch) / "molecules.csv", index=False)
        metrics = training.train(
            Path(scratch) / "run",
            dataset=path,
            target="Act",
            split="set",
            layers=3,
            epochs=20,
            batch_size=32,
        )
    known, held_out = (table["Act"][table["set"] == part] for part in ("train", "test"))
    baseline = ((held_out - known.mean()) ** 2).mean() ** 0.5
    print(f"Held-out RMSE: {metrics['test']:.2f}; predicting the mean: {baseline:.2f}")


if __name__ == "__main__":
    compare_layers()
    train_graphormer()

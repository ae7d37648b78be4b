"""How our own time and memory change with threads and with size."""

from collections.abc import Callable
from functools import partial

import torch

from benchmarks import gat_work, inputs, paths
from benchmarks.gat import SHAPES
from benchmarks.gat_work import Layer
from benchmarks.harness import OURS, Setup, Work, peak_bytes, race, significant
from benchmarks.report import Races, Report

_DEGREE = 100


def threads(report: Report, setup: Setup) -> None:
    available = torch.get_num_threads()

    def on_threads(count: int, work: Work) -> Work:
        def step() -> object:
            torch.set_num_threads(count)
            return work.step()

        return Work(step, None)

    caption = f"`GATConv` forward and backward, on {available} threads and on one."
    races, graph = Races(report, caption, [OURS, "one thread"]), inputs.named("tolokers", setup)
    hub = inputs.with_hub(graph)
    control = "torch's linear layer alone"  # Shows how much a second thread is worth here at all.
    cases = ((graph.name, OURS, graph), (hub.name, OURS, hub), (control, "linear", graph))
    for layer in (Layer(*shape) for shape in SHAPES):
        for label, name, case in cases:
            work = gat_work.work(name, layer, case, "cpu")
            contenders = {OURS: on_threads(available, work), "one thread": on_threads(1, work)}
            races.add(f"{label}, {layer}", race(contenders, setup))
    torch.set_num_threads(available)


def _gat(edges: int, device: str, local: bool = False) -> Work:
    graph = inputs.generated(edges // _DEGREE, edges)
    graph = inputs.with_locality(graph) if local else graph
    return gat_work.work(OURS, Layer(*SHAPES[0]), graph, device)


def _paths(count: int, setup: Setup) -> Work:
    return paths.ours(inputs.molecules(count, setup), setup.device, True, batch_size=count)


def size(report: Report, setup: Setup) -> None:
    def row(count: int, items: int, make: Callable[[], Work]) -> None:
        timing = race({OURS: Work(make().step, None)}, setup)[OURS]
        per_item = (1e9 * timing.median / items, peak_bytes(make, setup) / items)
        report.row(f"{count:,}", timing, *map(significant, per_item))

    for caption, local in (
        (f"`GATConv` ({Layer(*SHAPES[0])}) forward and backward, {_DEGREE} edges per node.", False),
        ("The same, if edges are in order and sources within 1,000 of their targets.", True),
    ):
        report.table(caption, "Edges", "Median ms", "ns per edge", "Bytes per edge")
        for edges in (500_000, 5_000_000, 50_000_000):
            row(edges, edges, partial(_gat, edges, setup.device, local))

    caption = "Distances and edge encoding (8 heads) of one batch."
    report.table(caption, "Molecules", "Median ms", "ns per pair", "Bytes per pair")
    for count in (400, 4_000, 40_000):
        pairs = sum(molecule.num_nodes**2 for molecule in inputs.molecules(count, setup))
        row(count, pairs, partial(_paths, count, setup))

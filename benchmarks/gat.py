"""GAT layers against PyG and DGL. Our times include sorting the graph."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from benchmarks import inputs
from benchmarks.gat_work import Layer, global_work, work
from benchmarks.harness import OURS, Setup, peak_bytes, race
from benchmarks.inputs import Graph
from benchmarks.report import Races, Report, megabytes, times, title

PEERS = ("pyg", "compiled", "dgl")
SHAPES = ((64, 8, 8), (128, 8, 32))
_MOST_MESSAGE_VALUES = 2e9  # Past this many, PyG's [edges, heads, channels] tensors fill a GPU.


def _compare(
    report: Report, setup: Setup, caption: str, cases: Iterable[tuple[Graph, Layer]], *peers: str
) -> Races:
    names = setup.wanted(*peers)
    races = Races(report, caption, names)
    for graph, layer in cases:
        values = graph.edge_index.size(1) * layer.heads * layer.channels
        if values <= _MOST_MESSAGE_VALUES or setup.graph:
            contenders = {name: work(name, layer, graph, setup.device) for name in names}
            races.add(f"{graph.name}, {layer}", race(contenders, setup))
    races.summarise()
    return races


def _suite(report: Report, setup: Setup, caption: str, *peers: str, **options: Any) -> Races:
    cases = [(graph, Layer(*shape, **options)) for graph in inputs.suite(setup) for shape in SHAPES]
    return _compare(report, setup, caption, cases, *(peers or PEERS))


def training(report: Report, setup: Setup) -> Races:
    return _suite(report, setup, "`GATConv`, forward and backward.")


def inference(report: Report, setup: Setup) -> None:
    _suite(report, setup, "`GATConv`, forward alone.", training=False)


def dropout(report: Report, setup: Setup) -> None:
    _suite(report, setup, "`GATConv` with dropout 0.6, forward and backward.", dropout=0.6)


def edges(report: Report, setup: Setup) -> None:
    caption = "`GATConv` with 4 edge features, which DGL's lacks; forward and backward."
    _suite(report, setup, caption, "pyg", "compiled", edge_dim=4)


def v2(report: Report, setup: Setup) -> None:
    _suite(report, setup, "`GATv2Conv`, forward and backward.", kind="GATv2Conv")


def shapes(report: Report, setup: Setup) -> None:
    graphs = [inputs.generated(30, 64), *(inputs.named(n, setup) for n in ("molhiv", "Cora"))]
    layers = [Layer(64, *shape) for shape in ((1, 7), (3, 5), (8, 8), (16, 4), (4, 256))]
    cases = [(graph, layer) for graph in graphs for layer in layers]
    _compare(report, setup, "`GATConv` in other shapes, forward and backward.", cases, "pyg")


def floor(report: Report, setup: Setup) -> None:
    caption = "`GATConv` beside its own linear layer, which no attention kernel can speed up."
    _suite(report, setup, caption, "linear")


def global_attention(report: Report, setup: Setup) -> None:
    report.table(
        "`GlobalGATConv` (32 → 4x8), forward and backward.", "Nodes", "Median ms", "Peak MB"
    )
    for nodes in (10_000, 100_000, 1_000_000):
        make = partial(global_work, nodes, setup.device)
        report.row(
            f"{nodes:,}", race({OURS: make()}, setup)[OURS], megabytes(peak_bytes(make, setup))
        )


def memory(report: Report, setup: Setup) -> None:
    names = setup.wanted(*PEERS)
    graph = inputs.single(setup)
    ratios = (f"{title(name)} / ours" for name in names[1:])
    caption = f"Peak memory of forward and backward on {graph.name}, in MB."
    report.table(caption, "Layer", *map(title, names), *ratios)
    for layer in (Layer(*SHAPES[1], kind) for kind in ("GATConv", "GATv2Conv")):
        sizes = [peak_bytes(partial(work, n, layer, graph, setup.device), setup) for n in names]
        ratios = (times(size / max(sizes[0], 1)) for size in sizes[1:])
        report.row(f"`{layer.kind}`, {layer}", *map(megabytes, sizes), *ratios)

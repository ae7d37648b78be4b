"""Real graphs from the data folder, or generated ones of the same size without it."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Batch, Data
from torch_geometric.io import read_planetoid_data
from torch_geometric.utils import to_undirected

from benchmarks.harness import Setup

MOLHIV_SIZE = 41_127
ATOMS, BONDS = [119, 5, 12, 12, 10, 6, 6, 2, 2], [5, 6, 2]  # OGB's vocabulary.
_SIZES = {
    "Cora": (2_708, 10_556),
    "pubmed": (19_717, 88_648),
    "squirrel": (5_201, 396_706),
    "tolokers": (11_758, 1_038_000),
}
SUITE = ("molhiv", *_SIZES)


class Graph(NamedTuple):
    name: str
    nodes: int
    edge_index: Tensor


def suite(setup: Setup) -> list[Graph]:
    if setup.graph is not None:
        return [from_file(setup.graph)]
    large = [generated(500_000, 20_000_000)] if setup.device != "cpu" else []
    return [named(name, setup) for name in SUITE] + large


def single(setup: Setup) -> Graph:
    """For subjects that take one graph: the user's own, or else the suite's densest."""
    return from_file(setup.graph) if setup.graph else named("tolokers", setup)


def from_file(path: Path) -> Graph:
    with np.load(path) as arrays:
        edge_index = torch.from_numpy(arrays["edge_index"]).long()
        nodes = arrays["num_nodes"] if "num_nodes" in arrays else edge_index.max() + 1
        return Graph(path.stem, int(nodes), edge_index)


def named(name: str, setup: Setup) -> Graph:
    if name == "molhiv":
        batch = Batch.from_data_list(molecules(256, setup))
        label = "256 molhiv molecules" if setup.data else "256 generated molecules"
        return Graph(label, batch.num_nodes, batch.edge_index)
    if setup.data is None:
        return generated(*_SIZES[name])
    if name == "Cora":
        cora = read_planetoid_data(str(setup.data / "Cora" / "raw"), "Cora")
        return Graph(name, cora.num_nodes, cora.edge_index)
    return from_file(setup.data / "graphs" / f"{name}.npz")


def generated(nodes: int, edges: int) -> Graph:
    """Unsorted, with a long tail of degrees."""
    generator = torch.Generator().manual_seed(0)
    ranks = (nodes * torch.rand(2, edges, generator=generator).square()).long().clamp(max=nodes - 1)
    edge_index = torch.randperm(nodes, generator=generator)[ranks]
    return Graph(f"{nodes:,} nodes, {edges:,} edges", nodes, edge_index)


def with_hub(graph: Graph) -> Graph:
    """One node sends a quarter of the edges, and receives another quarter."""
    edge_index = graph.edge_index.clone()
    edge_index[0, 0::4] = edge_index[1, 1::4] = 0
    return Graph(f"{graph.name}, half of its edges on one node", graph.nodes, edge_index)


def with_locality(graph: Graph) -> Graph:
    """The same in-degrees, but edges are in order and join nodes with nearby numbers."""
    target = graph.edge_index[1].sort().values
    source = (target + graph.edge_index[0] % 1000) % graph.nodes
    return Graph(f"{graph.name}, local", graph.nodes, torch.stack([source, target]))


def molecules(count: int, setup: Setup) -> list[Data]:
    """A fixed random sample."""
    generator = torch.Generator().manual_seed(0)
    if setup.data is None:
        return [_generated_molecule(generator) for _ in range(count)]
    order = torch.randperm(MOLHIV_SIZE, generator=generator)[:count].tolist()
    return [_molhiv(setup.data)[k] for k in order]


@functools.cache
def _molhiv(data: Path) -> list[Data]:
    """From the raw files, as OGB's loader would write beside them."""

    def read(name: str) -> Tensor:
        path = data / "ogbg_molhiv" / "raw" / f"{name}.csv.gz"
        return torch.from_numpy(np.loadtxt(path, np.int64, delimiter=","))

    atoms, bonds = read("num-node-list").tolist(), (2 * read("num-edge-list")).tolist()
    ends = read("edge")
    edges = torch.stack([ends, ends.flip(1)], 1).flatten(0, 1).t().split(bonds, 1)
    attr = read("edge-feat").repeat_interleave(2, 0).split(bonds)
    return list(map(Data, read("node-feat").split(atoms), edges, attr))


def _generated_molecule(generator: torch.Generator) -> Data:
    """A tree with a few rings; sizes have about molhiv's mean of 25 and its long tail."""
    size = max(2, int((3.15 + 0.42 * torch.randn((), generator=generator)).exp()))
    child = torch.arange(1, size)
    parent = (child - torch.randint(1, 3, child.shape, generator=generator)).clamp(min=0)
    rings = torch.stack([child[4::8], child[4::8] - 5])
    edge_index = to_undirected(torch.cat([torch.stack([child, parent]), rings], 1))
    x, attr = (
        torch.randint(2, (rows, len(columns)), generator=generator)
        for rows, columns in ((size, ATOMS), (edge_index.size(1), BONDS))
    )
    return Data(x, edge_index, attr)

"""These tests also run against the sanitised, baseline and emulated builds, from tests/builds."""

import pytest
import torch

from tests.graphs import random_edges, with_degrees

# Around the CPU's batches of edges, and CUDA's chunks (256) and spans (8192).
HUBS = [3, 0, 255, 256, 257, 1, 513, 17_000, 0, 2, 700]

GRAPHS = {
    "sparse": lambda: (random_edges(41, 41, 70), (41, 41)),
    "bipartite": lambda: (random_edges(9, 23, 150), (9, 23)),
    "hub_targets": lambda: (with_degrees(HUBS, 300), (300, len(HUBS))),
    "hub_sources": lambda: (with_degrees(HUBS, 300).flip(0), (len(HUBS), 300)),
    "only_loops": lambda: (torch.zeros(2, 600, dtype=torch.long), (2, 2)),
    "no_edges": lambda: (torch.zeros(2, 0, dtype=torch.long), (3, 3)),
    "no_nodes": lambda: (torch.zeros(2, 0, dtype=torch.long), (0, 0)),
}


@pytest.fixture(autouse=True)
def _on_each_device(device):
    pass


@pytest.fixture(params=GRAPHS)
def any_graph(request, device):
    """``edge_index`` and ``size``."""
    return GRAPHS[request.param]()

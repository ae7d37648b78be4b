import itertools

import networkx as nx
import pytest
import torch
from torch_geometric.utils import grid, remove_self_loops

from pyg_graphattn.nn import CentralityEncoding, EdgeEncoding, SpatialEncoding
from pyg_graphattn.ops import shortest_paths
from tests.graphs import random_batch
from tests.nn.peers import gradients, randn

pytestmark = pytest.mark.usefixtures("device", "each_backend")


def by_enumeration(encoding, attr, paths):
    """The paper's formula, averaged over every shortest path that NetworkX lists."""
    graph, hops = nx.MultiDiGraph(), len(encoding.weight)
    graph.add_nodes_from(paths.pair_index()[0].tolist())
    graph.add_edges_from((*ends, k) for k, ends in enumerate(paths.edge_index.t().tolist()))
    rows = []
    for start, end in paths.pair_index().t().tolist():
        terms = [
            torch.stack(
                [attr[e] @ w for e, w in zip(edges[:hops], encoding.weight, strict=False)]
            ).mean(0)
            for nodes in (
                nx.all_shortest_paths(graph, start, end)
                if start != end and nx.has_path(graph, start, end)
                else ()
            )
            for edges in itertools.product(*(graph[a][b] for a, b in itertools.pairwise(nodes)))
        ]
        rows.append(
            torch.stack(terms).mean(0) if terms else attr.new_zeros(encoding.weight.size(2))
        )
    return torch.stack(rows)


@pytest.mark.parametrize("max_hops", [1, 2, 9])
def test_edge_encoding_is_the_mean_over_all_shortest_paths(max_hops):
    paths = shortest_paths(*random_batch([9, 1, 12], degree=2.5))
    encoding, attr = EdgeEncoding(3, 2, max_hops).double(), randn(paths.edge_index.size(1), 3)
    actual, expected = encoding(attr, paths), by_enumeration(encoding, attr, paths)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(gradients(encoding, [out], [attr]) for out in (actual, expected)))


@pytest.mark.parametrize("path", ["mean", "single"])
def test_node_zero_can_be_inside_a_path(path):
    paths = shortest_paths(torch.tensor([[1, 0], [0, 2]]))
    encoding, attr = EdgeEncoding(3, 2, path=path), torch.randn(2, 3)
    expected = (attr[0] @ encoding.weight[0] + attr[1] @ encoding.weight[1]) / 2
    torch.testing.assert_close(paths.split(encoding(attr, paths))[0][1, 2], expected)


def test_undirected_search_uses_each_edge_both_ways():
    edge_index, batch = random_batch([8])
    encoding, attr = EdgeEncoding(3, 2), torch.randn(edge_index.size(1), 3)
    doubled = shortest_paths(torch.cat([edge_index, edge_index.flip(0)], 1), batch)
    torch.testing.assert_close(
        encoding(attr, shortest_paths(edge_index, batch, directed=False)),
        encoding(attr.repeat(2, 1), doubled),
    )


def test_a_grid_has_more_paths_than_integers_can_count():
    row, column = edge_index = remove_self_loops(grid(40, 40)[0])[0]
    edge_index = edge_index[:, (row // 40 == column // 40) | (row % 40 == column % 40)]
    encoding, attr = EdgeEncoding(1, 1), torch.ones(edge_index.size(1), 1, requires_grad=True)
    out = encoding(attr, shortest_paths(edge_index))
    torch.testing.assert_close(out[1599], encoding.weight.mean(0)[0])
    assert all(x.isfinite().all() for x in (out, *gradients(encoding, [out], [attr])))


def test_directed_degrees_and_distances():
    paths = shortest_paths(torch.tensor([[0, 0], [1, 2]]))
    assert paths.split(paths.distance)[0].tolist() == [[0, 1, 1], [-1, 0, -1], [-1, -1, 0]]
    encoding = CentralityEncoding(4)
    expected = encoding.in_degree.weight[[0, 1, 1]] + encoding.out_degree.weight[[2, 0, 0]]
    torch.testing.assert_close(encoding(torch.zeros(3, 4), paths.edge_index), expected)


def test_large_values_take_the_last_bucket():
    paths = shortest_paths(torch.tensor([[0, 1, 2, 2, 2], [1, 2, 3, 3, 3]]))
    spatial, centrality = SpatialEncoding(2, max_distance=2), CentralityEncoding(4, 2, False)
    assert torch.equal(spatial(paths)[:5], spatial.table[[0, 1, 2, 2, 3]])
    assert torch.equal(centrality(torch.zeros(4, 4), paths)[3], centrality.in_degree.weight[2])

import pytest
import torch

from pyg_graphattn.ops import prepare_graph
from pyg_graphattn.ops.gat import gat
from pyg_graphattn.ops.gatv2 import gatv2_scores
from tests.graphs import random_edges
from tests.kernels.twins import assert_matches_twin, each_dtype, features, scores, seed

# Heads below, at and above a CPU vector; channels that need padding, a warp, and several slices.
SHAPES = [(1, 1), (8, 8), (3, 7), (2, 24), (4, 32), (11, 16), (9, 32), (1, 128), (2, 300)]


def check_gat(
    edge_index, size, heads, channels, dtype, att=1, edge=True, loops=True, p=0.3, bias=True
):
    edges, key = edge_index.size(1) + loops * min(size), seed() if p else None
    inputs = [
        features(size[0], heads, channels, dtype=dtype),
        scores(att, heads, channels, dtype=dtype) / channels**0.5 if att else None,
        scores(size[1], heads, dtype=dtype) if att == 1 else None,
        scores(edges, heads, dtype=dtype) if edge else None,
        scores(heads * channels, dtype=dtype) if bias else None,
    ]
    assert_matches_twin(
        lambda *x: gat(*x[:4], prepare_graph(edge_index, size, loops), 0.2, p, key, x[4]),
        inputs,
        dtype,
    )


def check_gatv2(edge_index, size, heads, channels, dtype, edge_dim=2, loops=True):
    def op(*inputs):
        graph = prepare_graph(edge_index, size, loops)
        edges = graph.edge_list()
        # The scores of loops that were replaced are never read.
        return gatv2_scores(*inputs, graph, 0.2)[edges.target < size[1]]

    def eighths(values):  # Sums of these are exact, so both sides agree on each sign.
        return (8 * values).round() / 8

    edges = edge_index.size(1) + loops * min(size)
    inputs = [
        *(eighths(features(nodes, heads, channels, dtype=dtype)) for nodes in size),
        scores(heads, channels, dtype=dtype),
        eighths(scores(edges, edge_dim, dtype=dtype)) if edge_dim else None,
        eighths(scores(edge_dim, heads, channels, dtype=dtype)) if edge_dim else None,
    ]
    assert_matches_twin(op, inputs, dtype)


both_versions = pytest.mark.parametrize("check", [check_gat, check_gatv2], ids=["v1", "v2"])


@both_versions
@pytest.mark.parametrize("loops", [False, True])
def test_graphs(check, any_graph, loops):
    check(*any_graph, 2, 8, torch.float32, loops=loops)


@both_versions
@each_dtype
@pytest.mark.parametrize(("heads", "channels"), SHAPES)
def test_types_and_head_sizes(check, heads, channels, dtype):
    check(random_edges(7, 9, 30), (7, 9), heads, channels, dtype)


@pytest.mark.parametrize(("p", "bias"), [(0.0, False), (0.0, True), (1.0, True)])
@pytest.mark.parametrize(("att", "edge"), [(0, True), (1, False), (2, False), (2, True)])
def test_score_terms(att, edge, p, bias):
    check_gat(
        random_edges(300, 300, 900), (300, 300), 3, 12, torch.float64, att, edge, p=p, bias=bias
    )


@pytest.mark.parametrize("edge_dim", [0, 1, 19])
def test_gatv2_edge_features(edge_dim):
    check_gatv2(random_edges(30, 30, 200), (30, 30), 3, 12, torch.float64, edge_dim)


def test_huge_scores_keep_their_precision():
    edge_index = random_edges(9, 9, 60)
    inputs = [torch.randn(9, 2, 4), 1e5 + torch.randn(60, 2)]
    assert_matches_twin(
        lambda x, edge: gat(x, None, None, edge, prepare_graph(edge_index, 9, False), 1, 0, None),
        inputs,
        torch.float32,
    )

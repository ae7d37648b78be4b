import pytest
import torch

from pyg_graphattn import nn, ops
from pyg_graphattn.scatter.graph import CHECKED, build_graph
from tests.graphs import random_edges


@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize(("size", "edges"), [((5, 9), 40), ((9, 5), 0), ((3000, 3000), 300_000)])
def test_counting_sort_equals_a_stable_sort(size, edges, loops, native):
    edge_index = random_edges(*size, edges)
    actual = ops.prepare_graph(edge_index, size, loops).rows
    expected = build_graph(*edge_index, *size, loops, True, CHECKED)
    used = expected.ptr[-1]
    for k in (0, 2):
        assert torch.equal(actual[k], expected[k])
        assert torch.equal(actual[k + 1][:used], expected[k + 1][:used])


def test_the_twin_refuses_ends_of_unequal_length():
    with pytest.raises(ValueError, match="vectors of one length"):
        build_graph(torch.arange(2), torch.arange(3), 3, 3, False, False, CHECKED)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("layer", [nn.GATConv, nn.GATv2Conv])
def test_a_layer_on_a_prepared_graph_can_be_captured(layer, native):
    conv, x = layer(4, 8, 2).cuda(), torch.randn(50, 4, device="cuda")
    graph, captured = (
        ops.prepare_graph(random_edges(50, 50, 900).cuda(), 50),
        torch.cuda.CUDAGraph(),
    )
    conv(x, graph)  # cuBLAS cannot start up during a capture.
    with torch.cuda.graph(captured):
        out = conv(x, graph)
    x.normal_()
    captured.replay()
    torch.testing.assert_close(out, conv(x, graph))

import pytest
import torch
import torch.nn.functional as F
from torch_geometric.utils import coalesce, remove_self_loops, scatter

from pyg_graphattn.nn import GraphormerConv, SpatialEncoding
from pyg_graphattn.ops import shortest_paths
from tests.graphs import random_batch
from tests.nn.peers import gradients, randn

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize(("channels", "heads"), [(80, 8), (6, 6), (7, 1)])
def test_equals_torchs_attention_on_each_graph(channels, heads, each_backend):
    sizes = [5, 1, 20]
    edge_index, batch = random_batch(sizes)
    paths, conv = shortest_paths(edge_index, batch), GraphormerConv(channels, heads).double()
    x, bias = randn(26, channels), randn(len(paths.distance), heads)
    parts = []
    for qkv, mask in zip(conv.lin_qkv(x).split(sizes), paths.split(bias), strict=True):
        q, k, v = qkv.unflatten(1, (3, -1, heads)).permute(1, 3, 0, 2)
        parts.append(
            F.scaled_dot_product_attention(q, k, v, mask.permute(2, 0, 1)).permute(1, 2, 0)
        )
    actual, expected = conv(x, batch, bias), conv.lin_out(torch.cat(parts).flatten(1))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*(gradients(conv, [out], [x, bias]) for out in (actual, expected)))


@pytest.mark.parametrize("over", ["neighbours", "graph"])
def test_one_layer_can_take_a_mean(over, each_backend):
    edge_index, batch = random_batch([6, 9], degree=6)
    source, target = edge_index = coalesce(remove_self_loops(edge_index)[0])
    x, paths = torch.randn(15, 4), shortest_paths(edge_index, batch)
    conv, spatial = GraphormerConv(4, heads=1), SpatialEncoding(1)
    with torch.no_grad():
        for parameter in (*conv.parameters(), spatial.table):
            parameter.zero_()
        conv.lin_qkv.weight[8:] = conv.lin_out.weight[:] = torch.eye(4)
        if over == "neighbours":
            spatial.table.fill_(-torch.inf)[1] = 0
    if over == "neighbours":
        expected = scatter(x[target], source, dim_size=15, reduce="mean")
    else:
        expected = scatter(x, batch, reduce="mean")[batch]
    torch.testing.assert_close(conv(x, paths, spatial(paths)), expected)


def test_a_hook_sees_the_messages():
    conv, x = GraphormerConv(8, 2), torch.randn(5, 8)
    expected, seen = conv(x), []
    conv.register_message_forward_hook(lambda _, inputs, out: seen.append(len(out)))
    assert conv.execution_path(x).name == "message_passing"
    torch.testing.assert_close(conv(x), expected)
    assert seen == [25]

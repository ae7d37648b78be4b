"""Each op's schema, fake kernel and derivatives, on the arguments that the layers really pass."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_graphattn import nn, ops
from pyg_graphattn.ops.dropout import draw_seed, dropout
from tests.graphs import random_batch
from tests.nn.peers import randn


def gat(layer):
    def run(x, edge_index, batch):
        return layer(4, 3, 2, dropout=0.3, edge_dim=4).double()(x, edge_index, x[edge_index[0]])

    return run


def graphormer(x, edge_index, batch):
    paths = ops.shortest_paths(edge_index, batch)
    bias = nn.EdgeEncoding(4, 2).double()(x[edge_index[0]], paths)
    return nn.GraphormerConv(4, 2, dropout=0.3).double()(x, paths, bias)


def both(*names):
    return {*names, *(f"{name}_backward" for name in names)}


USES = {
    "dropout": (lambda x, *_: dropout(x, *draw_seed(0.3, True, x.device)), {"dropout"}),
    "softmax": (lambda x, _, batch: ops.softmax(x, batch), both("softmax")),
    "gat": (gat(nn.GATConv), {"build_graph", *both("gat")}),
    "gatv2": (gat(nn.GATv2Conv), both("gatv2_scores", "gat")),
    "global": (lambda x, _, batch: nn.GlobalGATConv(4, 2).double()(x, batch), {"segment_cumsum"}),
    "graphormer": (graphormer, {"distances", *both("path_encoding", "attention")}),
}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "pyg_graphattn":
            self.calls[op._opname] = op, args
        return op(*args, **kwargs or {})


@pytest.mark.parametrize("use", USES)
def test_opcheck(use, device, native):
    run, names = USES[use]
    with Recorder() as recorder:
        run(randn(7, 4), *random_batch([3, 4])).sum().backward()
    for name in names:
        op, arguments = recorder.calls[name]
        copies = [
            x.detach().requires_grad_(x.is_floating_point() and "backward" not in name)
            if isinstance(x, torch.Tensor)
            else x
            for x in arguments
        ]
        torch.library.opcheck(op, copies)


@pytest.mark.parametrize("use", USES)
def test_first_and_second_derivatives(use, device, each_backend):
    x, graph = randn(7, 4), random_batch([3, 4])

    def function(x):
        torch.manual_seed(1)  # The same weights and dropout on each call.
        return USES[use][0](x, *graph)

    # On a GPU, torch's own indexing sums in any order.
    assert torch.autograd.gradcheck(function, x, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(function, x, nondet_tol=1e-12, fast_mode=True)

"""Small computations that between them call every op."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pyg_graphattn import nn, ops
from pyg_graphattn.ops.dropout import draw_seed, dropout


def gat(layer):
    def run(x, edge_index, batch):
        return layer(4, 3, 2, dropout=0.3, edge_dim=4).to(x.dtype)(x, edge_index, x[edge_index[0]])

    return run


def graphormer(x, edge_index, batch):
    paths = ops.shortest_paths(edge_index, batch)
    bias = nn.EdgeEncoding(4, 2).to(x.dtype)(x[edge_index[0]], paths)
    return nn.GraphormerConv(4, 2, dropout=0.3).to(x.dtype)(x, paths, bias)


def both(*names):
    return {*names, *(f"{name}_backward" for name in names)}


USES = {
    "dropout": (lambda x, *_: dropout(x, *draw_seed(0.3, True, x.device)), {"dropout"}),
    "softmax": (lambda x, _, batch: ops.softmax(x, batch), both("softmax")),
    "gat": (gat(nn.GATConv), {"build_graph", *both("gat")}),
    "gatv2": (gat(nn.GATv2Conv), both("gatv2_scores", "gat")),
    "global": (
        lambda x, _, batch: nn.GlobalGATConv(4, 2).to(x.dtype)(x, batch),
        {"segment_cumsum"},
    ),
    "graphormer": (graphormer, {"distances", *both("path_encoding", "attention")}),
}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace == "pyg_graphattn":
            self.calls[op._opname] = op, [x.detach() if torch.is_tensor(x) else x for x in args]
        return op(*args, **kwargs or {})


def record(use, x, edge_index, batch):
    """By name, each op that a use calls forward or backward, with its arguments."""
    with Recorder() as recorder:
        USES[use][0](x.requires_grad_(), edge_index, batch).sum().backward()
    return recorder.calls

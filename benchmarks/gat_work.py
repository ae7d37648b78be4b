"""One GAT layer's step, by us and by each peer, with the same weights and inputs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor

import pyg_graphattn
from benchmarks.harness import OURS, Work
from benchmarks.inputs import Graph


@dataclass(frozen=True)
class Layer:
    in_channels: int
    heads: int
    channels: int
    kind: str = "GATConv"
    dropout: float = 0.0
    edge_dim: int | None = None
    training: bool = True

    def __str__(self) -> str:
        return f"{self.in_channels} → {self.heads}x{self.channels}"


def work(name: str, layer: Layer, graph: Graph, device: str) -> Work:
    torch.manual_seed(0)
    module = getattr(torch_geometric.nn, layer.kind)(
        layer.in_channels,
        layer.channels,
        layer.heads,
        dropout=layer.dropout,
        edge_dim=layer.edge_dim,
    ).to(device)
    edge_index = graph.edge_index.to(device)
    x = torch.randn(graph.nodes, layer.in_channels, device=device, requires_grad=True)
    grad = torch.randn(graph.nodes, layer.heads * layer.channels, device=device)
    attr = (
        torch.randn(edge_index.size(1), layer.edge_dim, device=device) if layer.edge_dim else None
    )

    forward: Callable[[], Tensor]
    if name == "dgl":
        module, prepared = _in_dgl(module, layer, graph, device)
        forward = lambda: module(prepared, x).flatten(1)  # noqa: E731
    elif name == "linear":
        module = module.lin
        forward = lambda: module(x)  # noqa: E731
    else:
        if name == "compiled":
            torch.compiler.reset()
            module = torch.compile(module, dynamic=False)
        elif name == OURS:
            pyg_graphattn.accelerate(module)
        forward = lambda: module(x, edge_index, attr)  # noqa: E731

    def step(training: bool = layer.training) -> list[Tensor]:
        if module.training != training:
            module.train(training)
        with torch.set_grad_enabled(training):
            out = forward()
        if not training:
            return [out]
        return [out.detach(), torch.autograd.grad(out, [x, *module.parameters()], grad)[0]]

    # Each library draws its own masks, so with dropout the results are compared without it.
    results = (lambda: step(training=False)) if layer.dropout else step
    return Work(step, None if name == "linear" else results)


def global_work(nodes: int, device: str) -> Work:
    module = pyg_graphattn.nn.GlobalGATConv(32, 8, heads=4).to(device)
    x = torch.randn(nodes, 32, device=device, requires_grad=True)
    return Work(lambda: torch.autograd.grad(module(x).sum(), [x, *module.parameters()]), None)


def _in_dgl(stock: Any, layer: Layer, graph: Graph, device: str) -> tuple[Any, Any]:
    """DGL's layer, and a graph whose loops and sparse formats are ready before timing starts."""
    os.environ.setdefault("DGLBACKEND", "pytorch")
    import dgl

    prepared = dgl.graph(tuple(graph.edge_index), num_nodes=graph.nodes)
    prepared = prepared.remove_self_loop().add_self_loop().to(device)
    prepared.create_formats_()
    sizes = layer.in_channels, layer.channels, layer.heads
    module = getattr(dgl.nn, layer.kind)(*sizes, attn_drop=layer.dropout).to(device)
    if layer.kind == "GATConv":
        module.fc.weight, module.attn_l, module.attn_r = (
            stock.lin.weight,
            stock.att_src,
            stock.att_dst,
        )
    else:
        module.fc_src, module.fc_dst, module.attn = stock.lin_l, stock.lin_r, stock.att
    return module, prepared

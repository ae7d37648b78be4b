"""Brings the forms of graph that PyG's GAT layers accept to the one that the fused ops take."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import add_self_loops, remove_self_loops, scatter, to_edge_index
from torch_geometric.utils.loop import compute_loop_attr
from torch_geometric.utils.sparse import set_sparse_value

from pyg_graphattn import _checks
from pyg_graphattn.ops.graph import Graph, check_range, make_graph, plain

FillValue = float | Tensor | str | None


class Edges(NamedTuple):
    graph: Graph
    attr: Tensor | None  # [edges + added loops, edge_dim]
    listed: Tensor  # If weights are returned, the edges that they belong to, in the caller's form.

    def with_weights(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        if is_sparse(self.listed):
            return set_sparse_value(self.listed, weights), weights
        return self.listed, weights


def is_sparse(edge_index: Any) -> bool:
    return isinstance(edge_index, Tensor) and edge_index.layout != torch.strided


def unprepared(edge_index: Any) -> Any:
    return edge_index.edge_index if isinstance(edge_index, Graph) else edge_index


def resolve_edges(
    edge_index: Tensor | Graph,
    edge_attr: Tensor | None,
    size: tuple[int, int],
    loops: bool,
    fill_value: FillValue,
    uses_attr: bool,
    returns_weights: bool,
) -> Edges:
    listed = unprepared(edge_index)
    if is_sparse(listed):
        if (listed.size(1), listed.size(0)) != size:
            raise ValueError(
                f"a sparse 'edge_index' must have shape [targets, sources], here "
                f"{[size[1], size[0]]}, not {list(listed.shape[:2])}"
            )
        if loops and (returns_weights or listed.dense_dim() or _may_hold_duplicates(listed)):
            listed, _ = add_self_loops(remove_self_loops(listed)[0], fill_value=fill_value)
            loops = False
        index, values = to_edge_index(listed)
        edge_index = index.flip(0)
        edge_attr = values if edge_attr is None and values.dim() > 1 else edge_attr
    else:
        _checks.require_edge_index(listed)

    edge_attr = edge_attr if uses_attr else None
    if edge_attr is not None:
        _checks.require_rows(edge_attr, unprepared(edge_index).size(1), "edge_attr", "edges")
        edge_attr = edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr

    if loops and returns_weights:  # The loops must be listed anyway, so PyG may as well add them.
        check_range(plain(listed), size)
        listed, edge_attr = remove_self_loops(listed, edge_attr)
        if edge_attr is not None:
            edge_attr = _with_loop_attr(edge_attr, plain(listed)[1].long(), size, fill_value)
        edge_index = listed = add_self_loops(listed, num_nodes=min(size))[0]
        loops = False

    graph = make_graph(edge_index, size, loops, transpose=torch.is_grad_enabled())
    if loops and edge_attr is not None:
        target = graph.edge_list().target[: edge_attr.size(0)]
        edge_attr = _with_loop_attr(edge_attr, target, size, fill_value)
    return Edges(graph, edge_attr, listed)


def _may_hold_duplicates(adjacency: Tensor) -> bool:
    """PyG merges duplicates while it adds loops to a sparse tensor."""
    return adjacency.layout == torch.sparse_coo and not adjacency.is_coalesced()


def _with_loop_attr(
    edge_attr: Tensor, target: Tensor, size: tuple[int, int], fill_value: FillValue
) -> Tensor:
    count = torch.sym_min(*size)
    if isinstance(fill_value, str):
        added = scatter(edge_attr, target, 0, size[1] + 1, fill_value)[:count]
    else:
        added = compute_loop_attr(target, edge_attr, count, False, fill_value)
    return torch.cat([edge_attr, added])

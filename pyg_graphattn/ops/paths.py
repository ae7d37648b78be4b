"""Shortest paths within each graph of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from pyg_graphattn import _checks, backend
from pyg_graphattn.ops import _native
from pyg_graphattn.ops.blocks import SizeLimit, checked_batch, find_blocks
from pyg_graphattn.ops.graph import compress, plain
from pyg_graphattn.scatter import graph as graph_twin
from pyg_graphattn.scatter import paths as twin
from pyg_graphattn.scatter.blocks import Blocks
from pyg_graphattn.scatter.graph import CHECKED, Rows

_distances = _native.define(
    "distances(Tensor offsets, SymInt pairs, Tensor ptr_t, Tensor entries_t) -> Tensor"
)


@dataclass(frozen=True)
class ShortestPaths:
    """The result of :func:`shortest_paths`.

    Attributes:
        distance: int32, each graph's n x n block row by row, where the row is the start node;
            -1 where there is no path. All per-pair data has this layout.
        edge_index: The edges that were searched.
    """

    distance: Tensor
    edge_index: Tensor
    _directed: bool
    _blocks: Blocks
    _rows: Rows

    def pair_index(self) -> Tensor:
        """``[2, pairs]``: the start and the end node of each pair."""
        return self._blocks.pair_index()

    def split(self, values: Tensor) -> list[Tensor]:
        """Turns per-pair ``values``, such as ``distance``, into one ``[n, n, ...]`` per graph."""
        return self._blocks.split(values)


def shortest_paths(
    edge_index: Tensor,
    batch: Tensor | None = None,
    num_nodes: int | None = None,
    *,
    directed: bool = True,
    max_nodes: int = 32_768,
) -> ShortestPaths:
    """The number of hops between all pairs of nodes within each graph.

    Args:
        edge_index: ``[2, edges]``, in any order.
        batch: The graph of each node, sorted. By default all are in one graph.
        num_nodes: By default the length of ``batch``, or else one more than the largest index.
        directed: If false, paths can also follow edges backwards.
        max_nodes: A larger graph raises an error before memory is taken for it.
    """
    if num_nodes is None and batch is not None:
        num_nodes = batch.numel()
    elif num_nodes is None:
        num_nodes = max(int(plain(edge_index).max()) + 1, 0) if edge_index.numel() else 0
    num_graphs = 1 if batch is None else None
    return search(edge_index, batch, num_nodes, num_graphs, directed, SizeLimit(max_nodes, 4))


@torch.compiler.disable
def search(
    edge_index: Tensor,
    batch: Tensor | None,
    num_nodes: int,
    num_graphs: int | None,
    directed: bool,
    limit: SizeLimit,
    checks: Sequence[_checks.Check] = (),
) -> ShortestPaths:
    """Reads from the device once, for its own checks and the caller's."""
    edge_index = plain(edge_index)
    _checks.require_same_device(edge_index=edge_index, batch=batch)
    batch = checked_batch(batch, num_nodes, edge_index.device)
    blocks = find_blocks(batch, num_graphs, limit, [*_edge_checks(edge_index, batch), *checks])
    source, target = edge_index if directed else torch.cat([edge_index, edge_index.flip(0)], 1)
    if backend.is_native(edge_index.device):
        rows = compress(source, target, (num_nodes, num_nodes), False, True, CHECKED)
        distance = _distances(blocks.offsets, blocks.num_pairs, rows.ptr_t, rows.entries_t)
    else:
        rows = graph_twin.build_graph(source, target, num_nodes, num_nodes, False, True, CHECKED)
        distance = twin.distances(blocks, rows)
    return ShortestPaths(distance, edge_index, directed, blocks, rows)


def _edge_checks(edge_index: Tensor, batch: Tensor) -> list[_checks.Check]:
    # The range is not known to be good yet, so look graphs up with a clamped index.
    graphs = torch.cat([batch, batch.new_zeros(1)])[edge_index.clamp(0, batch.numel())]
    crossing = _checks.Check(
        graphs[0] != graphs[1],
        lambda at: ValueError(
            f"edge {at} of 'edge_index' joins graph {int(graphs[0, at])} "
            f"to graph {int(graphs[1, at])}"
        ),
    )
    return [_checks.in_range(edge_index, batch.numel(), "edge_index"), crossing]


@torch.library.register_fake(_distances)
def _(offsets: Tensor, pairs: int, ptr_t: Tensor, entries_t: Tensor) -> Tensor:
    return entries_t.new_empty(pairs)

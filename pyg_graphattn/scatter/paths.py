"""Breadth-first search from every node at once. The formulas are in csrc/common/paths.h."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_graphattn.scatter.blocks import Blocks
from pyg_graphattn.scatter.graph import Rows, edge_list_of


class _Level(NamedTuple):
    """The pairs at one distance, and the steps that reach them from the level before."""

    hop: int
    pairs: Tensor
    parent: Tensor  # Per step, a position in the previous level...
    child: Tensor  # ...and one in this level.
    edge: Tensor


def _levels(blocks: Blocks, rows: Rows) -> Iterator[_Level]:
    origin = blocks.row_origins()
    node = torch.arange(blocks.num_nodes, device=origin.device)
    none = node[:0]
    level = _Level(0, origin + node, none, none, none)
    seen = torch.zeros(blocks.num_pairs, dtype=torch.bool, device=node.device)
    degrees = rows.ptr_t.diff()
    while level.pairs.numel():
        yield level
        seen[level.pairs] = True
        degree = degrees[node]
        parent = torch.repeat_interleave(degree)
        shift = rows.ptr_t[node + 1] - degree.cumsum(0)
        position = torch.arange(parent.numel(), device=node.device) + shift[parent]
        target, edge = rows.entries_t[position].long().unbind(1)
        reached = (level.pairs - node)[parent] + target
        is_new = ~seen[reached]
        pairs, child = reached[is_new].unique(return_inverse=True)
        node = torch.empty_like(pairs).index_put_((child,), target[is_new])
        level = _Level(level.hop + 1, pairs, parent[is_new], child, edge[is_new])


def distances(blocks: Blocks, rows: Rows) -> Tensor:
    distance = rows.entries_t.new_full((blocks.num_pairs,), -1)
    for level in _levels(blocks, rows):
        distance[level.pairs] = level.hop
    return distance


def _last_edges(blocks: Blocks, rows: Rows) -> Tensor:
    """Per pair, the last edge of the path that Floyd-Warshall chooses."""
    source, target, _ = edge_list_of(rows.ptr, rows.entries)
    last = source.new_full((blocks.num_pairs,), -1)
    edge = torch.arange(source.numel(), device=source.device)
    last.scatter_reduce_(0, blocks.row_origins()[source] + target, edge, "amax")
    for block in blocks.split(last):
        length = torch.where(block >= 0, 1.0, torch.inf).fill_diagonal_(0)
        for k in range(block.size(0)):
            through = length[:, k, None] + length[k]
            block.copy_(torch.where(through < length, block[k], block))
            length = length.minimum(through)
    return last


def _shares_of_all_paths(level: _Level, log_counts: Tensor) -> tuple[Tensor, Tensor]:
    """Each step's share, and the level's own counts. Logarithms, as the counts overflow."""
    size, arriving = level.pairs.numel(), log_counts[level.parent]
    largest = scatter(arriving, level.child, 0, size, "max")
    counts = (arriving - largest[level.child]).exp()
    totals = scatter(counts, level.child, 0, size)
    return counts / totals[level.child], largest + totals.log()


def path_encoding(table: Tensor, blocks: Blocks, rows: Rows, single_path: bool) -> Tensor:
    _, max_hops, heads = table.shape
    last_edges = _last_edges(blocks, rows) if single_path else None
    count_type = torch.float32 if table.is_mps else torch.float64
    log_counts = torch.zeros(blocks.num_nodes, dtype=count_type, device=table.device)
    sums = table.new_zeros(blocks.num_nodes, heads)
    pairs, means = [blocks.offsets[0, :0]], [table[:0, 0]]
    for level in _levels(blocks, rows):
        if level.hop == 0:
            continue
        if last_edges is None:
            share, log_counts = _shares_of_all_paths(level, log_counts)
        else:
            share = last_edges[level.pairs[level.child]] == level.edge
        steps = sums.index_select(0, level.parent)
        if level.hop <= max_hops:
            steps = steps + table[:, level.hop - 1].index_select(0, level.edge)
        sums = scatter(share[:, None].to(table.dtype) * steps, level.child, 0, level.pairs.numel())
        pairs.append(level.pairs)
        means.append(sums / min(level.hop, max_hops))
    return scatter(torch.cat(means), torch.cat(pairs), 0, blocks.num_pairs)

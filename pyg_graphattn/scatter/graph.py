"""Conversions between edge lists and compressed rows."""

from typing import NamedTuple

import torch
from torch import Tensor

from pyg_graphattn import _checks

# The argument to name if an index is bad. Not a string, as torch's stable ABI leaks those.
CHECKED, BLAME_EDGE_INDEX, BLAME_INDEX = range(3)


class Rows(NamedTuple):
    """Edges grouped by target and, unless those two are empty, by source.

    An entry is (other node, edge number); see csrc/common/structure.h.
    """

    ptr: Tensor
    entries: Tensor
    ptr_t: Tensor
    entries_t: Tensor


class EdgeList(NamedTuple):
    """Edges in the order of their numbers, with any added loops last.

    A loop that was replaced keeps its place, so that no shape depends on values, but leads to the
    spare target ``num_targets``.
    """

    source: Tensor
    target: Tensor
    num_targets: int


def edge_list(source: Tensor, target: Tensor, size: tuple[int, int], loops: bool) -> EdgeList:
    source, target = source.long(), target.long()
    if loops:
        added = torch.arange(torch.sym_min(*size), device=source.device)
        target = torch.cat([target.masked_fill(source == target, size[1]), added])
        source = torch.cat([source, added])
    return EdgeList(source, target, size[1])


def edge_list_of(ptr: Tensor, entries: Tensor) -> EdgeList:
    count, rows = entries.size(0), ptr.numel() - 1
    row = torch.searchsorted(ptr[1:], torch.arange(count, device=ptr.device), right=True)
    node, edge = entries.long().unbind(1)
    edge = edge.masked_fill(row == rows, count)
    source = ptr.new_zeros(count + 1).index_put_((edge,), node)
    target = ptr.new_full((count + 1,), rows).index_put_((edge,), row)
    return EdgeList(source[:count], target[:count], rows)


def _compress(edges: EdgeList) -> tuple[Tensor, Tensor]:
    target, order = edges.target.int().sort(stable=True)
    rows = torch.arange(edges.num_targets + 1, dtype=torch.int32, device=target.device)
    entries = torch.stack([edges.source[order], order], dim=1).int()
    is_unused = (target == edges.num_targets)[:, None]
    return torch.searchsorted(target, rows), entries.masked_fill(is_unused, 0)


def build_graph(
    source: Tensor,
    target: Tensor,
    sources: int,
    targets: int,
    loops: bool,
    transpose: bool,
    blame: int,
) -> Rows:
    # On a GPU this is the op itself, where a stray index would cost the whole process.
    if source.dim() != 1 or source.shape != target.shape:
        raise ValueError("'source' and 'target' must be vectors of one length")
    if min(sources, targets) < 0 or max(sources, targets) + len(source) >= 2**31 - 1:
        raise ValueError(f"cannot index {len(source)} edges from {sources} to {targets} nodes")
    if blame != CHECKED:
        name = "index" if blame == BLAME_INDEX else "edge_index"
        _checks.verify(
            [_checks.in_range(source, sources, name), _checks.in_range(target, targets, name)]
        )
    ptr, entries = _compress(edge_list(source, target, (sources, targets), loops))
    if not transpose:
        return Rows(ptr, entries, ptr.new_empty(0), entries.new_empty(0, 2))
    return Rows(ptr, entries, *_compress(edge_list(target, source, (targets, sources), loops)))

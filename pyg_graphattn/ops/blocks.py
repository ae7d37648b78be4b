"""Finds the graphs of a batch, and refuses those too large for per-pair data."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from pyg_graphattn import _checks
from pyg_graphattn.scatter.blocks import Blocks


class SizeLimit(NamedTuple):
    max_nodes: int
    bytes_per_pair: int


def checked_batch(batch: Tensor | None, num_nodes: int, device: torch.device) -> Tensor:
    if batch is None:
        return torch.zeros(num_nodes, dtype=torch.int64, device=device)
    _checks.require_index(batch, "batch")
    if batch.shape != (num_nodes,):
        raise ValueError(
            f"'batch' must have one entry for each of the {num_nodes} nodes, "
            f"but has shape {list(batch.shape)}"
        )
    return batch.long().contiguous()


@torch.compiler.disable  # The number of pairs depends on values.
def find_blocks(
    batch: Tensor,
    num_graphs: int | None = None,
    limit: SizeLimit | None = None,
    checks: Sequence[_checks.Check] = (),
) -> Blocks:
    """Reads from the device once, for the layout and for all of ``checks``."""
    unsorted = _checks.Check(
        batch.diff(prepend=batch.new_zeros(1)) < 0,
        lambda at: ValueError(
            f"'batch' must be sorted and not negative, but node {at} is in graph {int(batch[at])}"
        ),
    )
    # Per node, the size of its graph; the zero keeps reductions over an empty batch defined.
    size = torch.searchsorted(batch, batch, right=True) - torch.searchsorted(batch, batch)
    size = torch.cat([size.new_zeros(1), size])
    pairs, largest, seen = _checks.verify(
        [unsorted, *checks], size.sum(), size.max(), (batch[-1:] + 1).sum()
    )
    if num_graphs is not None and seen > num_graphs:
        raise ValueError(f"'batch' names graph {seen - 1}, but 'batch_size' is {num_graphs}")
    if limit is not None and largest > limit.max_nodes:
        raise ValueError(
            f"graph {int(batch[size.argmax() - 1])} of the batch has {largest:,} nodes, more than "
            f"max_nodes={limit.max_nodes}, and would need about "
            f"{largest**2 * limit.bytes_per_pair / 1e9:,.3g} GB. Raise 'max_nodes' to allow it"
        )
    graphs = torch.arange((seen if num_graphs is None else num_graphs) + 1, device=batch.device)
    return Blocks.from_sizes(torch.searchsorted(batch, graphs).diff(), batch.numel(), pairs)

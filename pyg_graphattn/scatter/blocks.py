"""The layout of per-pair data: each graph's n x n block, row by row, without padding."""

from typing import NamedTuple

import torch
from torch import Tensor


class Blocks(NamedTuple):
    """Where each graph of a batch starts, among the nodes and among the pairs."""

    offsets: Tensor  # [2, graphs + 1]
    num_nodes: int
    num_pairs: int

    @staticmethod
    def from_sizes(sizes: Tensor, num_nodes: int, num_pairs: int) -> "Blocks":
        counts = torch.stack([sizes, sizes * sizes])
        return Blocks(torch.nn.functional.pad(counts.cumsum(1), (1, 0)), num_nodes, num_pairs)

    @property
    def num_graphs(self) -> int:
        return self.offsets.size(1) - 1

    @property
    def sizes(self) -> Tensor:
        return self.offsets[0].diff()

    def batch(self) -> Tensor:
        return torch.repeat_interleave(self.sizes, output_size=self.num_nodes)

    def row_origins(self) -> Tensor:
        """Per node i, the number such that the pair (i, j) is at ``origin + j``."""
        batch = self.batch()
        first, first_pair = self.offsets[:, batch]
        node = torch.arange(self.num_nodes, device=batch.device)
        return first_pair + (node - first) * self.sizes[batch] - first

    def pair_index(self) -> Tensor:
        """``[2, pairs]``: the row's node and the column's node of each pair."""
        row = torch.repeat_interleave(self.sizes[self.batch()], output_size=self.num_pairs)
        column = torch.arange(self.num_pairs, device=row.device) - self.row_origins()[row]
        return torch.stack([row, column])

    def split(self, values: Tensor) -> list[Tensor]:
        """Turns ``[pairs, ...]`` into one ``[n, n, ...]`` per graph."""
        sizes = self.sizes.tolist()
        parts = values.split([n * n for n in sizes])
        return [part.unflatten(0, (n, n)) for part, n in zip(parts, sizes, strict=True)]

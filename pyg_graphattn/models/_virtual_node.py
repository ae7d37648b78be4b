import torch
from torch import Tensor

from pyg_graphattn.scatter.blocks import Blocks


class Tokens:
    """A batch's layout once each graph has a virtual node in front of its own nodes."""

    def __init__(self, nodes: Blocks) -> None:
        graphs = nodes.num_graphs
        self.blocks = Blocks.from_sizes(
            nodes.sizes + 1,
            nodes.num_nodes + graphs,
            nodes.num_pairs + 2 * nodes.num_nodes + graphs,
        )
        self._nodes, self._batch = nodes, nodes.batch()
        self.of_graphs = self.blocks.offsets[0, :-1]
        self.of_nodes = torch.arange(nodes.num_nodes, device=self._batch.device) + self._batch + 1

    def features(self, x: Tensor, virtual: Tensor) -> Tensor:
        """``x`` for the real nodes, and ``virtual`` for the others."""
        return virtual.to(x.dtype).repeat(self.blocks.num_nodes, 1).index_copy_(0, self.of_nodes, x)

    def bias(self, pairs: Tensor, virtual: Tensor) -> Tensor:
        """``pairs`` between real nodes, and ``virtual`` to and from the others."""
        nodes, batch = self._nodes, self._batch
        shift = self.blocks.row_origins()[self.of_nodes] + batch + 1 - nodes.row_origins()
        position = shift.repeat_interleave(nodes.sizes[batch], output_size=nodes.num_pairs)
        position = position + torch.arange(nodes.num_pairs, device=batch.device)
        bias = virtual.to(pairs.dtype).repeat(self.blocks.num_pairs, 1)
        return bias.index_copy_(0, position, pairs)

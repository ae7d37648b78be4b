from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor

from pyg_graphattn.nn._accelerate import accelerate
from pyg_graphattn.nn._gat_base import FusedGAT
from pyg_graphattn.nn._gat_edges import is_sparse
from pyg_graphattn.ops.graph import make_graph


class GAT(torch_geometric.nn.GAT):
    """:class:`torch_geometric.nn.GAT` on the fused layers, which share one sorting of the graph.

    Arguments, results and state dicts are PyG's; ``v2=True`` selects GATv2.
    """

    def init_conv(self, *args: Any, **kwargs: Any) -> torch.nn.Module:
        return accelerate(super().init_conv(*args, **kwargs))

    def forward(
        self,
        x: Tensor,
        edge_index: Any,
        edge_weight: Tensor | None = None,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        num_sampled_nodes_per_hop: list[int] | None = None,
        num_sampled_edges_per_hop: list[int] | None = None,
    ) -> Tensor:
        if num_sampled_nodes_per_hop is None and self._can_share_graph(x, edge_index):
            size, loops = (x.size(-2), x.size(-2)), self.convs[0].add_self_loops
            edge_index = make_graph(edge_index, size, loops, transpose=torch.is_grad_enabled())
        return super().forward(
            x,
            edge_index,
            edge_weight,
            edge_attr,
            batch,
            batch_size,
            num_sampled_nodes_per_hop,
            num_sampled_edges_per_hop,
        )

    def _can_share_graph(self, x: Any, edge_index: Any) -> bool:
        # Under `to_hetero` the arguments are proxies. A layer's own hooks expect a tensor.
        if not (isinstance(x, Tensor) and isinstance(edge_index, Tensor)) or is_sparse(edge_index):
            return False
        return all(
            isinstance(conv, FusedGAT)
            and conv.add_self_loops == self.convs[0].add_self_loops
            and len(conv._forward_pre_hooks) + len(conv._forward_hooks) == 0
            for conv in self.convs
        )

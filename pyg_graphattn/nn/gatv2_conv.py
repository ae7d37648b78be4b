from typing import Any

import torch_geometric.nn
from torch import Tensor

from pyg_graphattn.nn._gat_base import Features, FusedGAT, Output, Scores
from pyg_graphattn.nn._gat_edges import Edges
from pyg_graphattn.ops.gatv2 import gatv2_scores
from pyg_graphattn.scatter.dtypes import widen


class GATv2Conv(FusedGAT, torch_geometric.nn.GATv2Conv):
    r"""The layer of `How Attentive are Graph Attention Networks?
    <https://arxiv.org/abs/2105.14491>`_, fused.

    .. math::
        x'_i = \sum_j \mathrm{softmax}_j \left(
            a^\top \mathrm{LeakyReLU} (W_r x_i + W_l x_j + W_{edge} e_{ji}) \right) W_l x_j

    It has the arguments, results and state dict of :class:`torch_geometric.nn.GATv2Conv`, and takes
    the same further inputs as :class:`GATConv`.
    """

    _stock = torch_geometric.nn.GATv2Conv

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        if edge_attr is not None and self.lin_edge is None:
            raise ValueError("'edge_attr' is given, but the layer was built without 'edge_dim'")
        return self._forward(x, edge_index, edge_attr, return_attention_weights)

    def _project(self, x_src: Tensor, x_dst: Tensor | None) -> tuple[Tensor, Tensor | None]:
        h_src = self.lin_l(x_src)
        if x_dst is x_src and self.share_weights:
            return h_src, h_src
        return h_src, None if x_dst is None else self.lin_r(x_dst)

    def _scores(self, x_src: Tensor, x_dst: Tensor | None, edges: Edges) -> Scores:
        if x_dst is None:
            raise ValueError("GATv2Conv needs the targets' features, but 'x[1]' is None")
        att = self._per_copy(widen(self.att[0], x_src.dtype), x_src, dim=0)
        weight = None
        if edges.attr is not None:
            weight = self._per_copy(widen(self._edge_weight(edges.attr), x_src.dtype), x_src, dim=1)
        attr = widen(edges.attr, x_src.dtype)
        scores = gatv2_scores(x_src, x_dst, att, attr, weight, edges.graph, self.negative_slope)
        return Scores(att=None, dst=None, edge=scores, slope=1.0)

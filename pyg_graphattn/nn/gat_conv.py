from typing import Any

import torch
import torch_geometric.nn
from torch import Tensor

from pyg_graphattn.nn._gat_base import Features, FusedGAT, Output, Scores
from pyg_graphattn.nn._gat_edges import Edges
from pyg_graphattn.scatter.dtypes import widen


class GATConv(FusedGAT, torch_geometric.nn.GATConv):
    r"""The layer of `Graph Attention Networks <https://arxiv.org/abs/1710.10903>`_, fused.

    .. math::
        x'_i = \sum_j \mathrm{softmax}_j \left( \mathrm{LeakyReLU} (
            a_{dst}^\top W x_i + a_{src}^\top W x_j + a_{edge}^\top W_{edge} e_{ji}) \right) W x_j

    It has the arguments, results and state dict of :class:`torch_geometric.nn.GATConv`. Besides,
    ``x`` can be ``[copies, nodes, channels]``, and ``edge_index`` can come from
    :func:`pyg_graphattn.ops.prepare_graph`.
    """

    _stock = torch_geometric.nn.GATConv

    def forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
    ) -> Output:
        return self._forward(x, edge_index, edge_attr, return_attention_weights, size=size)

    def _project(self, x_src: Tensor, x_dst: Tensor | None) -> tuple[Tensor, Tensor | None]:
        lin_src, lin_dst = (self.lin_src, self.lin_dst) if self.lin is None else (self.lin,) * 2
        h_src = lin_src(x_src)
        if x_dst is x_src and lin_dst is lin_src:
            return h_src, h_src
        return h_src, None if x_dst is None else lin_dst(x_dst)

    def _scores(self, x_src: Tensor, x_dst: Tensor | None, edges: Edges) -> Scores:
        def prepared(att: Tensor) -> Tensor:
            return self._per_copy(widen(att, x_src.dtype), x_src, dim=1)

        score_dst = score_edge = None
        if x_dst is x_src:
            att = prepared(torch.cat([self.att_src, self.att_dst]))
        else:
            att = prepared(self.att_src)
            if x_dst is not None:
                score_dst = (x_dst * prepared(self.att_dst)).sum(-1)
        if edges.attr is not None:
            # The edge term is linear, so its two factors fold into one [edge_dim, heads] matrix.
            weight = widen(self._edge_weight(edges.attr), x_src.dtype)
            folded = prepared((weight * self.att_edge).sum(-1))
            score_edge = widen(widen(edges.attr, x_src.dtype) @ folded, x_src.dtype)
        return Scores(att, score_dst, score_edge, self.negative_slope)

"""GAT and GATv2. The arguments are described in ops/gat.py and ops/gatv2.py."""

import torch.nn.functional as F
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_graphattn.scatter.dropout import dropout
from pyg_graphattn.scatter.dtypes import widen
from pyg_graphattn.scatter.graph import EdgeList
from pyg_graphattn.scatter.softmax import softmax


def _at_targets(values: Tensor, edges: EdgeList) -> Tensor:
    with_spare = F.pad(values, (0, 0) * (values.dim() - 1) + (0, 1))
    return with_spare.index_select(0, edges.target)


def logits(
    x: Tensor,
    att: Tensor | None,
    score_dst: Tensor | None,
    score_edge: Tensor | None,
    edges: EdgeList,
    slope: float,
) -> Tensor:
    terms = []
    if att is not None:
        projected = (x * att[:, None]).sum(-1)
        terms.append(projected[0].index_select(0, edges.source))
        score_dst = projected[1] if att.size(0) == 2 else score_dst
    if score_dst is not None:
        terms.append(_at_targets(score_dst, edges))
    if score_edge is not None:
        terms.append(score_edge)
    return F.leaky_relu(sum(terms[1:], terms[0]), slope)


def gat(
    x: Tensor,
    att: Tensor | None,
    score_dst: Tensor | None,
    score_edge: Tensor | None,
    bias: Tensor | None,
    edges: EdgeList,
    slope: float,
    p: float,
    seed: Tensor | None,
) -> Tensor:
    rows = edges.num_targets + 1
    weights = softmax(logits(x, att, score_dst, score_edge, edges, slope), edges.target, rows)
    messages = dropout(weights, p, seed)[..., None] * widen(x).index_select(0, edges.source)
    sums = scatter(messages, edges.target, 0, rows)[:-1].flatten(1)
    return (sums if bias is None else sums + bias).to(x.dtype)


def gatv2_scores(
    x_src: Tensor,
    x_dst: Tensor,
    att: Tensor,
    edge_attr: Tensor | None,
    edge_weight: Tensor | None,
    edges: EdgeList,
    slope: float,
) -> Tensor:
    z = _at_targets(widen(x_dst), edges)
    if edge_attr is not None and edge_weight is not None:
        z = z + (edge_attr @ edge_weight.flatten(1)).view_as(z)
    z = z + widen(x_src).index_select(0, edges.source)
    scores = (F.leaky_relu(z, slope) * att).sum(-1)
    return scores.masked_fill((edges.target == edges.num_targets)[:, None], 0)

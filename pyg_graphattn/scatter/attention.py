"""Attention over the list of all pairs. The arguments are described in ops/attention.py."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from pyg_graphattn.scatter.blocks import Blocks
from pyg_graphattn.scatter.dropout import dropout
from pyg_graphattn.scatter.dtypes import widen
from pyg_graphattn.scatter.softmax import softmax


def pair_weights(
    query: Tensor,
    key: Tensor,
    bias: Tensor | None,
    row: Tensor,
    num_nodes: int,
    p: float,
    seed: Tensor | None,
) -> Tensor:
    """``query`` and ``key`` are ``[pairs, channels, heads]``."""
    logits = (widen(query) * key).sum(1) * query.size(1) ** -0.5
    if bias is None:
        return dropout(softmax(logits, row, num_nodes), p, seed)
    # A row that is masked throughout gets zero weights, where a plain softmax gives NaN.
    logits = (logits + bias).clamp(min=torch.finfo(logits.dtype).min)
    return dropout(softmax(logits, row, num_nodes).masked_fill(bias.isneginf(), 0), p, seed)


def attention(
    qkv: Tensor, bias: Tensor | None, blocks: Blocks, p: float, seed: Tensor | None
) -> Tensor:
    row, column = blocks.pair_index()
    query, key, value = widen(qkv).unbind(1)
    query, key = query.index_select(0, row), key.index_select(0, column)
    weights = pair_weights(query, key, bias, row, blocks.num_nodes, p, seed)
    messages = weights[:, None] * value.index_select(0, column)
    return scatter(messages, row, 0, blocks.num_nodes).to(qkv.dtype)

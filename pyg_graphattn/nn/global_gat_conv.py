import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter
from torch_geometric.nn import Linear
from torch_geometric.nn.inits import glorot, zeros

from pyg_graphattn import _checks
from pyg_graphattn.ops.blocks import checked_batch
from pyg_graphattn.ops.scan import segment_cumsum
from pyg_graphattn.scatter.dtypes import widen


class GlobalGATConv(torch.nn.Module):
    r"""GAT in which every node attends to every node of its graph, in :math:`O(n \log n)`.

    It equals :class:`GATConv` on the complete graph, and has the same state dict. With
    :math:`s_j = a_{src}^\top W x_j` and :math:`t_i = a_{dst}^\top W x_i`, the weight of :math:`j`
    for :math:`i` is :math:`e^{t_i} e^{s_j}` if :math:`s_j > -t_i`, and :math:`e^{k t_i} e^{k s_j}`
    if not. Both factorise, so with nodes sorted by :math:`s_j`, each output needs only one suffix
    sum and one prefix sum. No weight is ever formed, so there is no attention dropout.

    Args:
        in_channels: The size of each input, or -1 to take it from the first call.
        out_channels: The size of each head's output.
        heads: The number of heads.
        concat: Whether heads are concatenated, or else averaged.
        negative_slope: :math:`k`, between 0 and 1.
        bias: Whether to add a learned bias.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        concat: bool = True,
        negative_slope: float = 0.2,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        _checks.require_probability(negative_slope, "negative_slope")
        self.in_channels, self.out_channels, self.heads = in_channels, out_channels, heads
        self.concat, self.negative_slope = concat, negative_slope
        self.lin = Linear(in_channels, heads * out_channels, False, weight_initializer="glorot")
        self.att_src = Parameter(torch.empty(1, heads, out_channels))
        self.att_dst = Parameter(torch.empty(1, heads, out_channels))
        self.bias = (
            Parameter(torch.empty(out_channels * (heads if concat else 1))) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        self.lin.reset_parameters()
        glorot(self.att_src)
        glorot(self.att_dst)
        zeros(self.bias)

    def forward(self, x: Tensor, batch: Tensor | None = None) -> Tensor:
        """
        Args:
            x: ``[nodes, in_channels]``.
            batch: The graph of each node, in any order. By default all are in one graph.
        """
        if x.dim() != 2:
            raise ValueError(f"'x' must have shape [nodes, channels], not {list(x.shape)}")
        _checks.require_same_device(x=x, batch=batch)
        batch = checked_batch(batch, x.size(0), x.device)
        h = self.lin(x).unflatten(1, (self.heads, self.out_channels))
        wide = widen(h)
        s, t = (wide * self.att_src).sum(-1), (wide * self.att_dst).sum(-1)
        out = _attend(wide, s, t, batch, self.negative_slope)
        out = out.to(torch.promote_types(h.dtype, self.att_src.dtype))
        out = out.flatten(1) if self.concat else out.mean(1)
        return out if self.bias is None else out + self.bias

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.in_channels}, {self.out_channels}, heads={self.heads})"


def _attend(h: Tensor, s: Tensor, t: Tensor, batch: Tensor, slope: float) -> Tensor:
    graph = batch.sort().values
    first, end = (torch.searchsorted(graph, batch, right=side)[:, None] for side in (False, True))
    order, split = _sort_and_search(s.detach(), -t.detach(), first)

    # Shifted by their graph's largest s and their row's largest score, all factors are at most 1.
    largest = s.detach().gather(0, order.gather(0, (end - 1).expand_as(s)))
    top = t + largest
    shift = F.leaky_relu(top.detach(), slope)
    ordered_s = (s - largest).gather(0, order)[..., None]
    ordered_h = _take(F.pad(h, (0, 1), value=1), order)  # The ones sum to the normaliser.

    above = segment_cumsum(ordered_s.exp() * ordered_h, graph, reverse=True)
    below = segment_cumsum((slope * ordered_s).exp() * ordered_h, graph)
    weight_above = (top - shift).exp() * (split < end)
    weight_below = (slope * top - shift).exp() * (split > first)
    sums = weight_above[..., None] * _take(above, split.minimum(end - 1))
    sums = sums + weight_below[..., None] * _take(below, (split - 1).maximum(first))
    return sums[..., :-1] / sums[..., -1:]


def _sort_and_search(s: Tensor, threshold: Tensor, first: Tensor) -> tuple[Tensor, Tensor]:
    """Per head: the nodes in order of graph and ``s``, and for each node the first place in that
    order at which its own graph's ``s`` is above its threshold.
    """
    values, by_value = s.t().contiguous().sort(stable=True)
    at_most = torch.searchsorted(values, threshold.t().contiguous(), right=True)
    # Ranks are integers, so graph and rank combine into one exact key.
    graph_key = first[:, 0] * (s.size(0) + 1)
    keys, by_key = (graph_key[by_value] + torch.arange(s.size(0), device=s.device)).sort()
    return by_value.gather(1, by_key).t(), torch.searchsorted(keys, graph_key + at_most).t()


def _take(values: Tensor, index: Tensor) -> Tensor:
    """``values[index[i, h], h]``."""
    return values.gather(0, index[..., None].expand_as(values))

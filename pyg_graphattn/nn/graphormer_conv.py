import torch
from torch import Tensor
from torch_geometric.typing import OptTensor

from pyg_graphattn import _checks, backend
from pyg_graphattn.nn._message_passing import ExecutionPath, FusedMessagePassing
from pyg_graphattn.ops import ShortestPaths
from pyg_graphattn.ops.attention import MAX_CUDA_HEAD_SIZE, attention
from pyg_graphattn.ops.blocks import checked_batch, find_blocks
from pyg_graphattn.ops.dropout import draw_seed
from pyg_graphattn.scatter.attention import pair_weights
from pyg_graphattn.scatter.blocks import Blocks
from pyg_graphattn.scatter.dtypes import widen


class GraphormerConv(FusedMessagePassing):
    r"""The attention of `Graphormer <https://arxiv.org/abs/2106.05234>`_, over all pairs of nodes
    within each graph.

    .. math::
        x'_i = W_{out} \sum_j \mathrm{softmax}_j \left( q_i^\top k_j / \sqrt{d} + b_{ij} \right) v_j

    Nothing is padded, and the native kernels never list the pairs. ``lin_qkv`` yields
    ``[3, d, heads]`` per node and ``lin_out`` takes ``[d, heads]``: heads are innermost.

    Args:
        channels: The size of each input and output, a multiple of ``heads``.
        heads: The number of heads.
        dropout: The probability of dropping an attention weight.
    """

    def __init__(self, channels: int, heads: int = 8, dropout: float = 0.0) -> None:
        super().__init__(aggr="sum", node_dim=0)
        if heads < 1 or channels < 1 or channels % heads:
            raise ValueError(f"{channels} channels cannot be split evenly among {heads} heads")
        _checks.require_probability(dropout, "dropout")
        self.channels, self.heads, self.dropout = channels, heads, dropout
        self.lin_qkv = torch.nn.Linear(channels, 3 * channels)
        self.lin_out = torch.nn.Linear(channels, channels)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.lin_qkv.reset_parameters()
        self.lin_out.reset_parameters()

    def execution_path(self, x: Tensor) -> ExecutionPath:
        """How a call would run now; see :meth:`GATConv.execution_path`."""
        return self._execution_path(self._why_propagate(x), x.device)

    def forward(
        self,
        x: Tensor,
        batch: Tensor | ShortestPaths | Blocks | None = None,
        attn_bias: Tensor | None = None,
        return_attention_weights: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        """
        Args:
            x: ``[nodes, channels]``.
            batch: The graph of each node, sorted; or the batch's shortest paths, which saves a
                wait for the GPU. By default all nodes are in one graph.
            attn_bias: ``[pairs, heads]``, laid out as distances are, the query being the start
                node. ``-inf`` masks a pair.
            return_attention_weights: Also return the ``[pairs, heads]`` weights, after dropout.
        """
        blocks = self._checked_blocks(x, batch, attn_bias)
        qkv = self.lin_qkv(x).unflatten(1, (3, -1, self.heads))
        bias = widen(attn_bias, qkv.dtype)
        p, seed = draw_seed(self.dropout, self.training, x.device)

        reason = self._why_propagate(x)
        if reason is not None:
            backend.allow_fallback(reason)
        native = reason is None and backend.is_native(x.device)
        if not native or return_attention_weights:
            pairs = blocks.pair_index().flip(0)
            query, key, value = widen(qkv).unbind(1)
            alpha = self.edge_updater(pairs, query=query, key=key, bias=bias, p=p, seed=seed)
        if native:
            out = attention(qkv, bias, blocks, p, seed)
        else:
            out = self.propagate(pairs, value=value, alpha=alpha).to(qkv.dtype)
        out = self.lin_out(out.flatten(1))
        return (out, alpha.to(out.dtype)) if return_attention_weights else out

    def edge_update(
        self,
        query_i: Tensor,
        key_j: Tensor,
        bias: OptTensor,  # PyG reads these annotations, and cannot read `Tensor | None`.
        p: float,
        seed: OptTensor,
        index: Tensor,
        dim_size: int,
    ) -> Tensor:
        return pair_weights(query_i, key_j, bias, index, dim_size, p, seed)

    def message(self, value_j: Tensor, alpha: Tensor) -> Tensor:
        return alpha[:, None] * value_j

    def _why_propagate(self, x: Tensor) -> str | None:
        if x.is_cuda and self.channels // self.heads > MAX_CUDA_HEAD_SIZE:
            return f"the CUDA kernels take heads of at most {MAX_CUDA_HEAD_SIZE} channels"
        return self._why_not_fused()

    def _checked_blocks(
        self, x: Tensor, batch: Tensor | ShortestPaths | Blocks | None, bias: Tensor | None
    ) -> Blocks:
        if self.explain:
            raise ValueError("GraphormerConv attends to pairs, not edges: explain with node masks")
        if x.dim() != 2 or x.size(1) != self.channels:
            raise ValueError(f"'x' must have shape [nodes, {self.channels}], not {list(x.shape)}")
        if isinstance(batch, (ShortestPaths, Blocks)):
            blocks = batch if isinstance(batch, Blocks) else batch._blocks
        else:
            blocks = find_blocks(checked_batch(batch, x.size(0), x.device))
        _checks.require_same_device(x=x, batch=blocks.offsets, attn_bias=bias)
        _checks.require_rows(x, blocks.num_nodes, "x", "nodes")
        if bias is not None and bias.shape != (blocks.num_pairs, self.heads):
            raise ValueError(
                f"'attn_bias' must have shape [pairs, heads], here "
                f"{[blocks.num_pairs, self.heads]}, not {list(bias.shape)}"
            )
        return blocks

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.channels}, heads={self.heads})"


GraphormerConv._stock = GraphormerConv

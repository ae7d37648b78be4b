"""What the fused GATConv and GATv2Conv share: all but their projections and scores."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear
from torch_geometric.typing import SparseTensor

from pyg_graphattn import _checks, backend
from pyg_graphattn.nn._gat_edges import Edges, is_sparse, resolve_edges, unprepared
from pyg_graphattn.nn._message_passing import ExecutionPath, FusedMessagePassing
from pyg_graphattn.ops.dropout import draw_seed
from pyg_graphattn.ops.gat import gat, gat_weights
from pyg_graphattn.scatter.dtypes import widen

Features = Tensor | tuple[Tensor, Tensor | None]
Output = Tensor | tuple[Tensor, Any]


class Scores(NamedTuple):
    """The terms of the score, and its slope, as :func:`gat` takes them."""

    att: Tensor | None
    dst: Tensor | None
    edge: Tensor | None
    slope: float


class FusedGAT(FusedMessagePassing):
    def execution_path(self, x: Features, edge_index: Any) -> ExecutionPath:
        """How a call with these arguments would run now, without running it.

        Returns:
            ``(name, reason)``. The name is ``"native"`` for the kernels, ``"scatter"`` for their
            twins, or ``"message_passing"`` for PyG's own layer. The reason is None if native.
        """
        device = (x if isinstance(x, Tensor) else x[0]).device
        return self._execution_path(self._why_pyg(edge_index), device)

    def _project(self, x_src: Tensor, x_dst: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The linear layers. Returns one tensor twice if sources and targets are alike."""
        raise NotImplementedError

    def _scores(self, x_src: Tensor, x_dst: Tensor | None, edges: Edges) -> Scores:
        raise NotImplementedError

    def _why_pyg(self, edge_index: Any) -> str | None:
        if isinstance(edge_index, SparseTensor):
            return "'edge_index' is a SparseTensor"
        if is_sparse(edge_index) and edge_index.layout not in (torch.sparse_coo, torch.sparse_csr):
            return f"'edge_index' has the layout {edge_index.layout}"
        lin = self.lin_edge  # The fused ops read its weight instead of calling it.
        if lin is not None and (
            type(lin) is not Linear
            or len(lin._forward_hooks) + len(lin._forward_pre_hooks) > hasattr(lin, "_hook")
        ):
            return "'lin_edge' is replaced or has a hook"
        return self._why_not_fused()

    def _forward(
        self,
        x: Features,
        edge_index: Any,
        edge_attr: Tensor | None,
        return_attention_weights: bool | None,
        **size: tuple[int, int] | None,
    ) -> Output:
        x_src, x_dst = (x, x) if isinstance(x, Tensor) else x
        if x_src.dim() not in (2, 3) or (
            x_dst is not None and x_dst.shape[:-2] != x_src.shape[:-2]
        ):
            raise ValueError(
                f"'x' must have shape [nodes, channels] or [copies, nodes, channels], for sources "
                f"and targets alike, not {list(x_src.shape)}"
            )
        reason = self._why_pyg(edge_index)
        if reason is not None:
            backend.allow_fallback(reason)
            options = {"return_attention_weights": return_attention_weights, **size}
            return self._forward_in_pyg(x, unprepared(edge_index), edge_attr, options)

        edges = self._edges(
            x_src, x_dst, edge_index, edge_attr, size.get("size"), bool(return_attention_weights)
        )
        h_src, h_dst = self._project(x_src, x_dst)
        features = self._split_heads(h_src)
        h_dst = features if h_dst is h_src else None if h_dst is None else self._split_heads(h_dst)
        scores = self._scores(features, h_dst, edges)
        p, seed = draw_seed(self.dropout, self.training, features.device)
        arguments = (
            features,
            scores.att,
            scores.dst,
            scores.edge,
            edges.graph,
            scores.slope,
            p,
            seed,
        )

        dtype = self._output_dtype(features)
        if self.bias is not None and self.concat and x_src.dim() == 2 and dtype == features.dtype:
            out = self._add_residual(gat(*arguments, widen(self.bias, dtype)), x_dst)
        else:
            sums = gat(*arguments).to(dtype).unflatten(1, features.shape[1:])
            out = self._finish(self._unfold_copies(sums, x_src), x_dst)
        if not return_attention_weights:
            return out
        return out, edges.with_weights(
            self._unfold_copies(gat_weights(*arguments).to(dtype), x_src)
        )

    def _forward_in_pyg(
        self, x: Features, edge_index: Any, edge_attr: Tensor | None, options: dict[str, Any]
    ) -> Output:
        if (x if isinstance(x, Tensor) else x[0]).dim() == 2:
            return self._stock.forward(self, x, edge_index, edge_attr, **options)
        if isinstance(x, Tensor):
            copies: list[Features] = list(x)
        else:
            copies = [(x_src, None if x[1] is None else x[1][k]) for k, x_src in enumerate(x[0])]
        results = [self._stock.forward(self, c, edge_index, edge_attr, **options) for c in copies]
        if not options["return_attention_weights"]:
            return torch.stack(results)
        outs, pairs = zip(*results, strict=True)
        return torch.stack(outs), (pairs[0][0], torch.stack([weights for _, weights in pairs]))

    def _edges(
        self,
        x_src: Tensor,
        x_dst: Tensor | None,
        edge_index: Any,
        edge_attr: Tensor | None,
        size: tuple[int, int] | None,
        returns_weights: bool,
    ) -> Edges:
        listed = unprepared(edge_index)
        if not isinstance(listed, Tensor):
            raise TypeError(f"'edge_index' must be a tensor, not {type(listed).__name__}")
        _checks.require_same_device(x=x_src, edge_index=listed, edge_attr=edge_attr)
        sources = x_src.size(-2)
        stated = size or _stated_size(edge_index)
        if x_dst is not None:
            targets = x_dst.size(-2)
        else:
            targets = sources if stated[1] is None else stated[1]
        if size is not None and (size[0] not in (None, sources) or size[1] not in (None, targets)):
            raise ValueError(f"'size' is {tuple(size)}, but 'x' has {(sources, targets)} nodes")
        return resolve_edges(
            edge_index,
            edge_attr,
            (sources, targets),
            self.add_self_loops,
            self.fill_value,
            uses_attr=self.lin_edge is not None,
            returns_weights=returns_weights,
        )

    def _edge_weight(self, edge_attr: Tensor) -> Tensor:
        """``lin_edge`` as ``[edge_dim, heads, channels]``."""
        if isinstance(self.lin_edge.weight, torch.nn.UninitializedParameter):
            self.lin_edge(edge_attr[:0])
        weight = self.lin_edge.weight
        if edge_attr.dim() != 2 or edge_attr.size(1) != weight.size(1):
            raise ValueError(
                f"'edge_attr' must have edge_dim={weight.size(1)} columns, "
                f"but has rows of shape {list(edge_attr.shape[1:])}"
            )
        return weight.t().unflatten(1, (self.heads, self.out_channels))

    def _split_heads(self, h: Tensor) -> Tensor:
        """``[nodes, heads, channels]``, where copies of the graph become further heads."""
        h = h if h.dim() == 2 else h.transpose(0, 1).flatten(1)
        return h.unflatten(1, (-1, self.out_channels))

    def _per_copy(self, tensor: Tensor, features: Tensor, dim: int) -> Tensor:
        """Repeats the heads of ``tensor``, which are in ``dim``, to match ``features``."""
        copies = features.size(1) // self.heads
        return tensor if copies == 1 else torch.cat([tensor] * copies, dim)

    def _unfold_copies(self, tensor: Tensor, x: Tensor) -> Tensor:
        return tensor if x.dim() == 2 else tensor.unflatten(1, (-1, self.heads)).transpose(0, 1)

    def _output_dtype(self, features: Tensor) -> torch.dtype:
        """PyG multiplies by the attention vectors, which autocast leaves in their own type."""
        att = self.att if hasattr(self, "att") else self.att_src
        sums_in_fp32 = features.is_cuda and torch.is_autocast_enabled("cuda")
        dtype = torch.promote_types(features.dtype, att.dtype)
        return torch.promote_types(dtype, torch.float32) if sums_in_fp32 else dtype

    def _add_residual(self, out: Tensor, x_dst: Tensor | None) -> Tensor:
        return out.contiguous() if self.res is None or x_dst is None else out + self.res(x_dst)

    def _finish(self, sums: Tensor, x_dst: Tensor | None) -> Tensor:
        """For results that the op cannot finish itself."""
        combined = sums.flatten(-2) if self.concat else sums.mean(-2)
        out = self._add_residual(combined, x_dst)
        if self.bias is not None:
            out = out + self.bias
        if out is combined and out.requires_grad:
            out = out.clone()  # Backward needs `sums`, and callers may change ours in place.
        return out.contiguous()


def _stated_size(edge_index: Any) -> tuple[int | None, int | None]:
    if isinstance(edge_index, EdgeIndex):
        return edge_index.sparse_size()
    if is_sparse(edge_index):
        return edge_index.size(1), edge_index.size(0)
    return (None, None) if isinstance(edge_index, Tensor) else edge_index.size

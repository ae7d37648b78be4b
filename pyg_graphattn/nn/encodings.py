"""Graphormer's three structural encodings. Each also works alone, in any model."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import Embedding, Parameter

from pyg_graphattn import _checks
from pyg_graphattn.ops import ShortestPaths
from pyg_graphattn.ops.graph import check_range, plain
from pyg_graphattn.ops.path_encoding import path_encoding
from pyg_graphattn.scatter.dtypes import widen

_INITIAL_STD = 0.02


class CentralityEncoding(torch.nn.Module):
    r"""Adds a learned vector for each of a node's degrees.

    .. math::
        x'_i = x_i + z^-_{deg^-(i)} + z^+_{deg^+(i)}

    Loops and parallel edges count, once per column of ``edge_index``.

    Args:
        channels: The size of each node's features.
        max_degree: Larger degrees share this one's vector.
        directed: If false, there is one table, for graphs that list each edge both ways.
        measure: Replaces the degrees. It is called with the :class:`~ops.ShortestPaths` of the
            batch, and returns ``[nodes]`` or ``[nodes, measure_dim]``, to be projected linearly.
        measure_dim: The number of values that ``measure`` gives per node.
    """

    def __init__(
        self,
        channels: int,
        max_degree: int = 64,
        directed: bool = True,
        measure: Callable[[ShortestPaths], Tensor] | None = None,
        measure_dim: int = 1,
    ) -> None:
        super().__init__()
        self.max_degree, self.measure = max_degree, measure
        by_degree = measure is None
        self.in_degree = Embedding(max_degree + 1, channels) if by_degree else None
        self.out_degree = Embedding(max_degree + 1, channels) if by_degree and directed else None
        self.lin = None if by_degree else torch.nn.Linear(measure_dim, channels, bias=False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for table in (self.in_degree, self.out_degree):
            if table is not None:
                torch.nn.init.normal_(table.weight, std=_INITIAL_STD)
        if self.lin is not None:
            self.lin.reset_parameters()

    def forward(self, x: Tensor, graph: Tensor | ShortestPaths) -> Tensor:
        """
        Args:
            x: ``[nodes, channels]``.
            graph: The batch's shortest paths. For degrees alone, its ``edge_index`` is enough.
        """
        if self.measure is not None and self.lin is not None:
            if not isinstance(graph, ShortestPaths):
                raise TypeError("a custom 'measure' needs the result of ops.shortest_paths")
            values = self.measure(graph)
            _checks.require_rows(values, x.size(0), "measure", "nodes")
            values = values[:, None] if values.dim() == 1 else values
            return x + self.lin(values.to(self.lin.weight))

        if isinstance(graph, ShortestPaths):
            edge_index = graph.edge_index
        else:
            edge_index = plain(graph)
            check_range(edge_index, (x.size(0), x.size(0)))
        for table, ends in ((self.in_degree, edge_index[1]), (self.out_degree, edge_index[0])):
            if table is not None:
                degree = ends.new_zeros(x.size(0)).index_add_(0, ends, torch.ones_like(ends))
                x = x + table(degree.clamp(max=self.max_degree))
        return x


class SpatialEncoding(torch.nn.Module):
    """A learned attention bias per head for each distance, and one for pairs without a path.

    Row ``d`` of ``table`` is for distance ``d``, and its last row for no path.

    Args:
        heads: The number of heads.
        max_distance: Larger distances share this one's bias.
        relation: Replaces the distance. It is called with the :class:`~ops.ShortestPaths` of the
            batch, and returns an integer per pair; a negative one means unrelated.
    """

    def __init__(
        self,
        heads: int,
        max_distance: int = 32,
        relation: Callable[[ShortestPaths], Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.max_distance, self.relation = max_distance, relation
        self.table = Parameter(torch.empty(max_distance + 2, heads))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.table, std=_INITIAL_STD)

    def forward(self, paths: ShortestPaths) -> Tensor:
        """Returns ``[pairs, heads]``."""
        relation = paths.distance
        if self.relation is not None:
            relation = self.relation(paths)
            _checks.require_index(relation, "relation")
            _checks.require_rows(relation, paths.distance.size(0), "relation", "pairs")
        row = relation.long().clamp(max=self.max_distance)
        row = row.masked_fill(relation < 0, self.max_distance + 1)
        table = widen(self.table)  # A row's gradient is a sum over very many pairs.
        # The first has the faster backward on a CPU, but uses atomics on a GPU.
        bias = table.index_select(0, row) if row.is_cpu else torch.embedding(table, row)
        return bias.to(self.table.dtype)


class EdgeEncoding(torch.nn.Module):
    r"""An attention bias from the edges :math:`e_1 \dots e_N` of a pair's shortest path.

    .. math::
        c_{ij} = \frac{1}{\min(N, K)} \sum_{n \le \min(N, K)} x_{e_n}^\top w_n

    It is zero from a node to itself and where there is no path. Loops are on no path.

    Args:
        edge_dim: The size of each edge's features.
        heads: The number of heads.
        max_hops: :math:`K`, the number of edges from the start that count.
        path: Among equally short paths, ``"mean"`` averages over all, so that the result does not
            depend on how nodes are numbered; parallel edges make separate paths. ``"single"``
            takes the one that Microsoft's code takes, and the last of parallel edges.
    """

    def __init__(self, edge_dim: int, heads: int, max_hops: int = 5, path: str = "mean") -> None:
        super().__init__()
        if path not in ("mean", "single"):
            raise ValueError(f"'path' must be 'mean' or 'single', not {path!r}")
        if max_hops < 1:
            raise ValueError(f"'max_hops' must be at least 1, not {max_hops}")
        self.path = path
        self.weight = Parameter(torch.empty(max_hops, edge_dim, heads))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=self.weight.size(1) ** -0.5)

    def forward(self, edge_attr: Tensor, paths: ShortestPaths) -> Tensor:
        """Takes ``[edges, edge_dim]`` and returns ``[pairs, heads]``."""
        edge_attr = edge_attr[:, None] if edge_attr.dim() == 1 else edge_attr
        expected = (paths.edge_index.size(1), self.weight.size(1))
        if edge_attr.shape != expected:
            raise ValueError(
                f"'edge_attr' must have shape [edges, edge_dim], here {list(expected)}, "
                f"not {list(edge_attr.shape)}"
            )
        table = torch.einsum("ef,kfh->ekh", edge_attr.to(self.weight.dtype), self.weight)
        return path_encoding(table, paths, self.path == "single").to(self.weight.dtype)

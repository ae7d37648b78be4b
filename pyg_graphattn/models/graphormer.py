import os
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils.checkpoint import checkpoint

from pyg_graphattn import _checks, _storage
from pyg_graphattn.models import _official
from pyg_graphattn.models._block import GraphormerBlock
from pyg_graphattn.models._features import CategoricalFeatures, FloatFeatures
from pyg_graphattn.models._virtual_node import Tokens
from pyg_graphattn.nn import CentralityEncoding, EdgeEncoding, SpatialEncoding
from pyg_graphattn.ops import ShortestPaths
from pyg_graphattn.ops.blocks import SizeLimit
from pyg_graphattn.ops.paths import search
from pyg_graphattn.scatter.dtypes import widen

Channels = int | Sequence[int]

_FORMAT = _storage.Format("pyg_graphattn.Graphormer", version=1)
_CUSTOM = "custom"  # Stands for a user's own encoding in a saved configuration.


class Graphormer(Module):
    """`Graphormer <https://arxiv.org/abs/2106.05234>`_, on ordinary PyG batches.

    Args:
        in_channels: The number of float node features, or the vocabulary size of each categorical
            one.
        hidden_channels: The width, a multiple of ``heads``.
        num_layers: The number of blocks.
        out_channels: The size of each output.
        heads: The number of attention heads.
        edge_dim: As ``in_channels``, for edge features; None if there are none.
        level: ``"graph"`` reads one output from each virtual node, ``"node"`` one from each node.
        ffn_channels: The width of the feed-forward networks; by default ``hidden_channels``.
        dropout: On the output of each attention and feed-forward network.
        attention_dropout: On attention weights.
        activation_dropout: Inside the feed-forward networks.
        norm_first: Pre-LayerNorm blocks, or else post-LayerNorm.
        embedding_norm: Normalise before the first block, as Microsoft's code does. Otherwise
            pre-LayerNorm models normalise after the last.
        centrality: True for :class:`~nn.CentralityEncoding`, False for none, or a module that is
            called the same way.
        spatial: Likewise, for :class:`~nn.SpatialEncoding`.
        edge_encoding: Likewise, for :class:`~nn.EdgeEncoding`. Categorical edge features reach it
            as embeddings of size ``heads``.
        directed: Separate in- and out-degree tables, or else one.
        max_degree: Larger degrees share this one's vector.
        max_distance: Larger distances share this one's bias.
        max_hops: How many edges of a path are encoded.
        path: ``"mean"`` or ``"single"``; see :class:`~nn.EdgeEncoding`.
        attention_radius: If given, nodes attend only to those at most this many hops away, and to
            the virtual node.
        max_nodes: A larger graph raises an error before memory is taken for it.
        checkpointing: Recompute each block in backward instead of storing its activations.
    """

    def __init__(
        self,
        in_channels: Channels,
        hidden_channels: int,
        num_layers: int,
        out_channels: int,
        heads: int = 8,
        edge_dim: Channels | None = None,
        *,
        level: str = "graph",
        ffn_channels: int | None = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.1,
        activation_dropout: float = 0.1,
        norm_first: bool = True,
        embedding_norm: bool = False,
        centrality: bool | Module = True,
        spatial: bool | Module = True,
        edge_encoding: bool | Module = True,
        directed: bool = True,
        max_degree: int = 64,
        max_distance: int = 32,
        max_hops: int = 5,
        path: str = "mean",
        attention_radius: int | None = None,
        max_nodes: int = 4096,
        checkpointing: bool = False,
    ) -> None:
        arguments = {k: v for k, v in locals().items() if k not in ("self", "__class__")}
        super().__init__()
        if level not in ("graph", "node"):
            raise ValueError(f"'level' must be 'graph' or 'node', not {level!r}")
        if isinstance(edge_encoding, Module) and edge_dim is None:
            raise ValueError("an 'edge_encoding' module needs 'edge_dim'")
        self._config = {name: _storable(value) for name, value in arguments.items()}
        self.hidden_channels, self.heads, self.level = hidden_channels, heads, level
        self.attention_radius, self.max_nodes = attention_radius, max_nodes
        self.checkpointing = checkpointing

        self.node_embedding: CategoricalFeatures | FloatFeatures
        if isinstance(in_channels, Sequence):
            self.node_embedding = CategoricalFeatures(in_channels, hidden_channels, "x")
        else:
            self.node_embedding = FloatFeatures(in_channels, hidden_channels, "x")
        self.edge_embedding = None
        if isinstance(edge_dim, Sequence) and edge_encoding is not False:
            self.edge_embedding = CategoricalFeatures(edge_dim, heads, "edge_attr")

        if centrality is True:
            centrality = CentralityEncoding(hidden_channels, max_degree, directed)
        if spatial is True:
            spatial = SpatialEncoding(heads, max_distance)
        if edge_encoding is True and edge_dim is not None:
            width = heads if isinstance(edge_dim, Sequence) else edge_dim
            edge_encoding = EdgeEncoding(width, heads, max_hops, path)
        self.centrality = centrality if isinstance(centrality, Module) else None
        self.spatial = spatial if isinstance(spatial, Module) else None
        self.edge_encoding = edge_encoding if isinstance(edge_encoding, Module) else None

        self.virtual_node = Parameter(torch.empty(1, hidden_channels))
        self.virtual_bias = Parameter(torch.empty(1, heads))
        self.input_norm = _norm_if(embedding_norm, hidden_channels)
        self.blocks = torch.nn.ModuleList(
            GraphormerBlock(
                hidden_channels,
                ffn_channels or hidden_channels,
                heads,
                norm_first,
                dropout,
                attention_dropout,
                activation_dropout,
            )
            for _ in range(num_layers)
        )
        self.output_norm = _norm_if(norm_first and not embedding_norm, hidden_channels)
        self.head = torch.nn.Sequential(
            torch.nn.Linear(hidden_channels, hidden_channels),
            torch.nn.GELU(),
            torch.nn.LayerNorm(hidden_channels),
            torch.nn.Linear(hidden_channels, out_channels),
        )
        self._reset_virtual_node()

    def reset_parameters(self) -> None:
        for module in self.modules():
            if module is not self and hasattr(module, "reset_parameters"):
                module.reset_parameters()  # type: ignore[operator]
        # Encodings choose their own scales, over those of the layers that they are made of.
        for encoding in (self.centrality, self.spatial, self.edge_encoding):
            getattr(encoding, "reset_parameters", lambda: None)()
        self._reset_virtual_node()

    def _reset_virtual_node(self) -> None:
        torch.nn.init.normal_(self.virtual_node, std=0.02)
        torch.nn.init.zeros_(self.virtual_bias)

    @classmethod
    def slim(cls, in_channels: Channels, out_channels: int, **options: Any) -> "Graphormer":
        """12 layers of width 80, with 8 heads."""
        return cls(in_channels, 80, 12, out_channels, heads=8, **options)

    @classmethod
    def base(cls, in_channels: Channels, out_channels: int, **options: Any) -> "Graphormer":
        """12 layers of width 768, with 32 heads."""
        return cls(in_channels, 768, 12, out_channels, heads=32, **options)

    def forward(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        *,
        batch_size: int | None = None,
        embedded: bool = False,
    ) -> Tensor:
        """Returns ``[graphs, out_channels]``, or ``[nodes, out_channels]`` at node level.

        Args:
            x: ``[nodes, features]``.
            edge_index: ``[2, edges]``. An undirected graph lists each edge both ways.
            edge_attr: ``[edges, features]``.
            batch: The graph of each node, sorted. By default all are in one graph.
            batch_size: The number of graphs; needed only if the last ones have no nodes.
            embedded: ``x`` comes from :meth:`embed_nodes`. Unlike categories, it can then be
                masked by an explainer, or perturbed.
        """
        h, tokens = self._encode(x, edge_index, edge_attr, batch, batch_size, embedded)
        wanted = tokens.of_graphs if self.level == "graph" else tokens.of_nodes
        return self.head(self.output_norm(h.index_select(0, wanted)))

    def embed_nodes(self, x: Tensor) -> Tensor:
        """``[nodes, hidden_channels]``: the input features' embeddings, before any encoding."""
        if checks := self.node_embedding.checks(x):
            _checks.verify(checks)
        return self.node_embedding(x)

    def embeddings(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        """For the arguments of :meth:`forward`, what the head would see of graphs and of nodes."""
        h, tokens = self._encode(*args, **kwargs)
        h = self.output_norm(h)
        return h[tokens.of_graphs], h[tokens.of_nodes]

    def attention_maps(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """For the arguments of :meth:`forward`, each graph's ``[layers, heads, n + 1, n + 1]``
        attention weights. Rows are queries, and the virtual node comes first.
        """
        h, tokens, bias = self._prepare(*args, **kwargs)
        layers = []
        for block in self.blocks:
            layers.append(block.attention_weights(h, tokens.blocks, bias))  # type: ignore[operator]
            h = block(h, tokens.blocks, bias)
        return [m.permute(2, 3, 0, 1) for m in tokens.blocks.split(torch.stack(layers, 1))]

    def attention_bias(self, *args: Any, **kwargs: Any) -> list[Tensor]:
        """As :meth:`attention_maps`, the ``[heads, n + 1, n + 1]`` bias that all layers share."""
        _, tokens, bias = self._prepare(*args, **kwargs)
        return [m.permute(2, 0, 1) for m in tokens.blocks.split(bias)]

    def _encode(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Tokens]:
        h, tokens, bias = self._prepare(*args, **kwargs)
        for block in self.blocks:
            if self.checkpointing and torch.is_grad_enabled():
                h = checkpoint(block, h, tokens.blocks, bias, use_reentrant=False)
            else:
                h = block(h, tokens.blocks, bias)
        return h, tokens

    def _prepare(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None = None,
        batch: Tensor | None = None,
        batch_size: int | None = None,
        embedded: bool = False,
    ) -> tuple[Tensor, Tokens, Tensor]:
        paths = self._checked_paths(x, edge_index, edge_attr, batch, batch_size, embedded)
        tokens = Tokens(paths._blocks)
        h = x if embedded else self.node_embedding(x)
        if self.centrality is not None:
            h = self.centrality(h, paths)
        h = self.input_norm(tokens.features(h, self.virtual_node))
        return h, tokens, tokens.bias(self._pair_bias(edge_attr, paths), self.virtual_bias)

    @torch.compiler.disable  # Reads values from the device, once.
    def _checked_paths(
        self,
        x: Tensor,
        edge_index: Tensor,
        edge_attr: Tensor | None,
        batch: Tensor | None,
        batch_size: int | None,
        embedded: bool,
    ) -> ShortestPaths:
        _checks.require_edge_index(edge_index)
        _checks.require_same_device(
            model=self.virtual_node, x=x, edge_index=edge_index, edge_attr=edge_attr
        )
        if edge_attr is None and self.edge_encoding is not None:
            raise ValueError("the model was built with 'edge_dim', but 'edge_attr' is None")
        if edge_attr is not None and self._config["edge_dim"] is None:
            raise ValueError("'edge_attr' is given, but the model was built without 'edge_dim'")
        checks = [] if embedded else self.node_embedding.checks(x)
        if edge_attr is not None and self.edge_embedding is not None:
            checks += self.edge_embedding.checks(edge_attr)
        # Training keeps about five fp32 values per pair and head, and a few indices.
        limit = SizeLimit(self.max_nodes, bytes_per_pair=20 * self.heads + 32)
        graphs = 1 if batch is None and batch_size is None else batch_size
        return search(edge_index, batch, x.size(0), graphs, True, limit, checks)

    def _pair_bias(self, edge_attr: Tensor | None, paths: ShortestPaths) -> Tensor:
        if self.spatial is not None:
            bias = widen(self.spatial(paths))
        else:
            bias = widen(self.virtual_bias).new_zeros(paths.distance.size(0), self.heads)
        if self.edge_encoding is not None:
            features = edge_attr if self.edge_embedding is None else self.edge_embedding(edge_attr)
            bias = bias + self.edge_encoding(features, paths)
        if self.attention_radius is not None:
            too_far = (paths.distance < 0) | (paths.distance > self.attention_radius)
            bias = bias.masked_fill(too_far[:, None], -torch.inf)
        return bias

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the configuration and weights atomically, as plain data."""
        _FORMAT.write(path, config=self.config, state=self.state_dict())

    @property
    def config(self) -> dict[str, Any]:
        """The constructor's arguments, with ``"custom"`` in place of any module."""
        adjustable = ("attention_radius", "max_nodes", "checkpointing")
        return self._config | {name: getattr(self, name) for name in adjustable}

    @classmethod
    def load(cls, path: str | os.PathLike[str], **options: Any) -> "Graphormer":
        """Reads a file from :meth:`save` onto the CPU, in eval mode, running no code from it.

        Args:
            options: Constructor arguments to change. Custom encodings must be passed again.
        """
        stored = _FORMAT.read(path, "config", "state")
        config = stored["config"] | options
        if missing := [name for name, value in config.items() if value == _CUSTOM]:
            raise ValueError(f"{path} was saved with a custom {missing[0]}: pass {missing[0]}=...")
        return cls._restore(config, stored["state"], path)

    @classmethod
    def from_official(
        cls,
        path: str | os.PathLike[str],
        max_hops: int = 5,
        *,
        out_channels: int | None = None,
        **options: Any,
    ) -> "Graphormer":
        """Reads a checkpoint of microsoft/Graphormer, in eval mode, running no code from it.

        The model takes OGB's atom and bond features as they are.

        Args:
            max_hops: The ``--multi-hop-max-dist`` that it was trained with.
            out_channels: If given, the last layer is replaced by a new one of this size.
            options: Constructor arguments to change, such as dropout.
        """
        config, state = _official.convert(path, max_hops)
        if out_channels is not None:
            last = torch.nn.Linear(config["hidden_channels"], out_channels)
            config["out_channels"] = out_channels
            state |= last.state_dict(prefix="head.3.")
        return cls._restore(config | {"path": "single"} | options, state, path)

    @classmethod
    def _restore(
        cls, config: dict[str, Any], state: dict[str, Tensor], origin: object
    ) -> "Graphormer":
        model = cls(**config)
        _storage.load_state(model, state, origin)
        return model.eval()


def _storable(value: Any) -> Any:
    if isinstance(value, Module):
        return _CUSTOM
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [int(size) for size in value]
    return value.item() if hasattr(value, "item") else value  # NumPy scalars would need pickle.


def _norm_if(wanted: bool, channels: int) -> Module:
    return torch.nn.LayerNorm(channels) if wanted else torch.nn.Identity()

"""GAT and Graphormer for molecules, behind one interface."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, ModuleList
from torch_geometric.data import Batch
from torch_geometric.nn import BatchNorm, global_mean_pool
from torch_geometric.utils import scatter

from pyg_graphattn._settings import Settings
from pyg_graphattn.models import Graphormer
from pyg_graphattn.models._block import Dropout
from pyg_graphattn.models._features import CategoricalFeatures
from pyg_graphattn.mol.graphs import ATOM_VOCABULARY, BOND_VOCABULARY
from pyg_graphattn.nn import GATConv, GATv2Conv
from pyg_graphattn.ops import prepare_graph


class Network(torch.nn.Module):
    architecture: dict[str, Any]  # What `build` needs to make it again.
    width: int
    last_layer: str  # The name of the layer that is particular to the targets.
    max_atoms = float("inf")

    def forward(self, batch: Batch, perturbation: Tensor | float = 0.0) -> Tensor:
        """``perturbation`` is added to the atoms' embeddings."""
        raise NotImplementedError

    def atom_attention(self, molecule: Batch) -> Tensor:
        """How much of the output's attention reaches each atom, through all layers."""
        raise NotImplementedError


class MoleculeGAT(Network):
    """Residual GAT layers with bond features and batch normalisation, then a mean over atoms."""

    last_layer = "head"

    def __init__(
        self, layers: int, width: int, heads: int, dropout: float, out_channels: int, v2: bool
    ) -> None:
        super().__init__()
        self.width, conv = width, GATv2Conv if v2 else GATConv
        self.atoms = CategoricalFeatures(ATOM_VOCABULARY, width, "x")
        self.bonds = CategoricalFeatures(BOND_VOCABULARY, heads, "edge_attr")
        self.convs = ModuleList(
            conv(width, width // heads, heads, edge_dim=heads, fill_value=0.0, bias=False)
            for _ in range(layers)
        )
        self.norms = ModuleList(BatchNorm(width, allow_single_element=True) for _ in range(layers))
        self.dropout = Dropout(dropout)
        self.head = Linear(width, out_channels)

    def forward(self, batch: Batch, perturbation: Tensor | float = 0.0) -> Tensor:
        h = self._encode(batch, perturbation)
        return self.head(global_mean_pool(h, batch.batch, batch.num_graphs))

    def atom_attention(self, molecule: Batch) -> Tensor:
        layers: list[tuple[Tensor, Tensor]] = []
        share = torch.ones_like(self._encode(molecule, 0.0, layers)[:, 0])
        for (source, target), weights in reversed(layers):
            passed = scatter(share[target] * weights.mean(1), source, 0, share.numel())
            share = (share + passed) / 2  # Half stays, by the residual connection.
        return share

    def _encode(
        self, batch: Batch, perturbation: Tensor | float, attention: list[Any] | None = None
    ) -> Tensor:
        h, bonds = self.atoms(batch.x) + perturbation, self.bonds(batch.edge_attr)
        graph = prepare_graph(batch.edge_index, h.size(0))
        for conv, norm in zip(self.convs, self.norms, strict=True):
            if attention is not None:
                attention.append(conv(h, graph, bonds, return_attention_weights=True)[1])
            h = h + self.dropout(norm(conv(h, graph, bonds)).relu_())
        return h


class MoleculeGraphormer(Network):
    last_layer = "model.head.3"

    def __init__(self, **config: Any) -> None:
        super().__init__()
        self.model = Graphormer(**config)
        self.width, self.max_atoms = self.model.hidden_channels, self.model.max_nodes

    def forward(self, batch: Batch, perturbation: Tensor | float = 0.0) -> Tensor:
        x = self.model.embed_nodes(batch.x) + perturbation
        return self.model(x, batch.edge_index, batch.edge_attr, batch.batch, embedded=True)

    def atom_attention(self, molecule: Batch) -> Tensor:
        (maps,) = self.model.attention_maps(molecule.x, molecule.edge_index, molecule.edge_attr)
        share = torch.eye(maps.size(-1), device=maps.device)[0]  # The virtual node is read out.
        for weights in maps.mean(1).flip(0):
            share = (share + share @ weights) / 2
        return share[1:]


def build(architecture: dict[str, Any]) -> Network:
    config = dict(architecture)
    network = {"gat": MoleculeGAT, "graphormer": MoleculeGraphormer}[config.pop("kind")](**config)
    network.architecture = architecture
    return network


def architecture_of(settings: Settings, out_channels: int) -> dict[str, Any]:
    shared = {"heads": settings.heads, "dropout": settings.dropout, "out_channels": out_channels}
    if settings.model != "graphormer":
        sizes = {"layers": settings.layers, "width": settings.width}
        return {"kind": "gat", "v2": settings.model == "gatv2", **sizes, **shared}
    return {
        "kind": "graphormer",
        "in_channels": ATOM_VOCABULARY,
        "edge_dim": BOND_VOCABULARY,
        "hidden_channels": settings.width,
        "num_layers": settings.layers,
        "directed": False,
        "attention_dropout": settings.dropout,
        "activation_dropout": settings.dropout,
        "spatial": "spatial" in settings.encodings,
        "centrality": "centrality" in settings.encodings,
        "edge_encoding": "edge" in settings.encodings,
        "attention_radius": settings.attention_radius or None,
        **shared,
    }

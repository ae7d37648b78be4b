"""Hugging Face's port of Graphormer (transformers 4.40.2), and our model with its weights."""

import tempfile
from collections.abc import Sequence
from typing import Any

import torch
from torch_geometric.data import Data

from pyg_graphattn.models import Graphormer

UNREACHABLE = 510


def preprocess(molecule: Data) -> dict[str, Any]:
    from transformers.models.graphormer.collating_graphormer import preprocess_item

    item = {
        "node_feat": molecule.x.numpy(),
        "edge_index": molecule.edge_index.numpy(),
        "edge_attr": molecule.edge_attr.numpy(),
        "num_nodes": molecule.num_nodes,
        "labels": [0],
    }
    return preprocess_item(item)


def collate(molecules: Sequence[Data]) -> dict[str, torch.Tensor]:
    from transformers.models.graphormer.collating_graphormer import GraphormerDataCollator

    # Its model reads five hops. Left uncut, one salt pads every path to 510 hops: 30 GB a batch.
    items = [
        item | {"input_edges": item["input_edges"][:, :, :5].copy()}
        for item in map(preprocess, molecules)
    ]
    batch = GraphormerDataCollator(spatial_pos_max=1024)(items)
    del batch["labels"]
    return batch


def slim() -> torch.nn.Module:
    from transformers import GraphormerConfig, GraphormerForGraphClassification

    config = GraphormerConfig(
        embedding_dim=80,
        ffn_embedding_dim=80,
        num_attention_heads=8,
        dropout=0.0,
        encoder_normalize_before=True,
    )
    return GraphormerForGraphClassification(config)


def as_ours(model: torch.nn.Module, **options: Any) -> Graphormer:
    state = model.state_dict()
    state["encoder.embed_out.weight"] = state["classifier.classifier.weight"]
    state["encoder.lm_output_learned_bias"] = state["classifier.lm_output_learned_bias"]
    atoms = "encoder.graph_encoder.graph_node_feature.atom_encoder.weight"
    state[atoms] = state[atoms].roll(
        -1, 0
    )  # The port's atom rows are one further than Microsoft's.
    with tempfile.NamedTemporaryFile() as file:
        torch.save({"model": state}, file.name)
        return Graphormer.from_official(file.name, **options)

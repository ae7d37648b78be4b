from typing import TypeVar, cast

import torch
from torch_geometric.nn import MessagePassing

from pyg_graphattn.nn.gat_conv import GATConv
from pyg_graphattn.nn.gatv2_conv import GATv2Conv

Model = TypeVar("Model", bound=torch.nn.Module)

_FUSED = {layer._stock: layer for layer in (GATConv, GATv2Conv)}


def accelerate(model: Model) -> Model:
    """Turns PyG's ``GATConv`` and ``GATv2Conv`` layers within ``model`` into ours, in place.

    Each layer stays the same object, with the same parameters and hooks, so an existing optimiser
    goes on working. Subclasses of PyG's layers are left alone.
    """
    for module in model.modules():
        fused = _FUSED.get(type(module))
        if fused is not None:
            module.__class__ = fused
            cast(MessagePassing, module)._set_jittable_templates()  # As a constructor would.
    return model

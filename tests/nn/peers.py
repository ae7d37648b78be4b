"""Our GAT layers beside PyG's."""

import pytest
import torch
import torch_geometric.nn

from pyg_graphattn import nn

each_layer = pytest.mark.parametrize("name", ["GATConv", "GATv2Conv"])


def twin_layers(name, *args, dtype=torch.float64, **options):
    """Ours and PyG's, with the same random weights and biases."""
    ours, theirs = (getattr(module, name)(*args, **options) for module in (nn, torch_geometric.nn))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    ours.load_state_dict(theirs.state_dict())
    return ours.to(dtype), theirs.to(dtype)


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def gradients(layer, outputs, inputs):
    loss = sum((out * torch.arange(out.numel()).sin().view_as(out)).sum() for out in outputs)
    wanted = [*inputs, *layer.parameters()]
    return torch.autograd.grad(loss, wanted, materialize_grads=True)


def assert_agree(layers, call, inputs, **tolerance):
    """``call(layer)`` returns one tensor or several, which must agree in dtype too."""
    results = []
    for layer in layers:
        outputs = call(layer)
        outputs = [outputs] if isinstance(outputs, torch.Tensor) else list(outputs)
        floats = [out for out in outputs if out.requires_grad]
        results.append([*outputs, *gradients(layer, floats, inputs)])
    torch.testing.assert_close(*results, **tolerance)

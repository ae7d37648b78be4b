"""What needs the messages one by one goes to PyG's code or to the twins, and is still right."""

import subprocess
import sys

import pytest
import torch
import torch_geometric.nn
from torch_geometric.typing import SparseTensor

from pyg_graphattn import nn, use_backend
from tests.graphs import random_edges
from tests.nn.peers import assert_agree, each_layer, randn, twin_layers


def assert_falls_back(layers, reason):
    x, edge_index = randn(9, 4), random_edges(9, 9, 30)
    path = layers[0].execution_path(x, edge_index)
    assert path.name == "message_passing"
    assert reason in path.reason
    assert_agree(layers, lambda layer: layer(x, edge_index), [x])
    with use_backend("native"), pytest.raises(RuntimeError, match=reason):
        layers[0](x, edge_index)


@each_layer
def test_paths_are_reported(name):
    layer, arguments = getattr(nn, name)(4, 3), (torch.randn(9, 4), random_edges(9, 9, 30))
    assert layer.execution_path(*arguments) == ("native", None)
    with use_backend("scatter"):
        assert layer.execution_path(*arguments) == ("scatter", "the scatter backend is selected")
    # Without torch-sparse, PyG's class of that name cannot be constructed.
    sparse = SparseTensor.__new__(SparseTensor)
    assert layer.execution_path(arguments[0], sparse).reason == "'edge_index' is a SparseTensor"


@each_layer
@pytest.mark.parametrize(
    ("options", "reason"),
    [({"aggr": "max"}, "aggregation is max"), ({"flow": "target_to_source"}, "flow")],
)
def test_options(name, options, reason):
    assert_falls_back(twin_layers(name, 4, 3, 2, **options), reason)


@each_layer
@pytest.mark.parametrize("step", ["propagate", "message", "aggregate", "edge_update"])
def test_hooks(name, step):
    layers = twin_layers(name, 4, 3, 2)
    for layer in layers:
        getattr(layer, f"register_{step}_forward_hook")(lambda _, inputs, out: 2 * out)
    assert_falls_back(layers, "hook")


@each_layer
def test_subclasses(name):
    def doubling(base):
        class Doubling(base):
            def message(self, x_j, alpha):
                return 2 * alpha.unsqueeze(-1) * x_j

        Doubling.__name__ += f"_{id(base)}"  # PyG caches generated code by class name.
        return Doubling(4, 3, 2).double()

    layers = [doubling(getattr(module, name)) for module in (nn, torch_geometric.nn)]
    layers[0].load_state_dict(layers[1].state_dict())
    assert_falls_back(layers, "'message' is overridden")


@each_layer
@pytest.mark.parametrize("transform", [torch.func.jacrev, torch.func.jacfwd, torch.func.vmap])
def test_torch_func(name, transform):
    x = randn(2, 5, 4) if transform is torch.func.vmap else randn(5, 4)
    edge_index = random_edges(5, 5, 12)
    results = [transform(lambda x, f=f: f(x, edge_index))(x) for f in twin_layers(name, 4, 3, 2)]
    torch.testing.assert_close(*results)


# Which class is built first matters once per process.
EXPLAIN = """
import sys, torch, torch_geometric.nn as pyg
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer

def masks(module, name, algorithm):
    torch.manual_seed(0)
    model = pyg.Sequential("x, edge_index", [(getattr(module, name)(4, 3), "x, edge_index -> x")])
    config = dict(mode="multiclass_classification", task_level="node", return_type="raw")
    explainer = Explainer(model, algorithm, "model", config, edge_mask_type="object")
    return explainer(torch.randn(9, 4), torch.randint(9, (2, 40)), index=0).edge_mask

if sys.argv[1] == "pyg":
    pyg.GATConv(1, 1), pyg.GATv2Conv(1, 1)
from pyg_graphattn import nn
for name in ("GATConv", "GATv2Conv"):
    for algorithm in (lambda: GNNExplainer(epochs=5), AttentionExplainer):
        ours, theirs = (masks(module, name, algorithm()) for module in (nn, pyg))
        assert theirs.count_nonzero() > 1
        torch.testing.assert_close(ours, theirs)
"""


@pytest.mark.parametrize("first", ["pyg", "ours"])
def test_explainers(first):
    subprocess.run([sys.executable, "-c", EXPLAIN, first], check=True)

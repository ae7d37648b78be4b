import pytest
import torch_geometric.nn

from pyg_graphattn.models import GAT
from tests.graphs import random_edges
from tests.nn.peers import assert_agree, randn


@pytest.mark.parametrize("v2", [False, True])
@pytest.mark.parametrize("options", [{}, {"jk": "cat", "norm": "layer", "edge_dim": 2}], ids=len)
def test_equals_pyg(v2, options, device, each_backend):
    models = [
        model(4, 6, 3, 5, heads=2, v2=v2, **options).double()
        for model in (GAT, torch_geometric.nn.GAT)
    ]
    models[0].load_state_dict(models[1].state_dict())
    x, edge_index, attr = randn(9, 4), random_edges(9, 9, 30), randn(30, 2) if options else None
    assert all(type(conv).__module__.startswith("pyg_graphattn") for conv in models[0].convs)
    assert_agree(models, lambda model: model(x, edge_index, edge_attr=attr), [x])

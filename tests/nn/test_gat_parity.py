"""Values, gradients and dtypes against PyG's layers."""

import random

import numpy as np
import pytest
import torch
import torch_geometric.nn
from torch_geometric import EdgeIndex
from torch_geometric.utils import coalesce, to_torch_coo_tensor, to_torch_csr_tensor

from pyg_graphattn import nn, ops
from tests.graphs import random_edges, with_degrees
from tests.nn.peers import assert_agree, each_layer, gradients, randn, twin_layers

pytestmark = [
    pytest.mark.usefixtures("device", "each_backend"),
    pytest.mark.filterwarnings("ignore:Sparse"),
]


@each_layer
@pytest.mark.parametrize("seed", range(100))
def test_random_options_and_inputs(name, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)

    def maybe(chance=0.5):
        return rng.random() < chance

    bipartite, edge_dim = maybe(0.4), rng.choice([None, 1, 3])
    options = {
        "heads": rng.choice([1, 2, 3, 8, 9]),
        "negative_slope": rng.choice([0.2, 0.0, 1.5, -0.3]),
        "edge_dim": edge_dim,
        "fill_value": rng.choice(
            ["mean", "add", "min", "max", "mul", 0.5, torch.randn(edge_dim or 1).double()]
        ),
        **{flag: maybe() for flag in ("concat", "add_self_loops", "bias", "residual")},
    }
    widths = (5, 6) if bipartite and maybe() else 5
    if name == "GATv2Conv" and widths == 5:
        options["share_weights"] = maybe()
    layers = twin_layers(name, widths, rng.choice([1, 4, 7, 16]), **options)

    sources = rng.randint(1, 12)
    size = (sources, rng.randint(1, 12) if bipartite else sources)
    edge_index = random_edges(*size, rng.randint(1, 50))
    x = randn(5, sources).t() if maybe() else randn(sources, 5)
    inputs, call = [x], {"return_attention_weights": True} if maybe() else {}
    if bipartite:
        inputs.append(randn(size[1], 5 if widths == 5 else 6))
        x = tuple(inputs)
        if name == "GATConv" and maybe():
            x, call["size"] = (x[0], x[1] if maybe() else None), size
    # PyG fails to fill the loops' features if there are more targets than sources.
    if edge_dim and maybe(0.8) and not (options["add_self_loops"] and size[1] > size[0]):
        inputs.append(randn(edge_index.size(1), edge_dim))
        call["edge_attr"] = inputs[-1][:, 0] if edge_dim == 1 and maybe() else inputs[-1]
    forms = [edge_index, edge_index.t().contiguous().t(), EdgeIndex(edge_index, sparse_size=size)]
    given = rng.choice(forms[:2] if bipartite else forms)

    def run(layer):
        out = layer(x, given, **call)
        return out if isinstance(out, torch.Tensor) else (out[0], out[1][0][:] + 0, out[1][1])

    assert_agree(layers, run, inputs)


@each_layer
@pytest.mark.parametrize("form", ["int32", "prepared"])
def test_forms_that_pyg_does_not_take(name, form):
    layers = twin_layers(name, 4, 3, 2, edge_dim=2)
    x, edge_index, attr = randn(9, 4), random_edges(9, 9, 30), randn(30, 2)
    ours = edge_index.int() if form == "int32" else ops.prepare_graph(edge_index, 9)
    assert_agree(layers, lambda f: f(x, ours if f is layers[0] else edge_index, attr), [x, attr])


@each_layer
@pytest.mark.parametrize("to_sparse", [to_torch_coo_tensor, to_torch_csr_tensor])
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("weights", [None, True])
def test_sparse_adjacency(name, to_sparse, loops, weights):
    layers = twin_layers(name, 4, 3, 2, add_self_loops=loops)
    x, adjacency = randn(9, 4), to_sparse(coalesce(random_edges(9, 9, 30)), size=9)
    expected = layers[1](x, adjacency, return_attention_weights=weights)
    actual = layers[0](x, adjacency, return_attention_weights=weights)
    if weights:
        assert actual[1][0].layout == expected[1][0].layout
        actual, expected = ((out, alpha) for out, (_, alpha) in (actual, expected))
    torch.testing.assert_close(actual, expected)


@each_layer
@pytest.mark.parametrize("graph", ["pubmed", "squirrel"])
def test_real_graphs(name, graph, data):
    arrays = np.load(data / "graphs" / f"{graph}.npz")
    x, edge_index = randn(int(arrays["num_nodes"]), 6), torch.tensor(arrays["edge_index"]).long()
    assert_agree(twin_layers(name, 6, 4, 2), lambda layer: layer(x, edge_index), [x])


@each_layer
@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize(("nodes", "edges"), [(0, 0), (4, 0), (9, 2)])
def test_nodes_without_neighbours(name, loops, nodes, edges):
    x, edge_index = randn(nodes, 4), random_edges(nodes + (not nodes), nodes + (not nodes), edges)
    assert_agree(twin_layers(name, 4, 3, 2, add_self_loops=loops), lambda f: f(x, edge_index), [x])


@each_layer
def test_scores_of_ten_thousand(name):
    x, edge_index = randn(9, 4, dtype=torch.float32), random_edges(9, 9, 40)
    ours, theirs = twin_layers(name, 4, 3, 2, dtype=torch.float32)
    out = ours(1e4 * x, edge_index)
    torch.testing.assert_close(out, theirs(1e4 * x, edge_index), rtol=1e-4, atol=0.1)
    assert all(grad.isfinite().all() for grad in gradients(ours, [out], [x]))


@each_layer
def test_weights_follow_pygs_edge_order(name):
    layer, _ = twin_layers(name, (4, 4), 3)
    x, edge_index = (randn(2, 4), randn(4, 4)), torch.tensor([[1, 0, 0, 1], [3, 0, 2, 3]])
    _, (listed, weights) = layer(x, edge_index, return_attention_weights=True)
    assert listed.tolist() == [[1, 0, 1, 0, 1], [3, 2, 3, 0, 1]]  # Loops for two targets only.
    assert weights.flatten().tolist() == pytest.approx([0.5, 1, 0.5, 1, 1])
    assert isinstance(layer(x, edge_index, return_attention_weights=False), torch.Tensor)


@each_layer
def test_returned_weights_are_those_applied_after_dropout(name):
    layer, _ = twin_layers(name, 4, 3, 2, dropout=0.4, bias=False)
    x, edge_index = randn(30, 4), random_edges(30, 30, 900)
    out, ((source, target), weights) = layer(x, edge_index, return_attention_weights=True)
    h = (layer.lin if name == "GATConv" else layer.lin_l)(x).view(30, 2, 3)
    expected = torch.zeros_like(h).index_add(0, target, weights[..., None] * h[source]).flatten(1)
    torch.testing.assert_close(out, expected)
    grads = [torch.autograd.grad(y.square().sum(), x, retain_graph=True) for y in (out, expected)]
    torch.testing.assert_close(*grads)
    assert (weights == 0).double().mean().item() == pytest.approx(0.4, abs=0.04)
    _, (_, undropped) = layer.eval()(x, edge_index, return_attention_weights=True)
    torch.testing.assert_close(weights, undropped.where(weights != 0, 0) / 0.6)


@each_layer
@pytest.mark.parametrize("concat", [False, True])
def test_copies_of_one_graph(name, concat):
    layers = twin_layers(name, 4, 3, 2, concat=concat, edge_dim=2, residual=True)
    x, edge_index, attr = randn(3, 9, 4), random_edges(9, 9, 30), randn(30, 2)

    def run(layer):
        if layer is layers[0]:
            return layer(x, edge_index, attr)
        return torch.stack([layer(copy, edge_index, attr) for copy in x])

    assert_agree(layers, run, [x, attr])


@each_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_types_have_pygs_dtype_and_at_most_twice_its_error(name, dtype, autocast, device):
    stored = torch.float32 if autocast else dtype
    ours, theirs = twin_layers(name, 8, 8, 2, edge_dim=2, dtype=stored)
    edge_index = with_degrees([3000] + [5] * 49, 50)
    x, attr = torch.randn(50, 8).to(stored), torch.randn(edge_index.size(1), 2).to(stored)
    with torch.autocast(device.type, dtype, enabled=autocast):
        actual, expected = ours(x, edge_index, attr), theirs(x, edge_index, attr)
    exact = theirs.double()(x.double(), edge_index, attr.double())
    assert actual.dtype == expected.dtype
    assert (actual - exact).abs().mean() <= 2 * (expected - exact).abs().mean()
    assert all(grad.isfinite().all() for grad in gradients(ours, [actual], []))


@each_layer
def test_sums_of_half_types_are_in_fp32(name):
    layer, _ = twin_layers(name, 1, 1, bias=False, add_self_loops=False, dtype=torch.bfloat16)
    x = torch.ones(2, 1, dtype=torch.bfloat16)
    out = layer(x, with_degrees([5000, 1], 2))
    assert out[0] == out[1] != 0


@each_layer
def test_lazy_sizes(name):
    ours = getattr(nn, name)((-1, -1), 3, 2, edge_dim=-1)
    theirs = getattr(torch_geometric.nn, name)((4, 5), 3, 2, edge_dim=2)
    arguments = (torch.randn(7, 4), torch.randn(6, 5)), random_edges(7, 6, 20), torch.randn(20, 2)
    out = ours(*arguments)
    theirs.load_state_dict(ours.state_dict())
    torch.testing.assert_close(out, theirs(*arguments))


@each_layer
def test_gradient_penalty(name):
    x, edge_index, attr = randn(9, 4), random_edges(9, 9, 30), randn(30, 2)

    def slope(layer):
        return torch.autograd.grad(layer(x, edge_index, attr).square().sum(), x, create_graph=True)

    assert_agree(twin_layers(name, 4, 3, 2, edge_dim=2), slope, [x, attr])


@each_layer
@pytest.mark.parametrize("bias", [False, True])
def test_output_can_be_changed_in_place(name, bias):
    x, edge_index = randn(9, 4), random_edges(9, 9, 30)
    assert_agree(twin_layers(name, 4, 8, bias=bias), lambda f: f(x, edge_index).relu_(), [x])


@each_layer
@pytest.mark.parametrize(
    ("edge_index", "error", "message"),
    [
        ([[0, -1], [1, 2]], IndexError, "'edge_index' holds the index -1"),
        ([[0, 1], [1, 3]], IndexError, "'edge_index' holds the index 3"),
        ([[0, 2**32], [1, 2]], IndexError, "'edge_index' holds the index 4294967296"),
        ([[0.0, 1.0], [1.0, 2.0]], ValueError, "'edge_index' must hold integers"),
        ([[0, 1], [1, 2], [2, 0]], ValueError, "'edge_index' must have shape.*transpose it"),
    ],
)
def test_bad_edge_index(name, edge_index, error, message):
    with pytest.raises(error, match=message):
        getattr(nn, name)(4, 3)(torch.randn(3, 4), torch.tensor(edge_index))


@each_layer
def test_other_bad_arguments(name):
    layer, x, edge_index = (
        getattr(nn, name)(4, 3, edge_dim=2),
        torch.randn(3, 4),
        random_edges(3, 3, 5),
    )
    with pytest.raises(ValueError, match="'edge_index' is on meta, but 'x' is on"):
        layer(x, edge_index.to("meta"))
    with pytest.raises(ValueError, match="'edge_attr' must have one row for each of the 5 edges"):
        layer(x, edge_index, torch.randn(4, 2))
    with pytest.raises(ValueError, match="'edge_attr' must have edge_dim=2 columns"):
        layer(x, edge_index, torch.randn(5, 3))
    with pytest.raises(ValueError, match="prepared with size"):
        layer(x, ops.prepare_graph(edge_index, 4))

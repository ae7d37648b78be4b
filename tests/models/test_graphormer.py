import pytest
import torch
from torch_geometric.data import Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.loader import DataLoader
from torch_geometric.utils import to_undirected

from pyg_graphattn import use_backend
from pyg_graphattn.models import GAT, Graphormer, PairBudgetSampler
from tests.models.small import chain, inputs, molecule, small_model
from tests.nn.peers import gradients

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("options", [{}, {"norm_first": False}, {"level": "node"}], ids=str)
def test_a_graph_gives_the_same_alone_and_in_a_batch(options, each_backend):
    salt = molecule(4, torch.tensor([[0, 1, 2, 3], [1, 0, 3, 2]]))
    graphs = [molecule(9), molecule(1), molecule(600, chain(600)), salt]
    model = small_model(**options)
    out = model(*inputs(*graphs))
    assert len(out) == (614 if "level" in options else 4)
    torch.testing.assert_close(out, torch.cat([model(*inputs(g)[:3]) for g in graphs]))
    assert all(grad.isfinite().all() for grad in gradients(model, [out], []))


def test_renumbering_atoms_changes_nothing(each_backend):
    model, graph, order = small_model().double(), molecule(20), torch.randperm(20)
    renumbered = Data(graph.x[order], order.argsort()[graph.edge_index], graph.edge_attr)
    torch.testing.assert_close(model(*inputs(renumbered)), model(*inputs(graph)))


def test_backends_and_checkpointing_agree_with_dropout():
    model = small_model(dropout=0.2, attention_dropout=0.2, activation_dropout=0.2).double().train()
    arguments, results = inputs(molecule(9), molecule(14)), []
    for name, model.checkpointing in [("scatter", False), ("native", False), ("native", True)]:
        torch.manual_seed(1)
        with use_backend(name):
            results.append(gradients(model, [model(*arguments)], []))
    assert all(grad.count_nonzero() for grad in results[0])
    torch.testing.assert_close(results[1:], results[:1] * 2)


def test_tells_a_hexagon_from_two_triangles_which_gat_cannot(each_backend):
    x, nodes = torch.ones(6, 1), torch.arange(6)
    rings = [to_undirected(torch.stack([nodes, (nodes + step) % 6])) for step in (1, 2)]
    gat, graphormer = GAT(1, 8, 3).eval(), Graphormer(1, 8, 2, 4, heads=2).eval()
    torch.nn.init.constant_(graphormer.spatial.table[-1], 5)  # The bias of unreachable pairs.
    torch.testing.assert_close(*(gat(x, ring) for ring in rings))
    assert (graphormer(x, rings[0]) - graphormer(x, rings[1])).abs().max() > 1e-3


def test_float_edge_features_are_not_truncated(each_backend):
    model, x, edge_index = Graphormer(2, 8, 2, 1, 2, edge_dim=1).eval(), torch.randn(9, 2), chain(9)
    attr = torch.rand(16, 1)
    assert model(x, edge_index, attr) != model(x, edge_index, attr.floor())


@pytest.mark.parametrize("encoding", ["centrality", "spatial", "edge_encoding"])
def test_encodings_can_be_switched_off(encoding):
    off = dict.fromkeys(["centrality", "spatial", "edge_encoding"], False)
    graph = molecule(9)
    rewired = Data(graph.x, torch.randint_like(graph.edge_index, 9), graph.edge_attr)
    blind, seeing = small_model(**off), small_model(**off | {encoding: True})
    assert torch.equal(blind(*inputs(graph)), blind(*inputs(rewired)))
    assert not torch.equal(seeing(*inputs(graph)), seeing(*inputs(rewired)))


def test_attention_maps_and_radius(each_backend):
    model, arguments = small_model(attention_radius=2), inputs(molecule(3), molecule(6, chain(6)))
    maps = model.attention_maps(*arguments)[1]
    near = (torch.arange(6)[:, None] - torch.arange(6)).abs() <= 2
    assert torch.equal(maps[..., 1:, 1:] > 0, near.expand(2, 3, 6, 6))
    torch.testing.assert_close(maps.sum(-1), torch.ones(2, 3, 7))
    torch.testing.assert_close(model.head(model.embeddings(*arguments)[0]), model(*arguments))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("autocast", [False, True])
def test_half_types(dtype, autocast, device, each_backend):
    model, arguments = small_model(), inputs(molecule(9), molecule(30))
    expected = model(*arguments)
    with torch.autocast(device.type, dtype, enabled=autocast):
        out = (model if autocast else model.to(dtype))(*arguments)
    assert out.dtype == dtype
    torch.testing.assert_close(out.float(), expected, rtol=0, atol=8 * torch.finfo(dtype).eps)
    assert all(grad.isfinite().all() for grad in gradients(model, [out], []))


def test_explainer_with_node_masks():
    model, graph = small_model(), molecule(9)
    config = {"mode": "regression", "task_level": "graph", "return_type": "raw"}
    explainer = Explainer(model, GNNExplainer(epochs=5), "model", config, node_mask_type="object")
    x = model.embed_nodes(graph.x).detach()
    mask = explainer(x, graph.edge_index, edge_attr=graph.edge_attr, embedded=True).node_mask
    assert mask.shape == (9, 1)
    assert mask.count_nonzero() == 9


def test_the_largest_graph_trains_and_one_more_node_is_refused(native):
    model = Graphormer(1, 2, 1, 1, heads=1)
    model(torch.randn(4096, 1), chain(4096)).backward()
    assert model.spatial.table.grad.isfinite().all()
    batch = torch.tensor([0] + [1] * 4097)
    with pytest.raises(ValueError, match=r"graph 1 of the batch has 4,097 nodes.* GB.*'max_nodes'"):
        model(torch.randn(4098, 1), 1 + chain(4097), batch=batch)


@pytest.mark.parametrize(
    ("argument", "at", "value", "error", "message"),
    [
        (0, (2, 1), 5, IndexError, "'x' holds the category 5 in row 2, column 1"),
        (2, (0, 0), -1, IndexError, "'edge_attr' holds the category -1"),
        (1, (1, 0), 5, ValueError, "edge 0 of 'edge_index' joins graph 0 to graph 1"),
        (1, (1, 0), 8, IndexError, "'edge_index' holds the index 8"),
        (3, 0, 1, ValueError, "'batch' must be sorted"),
    ],
)
def test_bad_input(argument, at, value, error, message, each_backend):
    arguments = inputs(molecule(4, chain(4)), molecule(4, chain(4)))
    arguments[argument][at] = value
    with pytest.raises(error, match=message):
        small_model()(*arguments)


def test_presets():
    with torch.device("meta"):
        presets = [preset(1, 1).config for preset in (Graphormer.slim, Graphormer.base)]
    sizes = [(c["num_layers"], c["hidden_channels"], c["heads"]) for c in presets]
    assert sizes == [(12, 80, 8), (12, 768, 32)]


def test_batching_by_pairs_keeps_every_graph():
    sizes = [3, 40, 5, 9, 2, 9, 9, 1]
    sampler = PairBudgetSampler(sizes, max_pairs=200, shuffle=True)
    loader = DataLoader(list(map(molecule, sizes)), batch_sampler=sampler)
    count, batches = len(loader), [batch.ptr.diff().tolist() for batch in loader]
    assert count == len(batches) < len(sizes)
    assert sorted(size for batch in batches for size in batch) == sorted(sizes)
    assert all(batch == [40] or sum((n + 1) ** 2 for n in batch) <= 200 for batch in batches)

"""The layers inside the tools that people wrap around them."""

import copy
import pickle

import pytest
import torch
import torch_geometric.nn as pyg
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from pyg_graphattn import accelerate, nn
from tests.graphs import random_batch, random_edges
from tests.nn.peers import assert_agree, each_layer, gradients, randn, twin_layers


def graph(nodes, edges, dtype=torch.float32):
    return (
        randn(nodes, 4, dtype=dtype),
        random_edges(nodes, nodes, edges),
        randn(edges, 2, dtype=dtype),
    )


DYNAMIC = [
    {0: torch.export.Dim.DYNAMIC},
    {1: torch.export.Dim.DYNAMIC},
    {0: torch.export.Dim.DYNAMIC},
]


@each_layer
def test_compile_whole_and_once_for_all_sizes(name, native):
    torch.compiler.reset()
    ours, theirs = twin_layers(name, 4, 3, 2, edge_dim=2, dtype=torch.float32)
    compiled = torch.compile(ours, fullgraph=True, dynamic=True)
    for nodes, edges, stance in [(9, 30, "default"), (17, 50, "fail_on_recompile")]:
        inputs = graph(nodes, edges)
        with torch.compiler.set_stance(stance):
            assert_agree(
                (compiled, theirs), lambda f, x=inputs: f(*x), inputs[::2], rtol=1e-4, atol=1e-4
            )


@each_layer
def test_export(name, native):
    ours, theirs = twin_layers(name, 4, 3, 2, edge_dim=2, dtype=torch.float32)
    program = torch.export.export(ours, graph(9, 30), dynamic_shapes=DYNAMIC)
    assert "pyg_graphattn.gat" in str(program.graph)
    inputs = graph(17, 50)
    torch.testing.assert_close(program.module()(*inputs), theirs(*inputs))


@each_layer
def test_onnx(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    ours, theirs = twin_layers(name, 4, 3, 2, edge_dim=2, dtype=torch.float32)
    torch.onnx.export(ours.eval(), graph(9, 30), tmp_path / "gat.onnx", dynamic_shapes=DYNAMIC)
    session, inputs = onnxruntime.InferenceSession(tmp_path / "gat.onnx"), graph(17, 50)
    feed = {i.name: x.detach().numpy() for i, x in zip(session.get_inputs(), inputs, strict=True)}
    torch.testing.assert_close(torch.tensor(session.run(None, feed)[0]), theirs(*inputs))


class Wrapper(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv = conv

    def forward(self, x, edge_index):
        return self.conv(x, edge_index).relu()


EDGE_TYPES = [("a", "to", "b"), ("b", "to", "a"), ("a", "to", "a")]


def with_to_hetero(layer, **options):
    return pyg.to_hetero(Wrapper(layer((4, 4), 3, **options)), (["a", "b"], EDGE_TYPES))


def with_hetero_conv(layer, **options):
    return pyg.HeteroConv({kind: layer((4, 4), 3, **options) for kind in EDGE_TYPES})


def in_both(build, name):
    ours, theirs = (build(getattr(module, name)).double() for module in (nn, pyg))
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


@each_layer
@pytest.mark.parametrize("wrap", [with_to_hetero, with_hetero_conv])
def test_heterogeneous_graphs(name, wrap, native):
    x = {"a": randn(5, 4), "b": randn(8, 4)}
    edges = {kind: random_edges(len(x[kind[0]]), len(x[kind[2]]), 20) for kind in EDGE_TYPES}
    models = in_both(lambda layer: wrap(layer, add_self_loops=False), name)
    assert_agree(models, lambda model: model(x, edges).values(), x.values())
    with pytest.raises(ValueError, match="add_self_loops"):
        wrap(getattr(nn, name))


@each_layer
def test_sequential_and_gps(name, native):
    def build(layer):
        steps = [(layer(4, 2, 2), "x, e -> x"), (pyg.GPSConv(4, layer(4, 2, 2)), "x, e, b -> x")]
        return pyg.Sequential("x, e, b", steps)

    x, (edge_index, batch) = randn(12, 4), random_batch([5, 7])
    assert_agree(in_both(build, name), lambda model: model(x, edge_index, batch), [x])


@each_layer
def test_sampled_mini_batches(name, native):
    x, hops = randn(40, 4), [(random_edges(40, 15, 60), 15), (random_edges(15, 4, 16), 4)]

    def run(layer):
        h = x
        for edge_index, targets in hops:  # As samplers order them: the targets come first.
            h = layer((h, h[:targets]), edge_index)
        return h

    assert_agree(twin_layers(name, 4, 2, 2), run, [x])


@each_layer
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_replays_dropout(name, reentrant, native):
    layer, _ = twin_layers(name, 4, 3, 2, dropout=0.5)
    x, edge_index, _ = graph(9, 30, torch.float64)
    grads = []
    for run in (layer, lambda *inputs: checkpoint(layer, *inputs, use_reentrant=reentrant)):
        torch.manual_seed(1)
        x.grad = None
        run(x, edge_index).square().sum().backward()
        grads.append(x.grad)
    assert torch.equal(*grads)


def _distributed_step(rank, folder, layers, shares):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    for layer in layers:
        model = DistributedDataParallel(layer)
        for _ in range(2):  # An unused parameter shows in the second step.
            model.zero_grad()
            model(*shares[rank]).square().sum().backward()
    torch.save([[p.grad for p in layer.parameters()] for layer in layers], folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


def test_distributed_data_parallel(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ours, theirs = zip(
        *(twin_layers(name, 4, 3, 2, edge_dim=2) for name in ("GATConv", "GATv2Conv")), strict=True
    )
    shares = [graph(9, 30, torch.float64), graph(5, 11, torch.float64)]
    torch.multiprocessing.spawn(_distributed_step, (tmp_path, ours, shares), nprocs=2)
    for layer in theirs:
        (sum(layer(*share).square().sum() for share in shares) / 2).backward()
    expected = [[p.grad for p in layer.parameters()] for layer in theirs]
    torch.testing.assert_close([torch.load(tmp_path / f"{k}.pt") for k in (0, 1)], [expected] * 2)


@each_layer
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(name, clone, native):
    ours, theirs = twin_layers(name, 4, 3, 2, edge_dim=2)
    inputs = graph(9, 30, torch.float64)
    assert type(clone(ours)) is type(ours)
    assert_agree((clone(ours), theirs), lambda layer: layer(*inputs), inputs[::2])


@each_layer
def test_accelerate(name, native):
    custom = type(f"Custom{name}", (getattr(pyg, name),), {"__module__": __name__})
    steps = [(getattr(pyg, name)(4, 2, 2), "x, e -> x"), (custom(4, 2), "x, e -> x")]
    model = pyg.Sequential("x, e", steps).double()
    x, edge_index, _ = graph(9, 30, torch.float64)
    parameters, expected = list(model.parameters()), gradients(model, [model(x, edge_index)], [x])
    assert accelerate(model) is model
    assert [type(layer) for layer in model.children()] == [getattr(nn, name), custom]
    assert list(map(id, model.parameters())) == list(map(id, parameters))
    torch.testing.assert_close(gradients(model, [model(x, edge_index)], [x]), expected)

"""Threads, forks and long runs."""

import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from pyg_graphattn import nn, ops
from pyg_graphattn.models import Graphormer
from tests.graphs import random_batch, random_edges, with_degrees
from tests.nn.peers import gradients

pytestmark = pytest.mark.usefixtures("native")


def gat_step(layer, edge_index, nodes):
    module, x = layer(8, 8, 4, edge_dim=2).double(), torch.randn(nodes, 8).double().requires_grad_()
    attr = torch.randn(edge_index.size(1), 2).double()
    return lambda: gradients(module, [module(x, edge_index, attr)], [x])


def graphormer_step():
    model, (edge_index, batch) = (
        Graphormer(4, 16, 1, 1, edge_dim=2).double().eval(),
        random_batch([9, 150, 30]),
    )
    arguments = torch.randn(189, 4), edge_index, torch.randn(edge_index.size(1), 2), batch
    return lambda: gradients(model, [model(*arguments)], [])


STEPS = {
    "gat": lambda: gat_step(nn.GATConv, random_edges(3000, 3000, 30_000), 3000),
    "gat_hub": lambda: gat_step(nn.GATConv, with_degrees([5] * 999 + [20_000], 1000), 1000),
    "gatv2_hub": lambda: gat_step(nn.GATv2Conv, with_degrees([20_000] + [5] * 999, 1000), 1000),
    "graphormer": graphormer_step,
}


@pytest.mark.parametrize("name", STEPS)
def test_any_number_of_threads_and_the_same_bits_for_each(name, request):
    before, step, results = torch.get_num_threads(), STEPS[name](), []
    request.addfinalizer(lambda: torch.set_num_threads(before))
    for threads in (1, 2, 7):
        torch.set_num_threads(threads)
        results.append(step())
        torch.testing.assert_close(step(), results[-1], rtol=0, atol=0)
        torch.testing.assert_close(results[-1], results[0])


@pytest.mark.parametrize("name", STEPS)
def test_calls_from_several_python_threads(name):
    step = STEPS[name]()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: step(), range(8)))
    torch.testing.assert_close(results, [step()] * 8)


def distances(graphs):
    return ops.shortest_paths(*graphs[0]).distance


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_forked_workers_after_the_parent_has_used_its_threads():
    graphs = [random_batch([300, 20]) for _ in range(4)]
    expected = [distances([graph]) for graph in graphs]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = torch.utils.data.DataLoader(graphs, collate_fn=distances, **options)
    torch.testing.assert_close(list(loader), expected)


@pytest.mark.skipif(sys.platform != "linux", reason="asks glibc")
def test_ten_thousand_steps_leak_nothing():
    class Usage(ctypes.Structure):
        _fields_ = (("counts", ctypes.c_size_t * 10),)

    def allocated():
        mallinfo = ctypes.CDLL(None).mallinfo2
        mallinfo.restype = Usage
        counts = mallinfo().counts
        return counts[4] + counts[7]  # In mapped blocks, and in the heap.

    small = random_edges(9, 9, 30)
    model, arguments = Graphormer(1, 4, 1, 1, 2, edge_dim=1), (torch.ones(9), small, torch.ones(30))
    steps = [gat_step(nn.GATConv, small, 9), gat_step(nn.GATv2Conv, small, 9)]
    steps.append(lambda: gradients(model, [model(*arguments)], []))
    for k in range(10_300):
        if k == 300:
            before = allocated()
        steps[k % 3]()
    assert allocated() - before < 100_000  # One leaked tensor per step would be megabytes.

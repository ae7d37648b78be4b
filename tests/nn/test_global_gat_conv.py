import pytest
import torch
import torch_geometric.nn

from pyg_graphattn.nn import GlobalGATConv
from tests.graphs import random_batch
from tests.nn.peers import assert_agree, randn

pytestmark = pytest.mark.usefixtures("device")


def on_complete_graphs(batch, **options):
    ours = GlobalGATConv(4, 3, 2, **options).double()
    theirs = torch_geometric.nn.GATConv(4, 3, 2, **options).double()
    theirs.load_state_dict(ours.state_dict())
    complete = (batch[:, None] == batch).nonzero().t()
    return (ours, theirs), lambda layer, x: layer(x, batch if layer is ours else complete)


@pytest.mark.parametrize("sizes", [[], [1], [30], [5, 0, 1, 17, 2]], ids=len)
@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize(
    "options", [{}, {"concat": False, "negative_slope": 0.0}, {"negative_slope": 1.0}], ids=len
)
def test_equals_pyg_on_the_complete_graph(sizes, scale, options):
    layers, run = on_complete_graphs(random_batch(sizes)[1], **options)
    x = randn(sum(sizes), 4)
    assert_agree(layers, lambda layer: run(layer, scale * x), [x], rtol=1e-7, atol=1e-6)


def test_fp32_with_scores_in_the_hundreds():
    (ours, theirs), run = on_complete_graphs(random_batch([200, 300])[1])
    x = 100 * torch.randn(500, 4)
    expected = run(theirs, x.double())
    assert (run(ours.float(), x) - expected).abs().max() < 1e-4 * expected.abs().max()


def test_one_graphs_nan_stays_in_that_graph():
    layer, x, batch = GlobalGATConv(4, 3, 2), torch.randn(12, 4), random_batch([5, 7])[1]
    x[2] = torch.nan
    torch.testing.assert_close(layer(x, batch)[5:], layer(x[5:]))

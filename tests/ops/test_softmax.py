import pytest
import torch
from torch_geometric.utils import softmax as pyg_softmax

from pyg_graphattn.ops import softmax
from tests.nn.peers import randn

pytestmark = pytest.mark.usefixtures("device", "each_backend")


@pytest.mark.parametrize(
    ("shape", "dim"), [((20,), 0), ((20, 3), 0), ((2, 20, 3), 1), ((3, 20), -1)]
)
@pytest.mark.parametrize("by", ["index", "ptr"])
def test_equals_pyg(shape, dim, by):
    src, grad = randn(*shape), randn(*shape)
    ptr = torch.tensor([0, 0, 7, 8, 8, 20])
    index = torch.randint(9, (20,)) if by == "index" else torch.repeat_interleave(ptr.diff())
    groups = {"index": index} if by == "index" else {"ptr": ptr}
    outs = [softmax(src, dim=dim, **groups), pyg_softmax(src, index, dim=dim)]
    torch.testing.assert_close(*outs)
    torch.testing.assert_close(*(torch.autograd.grad(out, src, grad) for out in outs))


@pytest.mark.parametrize(
    ("groups", "error", "message"),
    [
        ({}, ValueError, "needs 'index' or 'ptr'"),
        ({"index": [0, -1, 1]}, IndexError, "'index' holds the index -1"),
        ({"index": [0, 1]}, ValueError, "'index' must have one row for each of the 3"),
        ({"ptr": [0, 2, 1, 3]}, ValueError, "'ptr' must rise"),
        ({"ptr": [0, 4]}, ValueError, "'ptr' must rise"),
    ],
)
def test_bad_groups(groups, error, message):
    with pytest.raises(error, match=message):
        softmax(torch.randn(3), **{name: torch.tensor(value) for name, value in groups.items()})

import pytest
import torch
from torch_geometric.utils import softmax as pyg_softmax

from pyg_graphattn.ops import softmax
from tests.kernels.twins import assert_matches_twin, each_dtype, features


@pytest.mark.parametrize("by", ["index", "ptr"])
def test_graphs(any_graph, by):
    (_, index), (_, groups) = any_graph
    ptr = torch.searchsorted(index.sort().values, torch.arange(groups + 1))
    arguments = {"index": index, "num_nodes": groups} if by == "index" else {"ptr": ptr}
    src = features(len(index), 3, dtype=torch.float32)
    assert_matches_twin(lambda src: softmax(src, **arguments), [src], torch.float32)


@each_dtype
@pytest.mark.parametrize("columns", [1, 8, 37])
def test_types_and_columns(columns, dtype):
    index, src = torch.randint(9, (60,)), features(60, columns, dtype=dtype)
    assert_matches_twin(lambda src: softmax(src, index), [src], dtype)


def test_extreme_values_give_what_pyg_gives(native):
    inf, nan = torch.inf, torch.nan
    src = torch.tensor([1e4, -1e4, 3e38, -3e38, -inf, 0, -inf, -inf, nan, 1, inf, 1, 0, -100])
    index = torch.arange(len(src)) // 2
    torch.testing.assert_close(softmax(src, index), pyg_softmax(src, index), equal_nan=True)


def test_exponential_is_accurate_over_its_whole_range(native):
    src = torch.stack([torch.zeros(5000), -80 * torch.rand(5000)], 1)
    out = softmax(src.flatten(), ptr=torch.arange(0, 10_001, 2)).view(-1, 2)
    torch.testing.assert_close(out.double(), src.double().softmax(1), rtol=5e-7, atol=0)

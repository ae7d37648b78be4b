import pytest
import torch

from pyg_graphattn.ops.dropout import dropout
from pyg_graphattn.scatter import dropout as twin
from tests.kernels.twins import assert_matches_twin, each_dtype, features, seed


@each_dtype
@pytest.mark.parametrize("p", [0.3, 1.0])
@pytest.mark.parametrize("shape", [(37, 11), (300, 1), (0, 4)])
def test_matches_twin(shape, p, dtype):
    key = seed()
    assert_matches_twin(lambda x: dropout(x, p, key), [features(*shape, dtype=dtype)], dtype)


def test_one_seed_gives_the_cpu_twins_mask_on_any_device(native):
    key, ones = seed(), torch.ones(100, 9)
    with torch.device("cpu"):
        expected = twin.dropout(ones.cpu(), 0.5, key.cpu())
    assert torch.equal(dropout(ones, 0.5, key).cpu(), expected)


def test_masks_are_uniform_and_independent(native):
    ones = torch.ones(20_000, 8)
    kept = torch.cat([dropout(ones, 0.3, torch.tensor(key)) != 0 for key in (1, 2)], 1).double()
    assert (kept.mean(0) - 0.7).abs().max() < 0.015
    with_next_row = torch.cat([kept[1:], kept[:-1]], 1)
    assert (torch.corrcoef(with_next_row.t()) - torch.eye(32)).abs().max() < 0.035

from functools import partial

import pytest
import torch

from pyg_graphattn.ops.attention import attention
from pyg_graphattn.ops.blocks import find_blocks
from pyg_graphattn.scatter import attention as twin
from tests.graphs import random_batch
from tests.kernels.twins import assert_matches_twin, each_dtype, features, scores, seed


def check(sizes, heads, channels, dtype, biased=True, p=0.3):
    blocks = find_blocks(random_batch(sizes)[1], len(sizes))
    bias = scores(blocks.num_pairs, heads, dtype=dtype) if biased else None
    if biased:
        row, column = blocks.pair_index()
        bias[(row != column) & (torch.rand(len(row)) < 0.2)] = -torch.inf
    inputs = [features(sum(sizes), 3, channels, heads, dtype=dtype), bias]
    constants = {"blocks": blocks, "p": p, "seed": seed() if p else None}
    op, reference = (partial(function, **constants) for function in (attention, twin.attention))
    assert_matches_twin(op, inputs, dtype, reference)


@pytest.mark.parametrize("sizes", [[150], [1], [], [0, 32, 0, 33, 1, 31, 0], [3] * 50], ids=len)
def test_batches(sizes):
    check(sizes, 8, 8, torch.float32)


@each_dtype
@pytest.mark.parametrize(("heads", "channels"), [(1, 1), (3, 5), (11, 16), (5, 24), (2, 70)])
def test_types_and_head_sizes(heads, channels, dtype):
    check([5, 1, 18], heads, channels, dtype)


def test_largest_head():
    check([10], 2, 512, torch.float64)


def test_without_bias_or_dropout():
    check([4, 9], 4, 6, torch.float64, biased=False, p=0.0)

"""The raw ops, given structure that no checked input could produce.

The CPU kernels refuse it and the CUDA kernels clamp it. Under a sanitiser, either way must stay in
bounds; and the same call must still work afterwards.
"""

import contextlib

import pytest
import torch

from pyg_graphattn import backend
from pyg_graphattn.ops import shortest_paths
from tests.graphs import random_batch

raw = torch.ops.pyg_graphattn
NODES, PAIRS, EDGES = 30, 500, 560


def gat(offsets, *rows):
    x = torch.ones(NODES, 2, 8, requires_grad=True)
    return x, raw.gat(x, torch.ones(2, 2, 8), None, None, torch.ones(16), *rows, 0.2, 0.0, None)[0]


def gatv2(offsets, *rows):
    x, attr = torch.ones(NODES, 2, 8, requires_grad=True), torch.ones(EDGES, 1, requires_grad=True)
    return x, raw.gatv2_scores(x, x, x[0], attr, x[:1], *rows, 0.2)


def softmax(offsets, ptr, entries, ptr_t, entries_t):
    x = torch.ones(EDGES, 2, requires_grad=True)
    return x, raw.softmax(x, ptr, entries) + raw.softmax(x, ptr_t, entries_t)


def path_encoding(offsets, *rows):
    x = torch.ones(EDGES, 2, 2, requires_grad=True)
    return x, raw.path_encoding(x, offsets, PAIRS, *rows, True)


def attention(offsets, *rows):
    x = torch.ones(NODES, 3, 4, 2, requires_grad=True)
    return x, raw.attention(x, torch.ones(PAIRS, 2), offsets, PAIRS, 0.0, None)[0]


CASES = [(op, k) for op in (gat, gatv2, softmax, path_encoding) for k in (1, 2, 3, 4)]


@pytest.mark.parametrize("value", [-7, 2**31 - 1])
@pytest.mark.parametrize(("op", "argument"), [*CASES, (path_encoding, 0), (attention, 0)])
def test_stays_in_bounds(op, argument, value, device, native):
    def gradient(structure):
        x, out = op(*structure)
        return torch.autograd.grad(out.square().sum(), x)[0]

    paths = shortest_paths(*random_batch([10, 20], degree=20))
    structure = [paths._blocks.offsets, *paths._rows]
    expected = gradient(structure)
    corrupt = [tensor.clone() for tensor in structure]
    corrupt[argument].view(-1)[1::3] = value
    refuses = backend.libraries[device.type].name.startswith("cpu")
    with pytest.raises((ValueError, IndexError)) if refuses else contextlib.nullcontext():
        gradient(corrupt)
    assert torch.equal(gradient(structure), expected)


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (lambda: torch.ones(3, 2), r"'bias' must have shape \[4, 2\], not \[3, 2\]"),
        (lambda: torch.ones(4, 2).double(), "'bias' must have dtype Float, not Double"),
    ],
)
def test_arguments_are_checked(bias, message):
    with pytest.raises(ValueError, match=message):
        raw.attention(torch.ones(2, 3, 4, 2), bias(), torch.tensor([[0, 2], [0, 4]]), 4, 0.0, None)

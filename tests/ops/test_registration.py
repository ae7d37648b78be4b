"""Each op's schema, fake kernel and derivatives, on the arguments that the layers really pass."""

import pytest
import torch

from tests.graphs import random_batch
from tests.nn.peers import randn
from tests.ops.uses import USES, record


@pytest.mark.parametrize("use", USES)
def test_opcheck(use, device, native):
    calls = record(use, randn(7, 4), *random_batch([3, 4]))
    for name in USES[use][1]:
        op, arguments = calls[name]
        copies = [
            x.detach().requires_grad_(x.is_floating_point() and "backward" not in name)
            if isinstance(x, torch.Tensor)
            else x
            for x in arguments
        ]
        torch.library.opcheck(op, copies)


@pytest.mark.parametrize("use", USES)
def test_first_and_second_derivatives(use, device, each_backend):
    x, graph = randn(7, 4), random_batch([3, 4])

    def function(x):
        torch.manual_seed(1)  # The same weights and dropout on each call.
        return USES[use][0](x, *graph)

    # On a GPU, torch's own indexing sums in any order.
    assert torch.autograd.gradcheck(function, x, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(function, x, nondet_tol=1e-12, fast_mode=True)

"""Compares a native op with its scatter twin, which runs in fp64 on the same rounded inputs."""

import pytest
import torch

from pyg_graphattn import use_backend
from pyg_graphattn.scatter.dtypes import accumulator

# Of the largest value in a result. The half types round their outputs, which attention saves.
TOLERANCE = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}

each_dtype = pytest.mark.parametrize("dtype", TOLERANCE, ids=lambda dtype: str(dtype)[6:])


def features(*shape, dtype):
    return torch.randn(shape).to(dtype)


def scores(*shape, dtype):
    return torch.randn(shape, dtype=accumulator(dtype))


def seed():
    return torch.randint(2**62, ())


def assert_matches_twin(op, inputs, dtype, twin=None):
    """In values and in gradients; and a second run must give the same bits."""

    def results(function, name, tensors, grad=None):
        leaves = [None if x is None else x.detach().requires_grad_() for x in tensors]
        with use_backend(name):
            out = function(*leaves)
            grad = torch.randn_like(out) if grad is None else grad.to(out.dtype)
            wanted = [leaf for leaf in leaves if leaf is not None]
            return [out, *torch.autograd.grad(out, wanted, grad, materialize_grads=True)], grad

    actual, grad = results(op, "native", inputs)
    wide = [None if x is None else x.double() for x in inputs]
    expected, _ = results(twin or op, "scatter", wide, grad)
    again, _ = results(op, "native", inputs, grad)
    for ours, theirs, repeated in zip(actual, expected, again, strict=True):
        scale = max(theirs.abs().max().item(), 1) if theirs.numel() else 1
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=TOLERANCE[dtype] * scale)
        assert torch.equal(ours, repeated)

"""Dropout whose mask is recomputed from a seed instead of stored."""

from typing import Any

import torch
from torch import Tensor

from pyg_graphattn import _checks, backend
from pyg_graphattn.ops import _native
from pyg_graphattn.scatter import dropout as twin

_dropout = _native.define("dropout(Tensor x, float p, Tensor seed) -> Tensor")


def draw_seed(p: float, training: bool, device: torch.device) -> tuple[float, Tensor | None]:
    """The ``p`` and ``seed`` for one application of dropout, from torch's generator."""
    _checks.require_probability(p, "dropout")
    if not training or p == 0:
        return 0.0, None
    return float(p), torch.randint(2**62, (), device=device)


def dropout(x: Tensor, p: float, seed: Tensor | None) -> Tensor:
    """Drops elements of the matrix ``x``, with the mask that the attention kernels would use."""
    if seed is None:
        return x
    if not backend.is_native(x.device):
        return twin.dropout(x, p, seed)
    return _call(_native.to_kernel_type(x), p, seed).to(x.dtype)


@torch.library.register_fake(_dropout)
def _(x: Tensor, p: float, seed: Tensor) -> Tensor:
    return x.new_empty(x.shape)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _native.save_arguments(ctx, inputs[1:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return _call(grad, *_native.saved_arguments(ctx)), None, None


_call = _native.differentiable(_dropout, _setup, _backward)

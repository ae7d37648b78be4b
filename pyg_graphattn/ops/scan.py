"""Running sums that restart at each graph.

Subtracting from one long running sum would let one graph's rounding errors and NaNs reach the next.
This adds pairwise instead: linear work, in torch ops that give the same bits on every run.
"""

from typing import Any

import torch
from torch import Tensor

from pyg_graphattn import backend
from pyg_graphattn.ops import _native

_scan = _native.define("segment_cumsum(Tensor values, Tensor segment, bool reverse) -> Tensor")


def segment_cumsum(values: Tensor, segment: Tensor, reverse: bool = False) -> Tensor:
    """Inclusive sums of the rows of ``values`` within each run of equal ``segment``."""
    # As an op, the recursion is hidden from autograd and from torch.compile, which would unroll it.
    return (_compute if backend.is_transforming() else _scan)(values, segment, reverse)


def _compute(values: Tensor, segment: Tensor, reverse: bool) -> Tensor:
    if reverse:
        return _compute(values.flip(0), segment.flip(0), False).flip(0)
    count = values.size(0)
    if count < 2:
        return values.clone(memory_format=torch.contiguous_format)
    continues = (segment[1:] == segment[:-1]).view(-1, *[1] * (values.dim() - 1))
    pairs = values[1::2] + values[:-1:2].where(continues[::2], 0)
    odd = _compute(pairs, segment[1::2], False)
    out = values.clone(memory_format=torch.contiguous_format)
    out[1::2] = odd
    out[2::2] += odd[: (count - 1) // 2].where(continues[1::2], 0)
    return out


_native.library.impl("segment_cumsum", _compute, "CompositeExplicitAutograd")


@torch.library.register_fake(_scan)
def _(values: Tensor, segment: Tensor, reverse: bool) -> Tensor:
    return values.new_empty(values.shape)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _native.save_arguments(ctx, inputs[1:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    segment, reverse = _native.saved_arguments(ctx)
    return _scan(grad, segment, not reverse), None, None


torch.library.register_autograd(_scan, _backward, setup_context=_setup)

"""Biased dot-product attention within each graph of a batch, without padding."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_graphattn.ops import _native
from pyg_graphattn.scatter import attention as twin
from pyg_graphattn.scatter.blocks import Blocks
from pyg_graphattn.scatter.dtypes import accumulator

MAX_CUDA_HEAD_SIZE = 512  # A warp keeps a whole head in its registers.

_ARGUMENTS = f"Tensor qkv, Tensor? bias, Tensor offsets, SymInt pairs, {_native.DROPOUT}"
_attention = _native.define(f"attention({_ARGUMENTS}) -> (Tensor out, Tensor stats)")
_attention_backward = _native.define(
    f"attention_backward(Tensor grad, Tensor out, Tensor stats, {_ARGUMENTS}, bool wants_bias) "
    f"-> (Tensor, Tensor)"
)


def attention(
    qkv: Tensor, bias: Tensor | None, blocks: Blocks, p: float, seed: Tensor | None
) -> Tensor:
    """``dropout(softmax(q k^T / sqrt(channels) + bias)) v`` per graph and head, natively.

    ``GraphormerConv`` chooses between this and propagating over the list of pairs.

    Args:
        qkv: ``[nodes, 3, channels, heads]``; csrc/common/attention.h says why heads come last.
        bias: ``[pairs, heads]``, in the accumulator's type. ``-inf`` masks a pair.

    Returns:
        ``[nodes, channels, heads]``.
    """
    out, _ = _call(_native.to_kernel_type(qkv), bias, blocks.offsets, blocks.num_pairs, p, seed)
    return out.to(qkv.dtype)


@torch.library.register_fake(_attention)
def _(qkv: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    nodes, _parts, channels, heads = qkv.shape
    stats = qkv.new_empty(nodes, 2, heads, dtype=accumulator(qkv.dtype))
    return qkv.new_empty(nodes, channels, heads), stats


@torch.library.register_fake(_attention_backward)
def _(
    grad: Tensor,
    out: Tensor,
    stats: Tensor,
    qkv: Tensor,
    bias: Tensor | None,
    offsets: Tensor,
    pairs: int,
    p: float,
    seed: Tensor | None,
    wants_bias: bool,
) -> tuple[Tensor, Tensor]:
    return qkv.new_empty(qkv.shape), stats.new_empty(pairs if wants_bias else 0, qkv.size(3))


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    _native.save_arguments(ctx, (*output, *inputs))


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    saved = _native.saved_arguments(ctx)
    qkv, bias, offsets, pairs, p, seed = saved[2:]
    if _native.needs_higher_derivatives():
        again = partial(twin.attention, blocks=Blocks(offsets, qkv.size(0), pairs), p=p, seed=seed)
        grad_qkv, grad_bias = _native.twin_gradients(again, (qkv, bias), grad)
    else:
        grad_qkv, grad_bias = _attention_backward(grad, *saved, ctx.needs_input_grad[1])
    return grad_qkv, grad_bias if ctx.needs_input_grad[1] else None, None, None, None, None


_call = _native.differentiable(_attention, _setup, _backward)

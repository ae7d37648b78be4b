"""GATv2's scores, computed edge by edge without an [edges, heads, channels] tensor."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_graphattn.ops import _native
from pyg_graphattn.ops.graph import Graph
from pyg_graphattn.scatter import gat as twin
from pyg_graphattn.scatter.graph import edge_list_of

_ARGUMENTS = (
    f"Tensor x_src, Tensor x_dst, Tensor att, Tensor? edge_attr, Tensor? edge_weight, "
    f"{_native.ROWS}, float slope"
)
_scores = _native.define(f"gatv2_scores({_ARGUMENTS}) -> Tensor")
_scores_backward = _native.define(
    f"gatv2_scores_backward(Tensor grad, {_ARGUMENTS}, bool wants_edge_attr) "
    f"-> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)


def gatv2_scores(
    x_src: Tensor,
    x_dst: Tensor,
    att: Tensor,
    edge_attr: Tensor | None,
    edge_weight: Tensor | None,
    graph: Graph,
    slope: float,
) -> Tensor:
    """``att . leaky_relu(x_src[j] + x_dst[i] + edge_attr[ji] @ edge_weight)`` per edge and head.

    Args:
        x_src: ``[sources, heads, channels]``.
        x_dst: ``[targets, heads, channels]``.
        att: ``[heads, channels]``. This and the rest are in the accumulator's type.
        edge_attr: ``[edges + added loops, edge_dim]``.
        edge_weight: ``[edge_dim, heads, channels]``.
    """
    if graph.rows is None:
        edges = graph.edge_list()
        return twin.gatv2_scores(x_src, x_dst, att, edge_attr, edge_weight, edges, slope)
    x_src, x_dst = _native.to_kernel_type(x_src), _native.to_kernel_type(x_dst)
    padded = [_native.pad_channels(tensor, x_src) for tensor in (x_src, x_dst, att)]
    return _call(*padded, edge_attr, _native.pad_channels(edge_weight, x_src), *graph.rows, slope)


@torch.library.register_fake(_scores)
def _(
    x_src: Tensor,
    x_dst: Tensor,
    att: Tensor,
    edge_attr: Any,
    edge_weight: Any,
    ptr: Tensor,
    entries: Tensor,
    *_: Any,
) -> Tensor:
    return att.new_empty(entries.size(0), att.size(0))


@torch.library.register_fake(_scores_backward)
def _(
    grad: Tensor, x_src: Tensor, x_dst: Tensor, att: Tensor, edge_attr: Tensor | None, *rest: Any
) -> tuple[Tensor, ...]:
    edge_dim, wants_edge_attr = 0 if edge_attr is None else edge_attr.size(1), rest[-1]
    return (
        x_src.new_empty(x_src.shape),
        x_dst.new_empty(x_dst.shape),
        att.new_empty(att.shape),
        att.new_empty(grad.size(0) if wants_edge_attr else 0, edge_dim),
        att.new_empty(edge_dim, *att.shape),
    )


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    _native.save_arguments(ctx, inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    saved = _native.saved_arguments(ctx)
    *inputs, ptr, entries, _ptr_t, _entries_t, slope = saved
    if _native.needs_higher_derivatives():
        again = partial(twin.gatv2_scores, edges=edge_list_of(ptr, entries), slope=slope)
        grads = _native.twin_gradients(again, inputs, grad)
    else:
        results = _scores_backward(grad, *saved, ctx.needs_input_grad[3])
        grads = [
            g if needed else None for g, needed in zip(results, ctx.needs_input_grad, strict=False)
        ]
    return *grads, *[None] * 5


_call = _native.differentiable(_scores, _setup, _backward)

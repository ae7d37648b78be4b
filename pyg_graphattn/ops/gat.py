"""Fused GAT attention: scores, softmax, dropout and weighted sum, with nothing stored per edge."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyg_graphattn.ops import _native
from pyg_graphattn.ops.dropout import dropout
from pyg_graphattn.ops.graph import Graph
from pyg_graphattn.ops.softmax import softmax
from pyg_graphattn.scatter import gat as twin
from pyg_graphattn.scatter.dtypes import accumulator
from pyg_graphattn.scatter.graph import edge_list_of

_ARGUMENTS = (
    f"Tensor x, Tensor? att, Tensor? score_dst, Tensor? score_edge, Tensor? bias, "
    f"{_native.ROWS}, float slope, {_native.DROPOUT}"
)
_gat = _native.define(
    f"gat({_ARGUMENTS}) -> (Tensor out, Tensor sums, Tensor projected, Tensor stats)"
)
_gat_backward = _native.define(
    f"gat_backward(Tensor grad, Tensor sums, Tensor projected, Tensor stats, {_ARGUMENTS}) "
    f"-> (Tensor, Tensor, Tensor, Tensor, Tensor)"
)


def gat(
    x: Tensor,
    att: Tensor | None,
    score_dst: Tensor | None,
    score_edge: Tensor | None,
    graph: Graph,
    slope: float,
    p: float,
    seed: Tensor | None,
    bias: Tensor | None = None,
) -> Tensor:
    """Sums each target's sources, weighted by a softmax of the LeakyReLU of their scores.

    The score of an edge is the sum of the terms that are given, all in the accumulator's type.

    Args:
        x: ``[sources, heads, channels]``.
        att: ``[1 or 2, heads, channels]``. Its first row scores the source's ``x``; the second
            scores the target's, if sources and targets are the same nodes.
        score_dst: ``[targets, heads]``, in place of that second row.
        score_edge: ``[edges + added loops, heads]``.
        bias: ``[heads * channels]``.

    Returns:
        ``[targets, heads * channels]``. Without a bias, backward may need this very tensor, so it
        must not be changed in place.
    """
    if graph.rows is None:
        return twin.gat(x, att, score_dst, score_edge, bias, graph.edge_list(), slope, p, seed)
    features = _native.to_kernel_type(x)
    padded = _native.pad_channels(features, features)
    att = _native.pad_channels(att, features)
    if padded is not features and bias is not None:
        bias = _native.pad_channels(bias.view(x.shape[1:]), features).flatten()
    out = _call(padded, att, score_dst, score_edge, bias, *graph.rows, slope, p, seed)[0]
    if padded is not features:
        out = out.view(out.size(0), *padded.shape[1:])[..., : x.size(2)].flatten(1)
    return out.to(x.dtype)


def gat_weights(
    x: Tensor,
    att: Tensor | None,
    score_dst: Tensor | None,
    score_edge: Tensor | None,
    graph: Graph,
    slope: float,
    p: float,
    seed: Tensor | None,
) -> Tensor:
    """The ``[edges, heads]`` weights that :func:`gat` applies, given the same arguments."""
    edges = graph.edge_list()
    logits = twin.logits(x, att, score_dst, score_edge, edges, slope)
    return dropout(softmax(logits, edges.target, num_nodes=edges.num_targets + 1), p, seed)


@torch.library.register_fake(_gat)
def _(
    x: Tensor,
    att: Tensor | None,
    score_dst: Any,
    score_edge: Any,
    bias: Tensor | None,
    ptr: Tensor,
    entries: Tensor,
    ptr_t: Tensor,
    *_: Any,
) -> tuple[Tensor, ...]:
    sources, heads, channels = x.shape
    targets, dtype = ptr.size(0) - 1, accumulator(x.dtype)
    keeps_sums = (bias is not None or dtype != x.dtype) and ptr_t.size(0) > 0
    return (
        x.new_empty(targets, heads * channels),
        x.new_empty(targets if keeps_sums else 0, heads * channels, dtype=dtype),
        x.new_empty(0 if att is None else att.size(0), sources, heads, dtype=dtype),
        x.new_empty(targets, 2, heads, dtype=dtype),
    )


@torch.library.register_fake(_gat_backward)
def _(
    grad: Tensor,
    sums: Tensor,
    projected: Tensor,
    stats: Tensor,
    x: Tensor,
    att: Tensor | None,
    score_dst: Tensor | None,
    score_edge: Tensor | None,
    bias: Tensor | None,
    ptr: Tensor,
    entries: Tensor,
    *_: Any,
) -> tuple[Tensor, ...]:
    return (
        x.new_empty(x.shape),
        stats.new_empty(projected.size(0), *x.shape[1:]),
        stats.new_empty(0 if score_dst is None else score_dst.size(0), x.size(1)),
        stats.new_empty(entries.size(0), 0 if score_edge is None else x.size(1)),
        stats.new_empty(0 if bias is None else bias.size(0)),
    )


def _setup(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    out, sums, projected, stats = output
    ctx.mark_non_differentiable(sums, projected, stats)
    ctx.set_materialize_grads(False)
    bias = inputs[4]
    if bias is None and out.dtype == sums.dtype:
        sums = out
    _native.save_arguments(ctx, (sums, projected, stats, *inputs))


def _backward(ctx: Any, grad: Tensor | None, *_: Any) -> tuple[Tensor | None, ...]:
    saved = _native.saved_arguments(ctx)
    *inputs, ptr, entries, _ptr_t, _entries_t, slope, p, seed = saved[3:]
    if grad is None:
        grads: list[Tensor | None] = [None] * len(inputs)
    elif _native.needs_higher_derivatives():
        again = partial(twin.gat, edges=edge_list_of(ptr, entries), slope=slope, p=p, seed=seed)
        grads = _native.twin_gradients(again, inputs, grad)
    else:
        results = _gat_backward(grad, *saved)
        grads = [None if x is None else g for x, g in zip(inputs, results, strict=True)]
    return *grads, *[None] * 7


_call = _native.differentiable(_gat, _setup, _backward)

"""The mean of per-edge, per-hop values along shortest paths, without storing any path."""

from typing import Any

import torch
from torch import Tensor

from pyg_graphattn import backend
from pyg_graphattn.ops import _native
from pyg_graphattn.ops.paths import ShortestPaths
from pyg_graphattn.scatter import paths as twin
from pyg_graphattn.scatter.dtypes import widen

_encode = _native.define(
    f"path_encoding(Tensor table, Tensor offsets, SymInt pairs, {_native.ROWS}, bool single_path) "
    f"-> Tensor"
)
_encode_backward = _native.define(
    f"path_encoding_backward(Tensor grad, SymInt max_hops, Tensor offsets, {_native.ROWS}, "
    f"bool single_path) -> Tensor"
)


def path_encoding(table: Tensor, paths: ShortestPaths, single_path: bool) -> Tensor:
    """Per pair, the mean of ``table[edge, hop]`` over the first hops of its shortest paths.

    Args:
        table: ``[edges, max_hops, heads]``. It is small, so half types are simply widened.
        single_path: Take the one path that Floyd-Warshall finds, instead of all of them.

    Returns:
        ``[pairs, heads]`` in the accumulator's type; zero where there is no path.
    """
    table = widen(table if paths._directed else table.repeat(2, 1, 1))
    blocks, rows = paths._blocks, paths._rows
    if not backend.is_native(table.device):
        return torch.compiler.disable(twin.path_encoding)(table, blocks, rows, single_path)
    return _encode(table, blocks.offsets, blocks.num_pairs, *rows, single_path)


@torch.library.register_fake(_encode)
def _(table: Tensor, offsets: Tensor, pairs: int, *_: Any) -> Tensor:
    return table.new_empty(pairs, table.size(2))


@torch.library.register_fake(_encode_backward)
def _(
    grad: Tensor, max_hops: int, offsets: Tensor, ptr: Tensor, entries: Tensor, *_: Any
) -> Tensor:
    return grad.new_empty(entries.size(0), max_hops, grad.size(1))


# The op is linear, so it and its backward are each other's derivatives, to any order.


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    table, offsets, _pairs, *rest = inputs
    _native.save_arguments(ctx, (table.size(1), offsets, *rest))


def _setup_backward(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    grad, _max_hops, offsets, *rest = inputs
    _native.save_arguments(ctx, (offsets, grad.size(0), *rest))


def _derivative(op: Any) -> Any:
    return lambda ctx, grad: (op(grad, *_native.saved_arguments(ctx)), *[None] * 7)


torch.library.register_autograd(_encode, _derivative(_encode_backward), setup_context=_setup)
torch.library.register_autograd(
    _encode_backward, _derivative(_encode), setup_context=_setup_backward
)

"""The sparse neighbour softmax."""

import math
from typing import Any

import torch
from torch import Tensor
from torch_geometric.index import ptr2index
from torch_geometric.utils import scatter

from pyg_graphattn import _checks, backend
from pyg_graphattn.ops import _native
from pyg_graphattn.ops.graph import compress
from pyg_graphattn.scatter import softmax as twin
from pyg_graphattn.scatter.dtypes import widen
from pyg_graphattn.scatter.graph import BLAME_INDEX, edge_list_of

_softmax = _native.define("softmax(Tensor src, Tensor ptr, Tensor? entries) -> Tensor")
_softmax_backward = _native.define(
    "softmax_backward(Tensor grad, Tensor out, Tensor ptr, Tensor? entries) -> Tensor"
)


def softmax(
    src: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    num_nodes: int | None = None,
    dim: int = 0,
) -> Tensor:
    """The softmax within each group of ``src``, as :func:`torch_geometric.utils.softmax`.

    Args:
        src: The values.
        index: The group of each element along ``dim``, in any order.
        ptr: For sorted groups, where each starts, and lastly their end. Used if both are given.
        num_nodes: The number of groups, if known.
        dim: The dimension to normalise along.
    """
    if not src.is_floating_point():
        raise ValueError(f"'src' must hold floating-point numbers, not {src.dtype}")
    _checks.require_same_device(src=src, index=index, ptr=ptr)
    moved = src.movedim(dim, 0)
    values = moved.reshape(moved.size(0), math.prod(moved.shape[1:]))
    if ptr is not None:
        out = _by_ptr(values, ptr)
    elif index is not None:
        out = _by_index(values, index, num_nodes)
    else:
        raise ValueError("softmax needs 'index' or 'ptr'")
    return out.to(src.dtype).view(moved.shape).movedim(0, dim)


def _as_vector(index: Tensor, name: str) -> Tensor:
    _checks.require_index(index, name)
    if index.dim() != 1:
        raise ValueError(f"'{name}' must have one dimension, but has shape {list(index.shape)}")
    return (index.as_tensor() if hasattr(index, "as_tensor") else index).long()


def _by_ptr(values: Tensor, ptr: Tensor) -> Tensor:
    ptr = _as_vector(ptr, "ptr")
    native, count = backend.is_native(values.device), values.size(0)
    if not (native and ptr.is_cpu) and _checks.can_read_values(ptr):
        error = ValueError(f"'ptr' must rise from 0 to the number of entries, {count}")
        if ptr.numel() == 0:
            raise error
        failed = torch.cat([ptr[:1] != 0, ptr.diff() < 0, ptr[-1:] != count])
        _checks.verify([_checks.Check(failed, lambda _: error)])
    if native:
        return _call(_native.to_kernel_type(values), ptr, None)
    return twin.softmax_sorted(values, ptr)


def _by_index(values: Tensor, index: Tensor, groups: int | None) -> Tensor:
    index = _as_vector(index, "index")
    _checks.require_rows(index, values.size(0), "index", "elements of 'src'")
    if groups is None:
        groups = max(int(index.max()) + 1, 0) if index.numel() else 0
    if backend.is_native(values.device):
        rows = compress(index, index, (groups, groups), False, False, BLAME_INDEX)
        return _call(_native.to_kernel_type(values), rows.ptr, rows.entries)
    if _checks.can_read_values(index):
        _checks.verify([_checks.in_range(index, groups, "index")])
    return twin.softmax(values, index, groups)


@torch.library.register_fake(_softmax)
@torch.library.register_fake(_softmax_backward)
def _(values: Tensor, *_: Any) -> Tensor:
    return values.new_empty(values.shape)


def _setup(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output, *inputs[1:])


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    out, ptr, entries = ctx.saved_tensors
    if not _native.needs_higher_derivatives():
        return _softmax_backward(grad, out, ptr, entries), None, None
    index = ptr2index(ptr, out.size(0)) if entries is None else edge_list_of(ptr, entries).target
    mean = scatter(widen(grad) * out, index, 0, ptr.numel() - 1)
    return (out * (grad - mean[index])).to(out.dtype), None, None


_call = _native.differentiable(_softmax, _setup, _backward)

"""Argument checks. Those that read tensors' values are batched, as each read stalls a GPU."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor


class Check(NamedTuple):
    failed: Tensor  # Boolean; any true element is a failure.
    error: Callable[[int], Exception]  # Takes the flat position of the first failure.


def verify(checks: Sequence[Check], *values: Tensor) -> list[int]:
    """Raises the first failed check's error, and returns the scalar ``values``, in one read."""
    scalars = [check.failed.any() for check in checks] + list(values)
    results = torch.stack([scalar.long() for scalar in scalars]).tolist()
    for check, failed in zip(checks, results, strict=False):
        if failed:
            raise check.error(int(check.failed.flatten().nonzero()[0]))
    return results[len(checks) :]


def in_range(index: Tensor, size: int, name: str) -> Check:
    return Check(
        (index < 0) | (index >= size),
        lambda at: IndexError(
            f"'{name}' holds the index {int(index.flatten()[at])}, outside [0, {size})"
        ),
    )


def can_read_values(tensor: Tensor) -> bool:
    """False while tracing or under vmap, where indexing is left to raise its own errors."""
    return not (
        tensor.is_meta
        or torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch._C._functorch.is_batchedtensor(tensor)
    )


def require_index(index: Tensor, name: str) -> None:
    if not isinstance(index, Tensor):
        raise TypeError(f"'{name}' must be a tensor, not {type(index).__name__}")
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise ValueError(f"'{name}' must hold integers, not {index.dtype}")


def require_edge_index(edge_index: Tensor) -> None:
    require_index(edge_index, "edge_index")
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        hint = "; transpose it" if edge_index.dim() == 2 and edge_index.size(1) == 2 else ""
        raise ValueError(
            f"'edge_index' must have shape [2, edges], not {list(edge_index.shape)}{hint}"
        )


def require_rows(tensor: Tensor, rows: int, name: str, of: str) -> None:
    if tensor.dim() == 0 or tensor.size(0) != rows:
        raise ValueError(
            f"'{name}' must have one row for each of the {rows} {of}, "
            f"but has shape {list(tensor.shape)}"
        )


def require_same_device(**tensors: Tensor | None) -> None:
    given = [(name, tensor.device) for name, tensor in tensors.items() if tensor is not None]
    for name, device in given[1:]:
        if device != given[0][1]:
            raise ValueError(f"'{name}' is on {device}, but '{given[0][0]}' is on {given[0][1]}")


def require_probability(p: float, name: str) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"'{name}' must be between 0 and 1, not {p}")

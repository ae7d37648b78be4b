from typing import TypeVar

import torch
from torch import Tensor

MaybeTensor = TypeVar("MaybeTensor", Tensor, Tensor | None)


def accumulator(dtype: torch.dtype) -> torch.dtype:
    """The type of scores and sums for features of type ``dtype``."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def widen(tensor: MaybeTensor, features: torch.dtype | None = None) -> MaybeTensor:
    """``tensor`` as the accumulator of ``features``, or of its own type."""
    return None if tensor is None else tensor.to(accumulator(features or tensor.dtype))

"""The generator of csrc/common/dropout.h, bit for bit."""

import math

import torch
from torch import Tensor

from pyg_graphattn.scatter.dtypes import widen

_BITS = 24
_LOW = 2**32 - 1


def _signed(constant: int) -> int:
    return constant - 2**64


def _fold(bits: Tensor, shift: int) -> Tensor:
    """``bits ^ (bits >> shift)``, as if ``bits`` were unsigned."""
    return bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))


def dropout(x: Tensor, p: float, seed: Tensor | None) -> Tensor:
    """Drops elements of the matrix ``x`` by their row and column."""
    if seed is None or p == 0:
        return x
    key = seed + torch.arange(x.size(0), device=x.device)[:, None] * _signed(0x9E3779B97F4A7C15)
    key = _fold(key, 30) * _signed(0xBF58476D1CE4E5B9)
    key = _fold(_fold(key, 27) * _signed(0x94D049BB133111EB), 31)
    bits = (torch.arange(x.size(1), device=x.device) * 0x9E3779B9 + key) & _LOW
    bits = ((bits ^ (bits >> 16)) * 0x7FEB352D + (key >> 32)) & _LOW
    bits = ((bits ^ (bits >> 15)) * 0x846CA68B) & _LOW
    kept = bits >> (32 - _BITS) >= math.ceil(p * 2**_BITS)
    return (widen(x) * kept * (1 / (1 - p) if p < 1 else 0)).to(x.dtype)

"""Input layers for categorical and for float features, with the same interface."""

from collections.abc import Sequence

import torch
from torch import Tensor

from pyg_graphattn import _checks

_MAX_MULTI_HOT = 256  # Up to this many rows, a matrix product beats looking each column up.


def _as_columns(x: Tensor, columns: int, name: str) -> Tensor:
    x = x[:, None] if x.dim() == 1 else x
    if x.dim() != 2 or x.size(1) != columns:
        raise ValueError(f"'{name}' must have {columns} columns, but has shape {list(x.shape)}")
    return x


class CategoricalFeatures(torch.nn.Module):
    """Sums one learned vector per column. ``forward`` trusts that ``checks`` were verified."""

    sizes: Tensor
    starts: Tensor

    def __init__(self, vocabulary: Sequence[int], channels: int, name: str) -> None:
        super().__init__()
        if not vocabulary or min(vocabulary) < 1:
            raise ValueError(f"the vocabulary sizes of '{name}' must be positive: {vocabulary}")
        self.name = name
        sizes = torch.tensor(list(vocabulary))
        self.register_buffer("sizes", sizes, persistent=False)
        self.register_buffer("starts", sizes.cumsum(0) - sizes, persistent=False)
        self.weight = torch.nn.Parameter(torch.empty(sum(vocabulary), channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.1)

    def checks(self, x: Tensor) -> list[_checks.Check]:
        if x.is_floating_point():
            raise ValueError(
                f"'{self.name}' is {x.dtype}, but the model was built for integer categories; "
                f"for float features, give their number instead of a list of vocabulary sizes"
            )
        x = _as_columns(x, len(self.sizes), self.name)

        def error(at: int) -> Exception:
            row, column = divmod(at, x.size(1))
            return IndexError(
                f"'{self.name}' holds the category {int(x[row, column])} in row {row}, column "
                f"{column}, whose vocabulary is [0, {int(self.sizes[column])})"
            )

        return [_checks.Check((x < 0) | (x >= self.sizes), error)]

    def forward(self, x: Tensor) -> Tensor:
        index = _as_columns(x, len(self.sizes), self.name) + self.starts
        if len(self.weight) > _MAX_MULTI_HOT:
            return torch.nn.functional.embedding(index, self.weight).sum(1)
        multi_hot = self.weight.new_zeros(x.size(0), len(self.weight)).scatter_(1, index, 1)
        with torch.autocast(x.device.type, enabled=False):  # As for any other embedding.
            return multi_hot @ self.weight


class FloatFeatures(torch.nn.Linear):
    def __init__(self, in_channels: int, channels: int, name: str) -> None:
        super().__init__(in_channels, channels)
        self.name = name

    def checks(self, x: Tensor) -> list[_checks.Check]:
        _as_columns(x, self.in_features, self.name)
        return []

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_as_columns(x, self.in_features, self.name).to(self.weight.dtype))

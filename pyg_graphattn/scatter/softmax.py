"""The neighbour softmax, summed in fp32."""

import torch_geometric.typing
import torch_geometric.utils
from torch import Tensor
from torch_geometric.index import ptr2index

from pyg_graphattn.scatter.dtypes import widen


def softmax(src: Tensor, index: Tensor, groups: int) -> Tensor:
    return torch_geometric.utils.softmax(widen(src), index, None, groups).to(src.dtype)


def softmax_sorted(src: Tensor, ptr: Tensor) -> Tensor:
    # torch-scatter's segment sums need no index, but have no second derivative.
    if torch_geometric.typing.WITH_TORCH_SCATTER and not src.requires_grad:
        return torch_geometric.utils.softmax(widen(src), None, ptr).to(src.dtype)
    return softmax(src, ptr2index(ptr, src.size(0)), ptr.numel() - 1)

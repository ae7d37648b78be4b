import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_graphattn.nn import GraphormerConv
from pyg_graphattn.ops.dropout import draw_seed, dropout
from pyg_graphattn.scatter.blocks import Blocks


class Dropout(torch.nn.Dropout):
    """Dropout for matrices that stores no mask. On a CPU, torch's is slower than a linear layer."""

    def forward(self, x: Tensor) -> Tensor:
        return dropout(x, *draw_seed(self.p, self.training, x.device))


class GraphormerBlock(torch.nn.Module):
    """Attention, then a feed-forward network, each with a residual connection and a LayerNorm."""

    def __init__(
        self,
        channels: int,
        ffn_channels: int,
        heads: int,
        norm_first: bool,
        dropout: float,
        attention_dropout: float,
        activation_dropout: float,
    ) -> None:
        super().__init__()
        self.norm_first = norm_first
        self.conv = GraphormerConv(channels, heads, attention_dropout)
        self.conv_norm = torch.nn.LayerNorm(channels)
        self.lin1 = torch.nn.Linear(channels, ffn_channels)
        self.lin2 = torch.nn.Linear(ffn_channels, channels)
        self.ffn_norm = torch.nn.LayerNorm(channels)
        self.dropout = Dropout(dropout)
        self.activation_dropout = Dropout(activation_dropout)

    def forward(self, x: Tensor, blocks: Blocks, bias: Tensor) -> Tensor:
        x = x + self.dropout(self.conv(self._before(self.conv_norm, x), blocks, bias))
        x = self._after(self.conv_norm, x)
        hidden = self.activation_dropout(F.gelu(self.lin1(self._before(self.ffn_norm, x))))
        return self._after(self.ffn_norm, x + self.dropout(self.lin2(hidden)))

    def attention_weights(self, x: Tensor, blocks: Blocks, bias: Tensor) -> Tensor:
        x = self._before(self.conv_norm, x)
        return self.conv(x, blocks, bias, return_attention_weights=True)[1]

    def _before(self, norm: torch.nn.Module, x: Tensor) -> Tensor:
        return norm(x) if self.norm_first else x

    def _after(self, norm: torch.nn.Module, x: Tensor) -> Tensor:
        return x if self.norm_first else norm(x)

"""Attention layers and Graphormer's structural encodings."""

from pyg_graphattn.nn.encodings import CentralityEncoding, EdgeEncoding, SpatialEncoding
from pyg_graphattn.nn.gat_conv import GATConv
from pyg_graphattn.nn.gatv2_conv import GATv2Conv
from pyg_graphattn.nn.global_gat_conv import GlobalGATConv
from pyg_graphattn.nn.graphormer_conv import GraphormerConv

__all__ = [
    "CentralityEncoding",
    "EdgeEncoding",
    "GATConv",
    "GATv2Conv",
    "GlobalGATConv",
    "GraphormerConv",
    "SpatialEncoding",
]

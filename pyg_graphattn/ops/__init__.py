"""Graph operations that choose between the native kernels and their scatter twins."""

from pyg_graphattn.ops import attention, dropout, gat, gatv2, path_encoding, scan  # noqa: F401
from pyg_graphattn.ops.graph import Graph, prepare_graph
from pyg_graphattn.ops.paths import ShortestPaths, shortest_paths
from pyg_graphattn.ops.softmax import softmax

__all__ = ["Graph", "ShortestPaths", "prepare_graph", "shortest_paths", "softmax"]

"""Prepared graphs: an edge list together with the compressed rows that kernels walk."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric import EdgeIndex

from pyg_graphattn import _checks, backend
from pyg_graphattn.ops import _native
from pyg_graphattn.scatter import graph as twin
from pyg_graphattn.scatter.graph import BLAME_EDGE_INDEX, EdgeList, Rows

_build_graph = _native.define(
    "build_graph(Tensor source, Tensor target, SymInt sources, SymInt targets, bool loops, "
    "bool transpose, int blame) -> (Tensor, Tensor, Tensor, Tensor)",
    torch.Tag.cudagraph_unsafe,  # It reads the result of its range check.
)
# The CPU library has a counting sort; on a GPU, torch's radix sort in the twin is the kernel.
_native.library.impl("build_graph", twin.build_graph, "CompositeExplicitAutograd")


class Graph(NamedTuple):
    """The result of :func:`prepare_graph`. Its fields are internal."""

    edge_index: Tensor
    size: tuple[int, int]
    loops: bool
    rows: Rows | None  # None on the scatter path.

    def edge_list(self) -> EdgeList:
        return twin.edge_list(self.edge_index[0], self.edge_index[1], self.size, self.loops)


def prepare_graph(
    edge_index: Tensor, size: int | tuple[int, int], add_self_loops: bool = True
) -> Graph:
    """Checks and sorts a graph once, for GAT layers to take in place of ``edge_index``.

    A layer given the result never waits for the GPU, unless it returns its attention weights, so it
    can be captured in a CUDA graph.

    Args:
        edge_index: ``[2, edges]``, in any order. Prepare it again if you change it.
        size: The number of nodes, or of sources and targets.
        add_self_loops: Must match the layers' argument of that name.
    """
    size = (size[0], size[1]) if isinstance(size, (tuple, list)) else (size, size)
    return make_graph(edge_index, size, add_self_loops, transpose=True)


def make_graph(
    edge_index: Tensor | Graph, size: tuple[int, int], loops: bool, transpose: bool
) -> Graph:
    """A graph for the current backend. Only a backward pass needs it transposed."""
    rows = None
    if isinstance(edge_index, Graph):
        if edge_index.size != size or edge_index.loops != loops:
            raise ValueError(
                f"the graph was prepared with size {edge_index.size} and "
                f"add_self_loops={edge_index.loops}, but is used with {size} and {loops}"
            )
        rows, edge_index = edge_index.rows, edge_index.edge_index
    edge_index = plain(edge_index)
    source, target = edge_index[0], edge_index[1]
    if not (backend.is_native(edge_index.device) and _fits_kernels(source.numel() + max(size))):
        check_range(edge_index, size)
        return Graph(edge_index, size, loops, None)
    rows = rows or compress(source, target, size, loops, transpose, BLAME_EDGE_INDEX)
    return Graph(edge_index, size, loops, rows)


def plain(edge_index: Tensor) -> Tensor:
    """A checked ``edge_index`` as an ordinary int32 or int64 tensor."""
    _checks.require_edge_index(edge_index)
    if isinstance(edge_index, EdgeIndex):
        edge_index = edge_index.as_tensor()
    return edge_index if edge_index.dtype == torch.int32 else edge_index.long()


def check_range(edge_index: Tensor, size: tuple[int, int]) -> None:
    if _checks.can_read_values(edge_index):
        _checks.verify([_checks.in_range(edge_index[k], size[k], "edge_index") for k in (0, 1)])


def compress(
    source: Tensor, target: Tensor, size: tuple[int, int], loops: bool, transpose: bool, blame: int
) -> Rows:
    return Rows(*_build_graph(source, target, size[0], size[1], loops, transpose, blame))


def _fits_kernels(count: int) -> bool:
    # Comparing a traced size would restrict an exported program; the op then checks for itself.
    if torch.compiler.is_compiling() or count < 2**31 - 1:
        return True
    backend.allow_fallback("the kernels number edges with 32 bits, and the graph has too many")
    return False


@torch.library.register_fake(_build_graph)
def _(
    source: Tensor,
    target: Tensor,
    sources: int,
    targets: int,
    loops: bool,
    transpose: bool,
    blame: int,
) -> tuple[Tensor, ...]:
    count = source.size(0) + (torch.sym_min(sources, targets) if loops else 0)
    return (
        source.new_empty(targets + 1, dtype=torch.int64),
        source.new_empty(count, 2, dtype=torch.int32),
        source.new_empty(sources + 1 if transpose else 0, dtype=torch.int64),
        source.new_empty(count if transpose else 0, 2, dtype=torch.int32),
    )

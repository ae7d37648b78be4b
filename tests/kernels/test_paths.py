import pytest
import torch
from torch_geometric.utils import to_dense_adj

from pyg_graphattn.ops import shortest_paths
from pyg_graphattn.ops.path_encoding import path_encoding
from tests.graphs import random_batch
from tests.kernels.twins import assert_matches_twin, each_dtype, scores

# CUDA searches graphs of up to 128 nodes in shared memory.
each_batch = pytest.mark.parametrize("sizes", [[], [1], [7, 0, 1, 40], [128, 3, 129]], ids=len)


@each_batch
@pytest.mark.parametrize("directed", [False, True])
def test_distances_are_scipys(sizes, directed, each_backend):
    shortest_path = pytest.importorskip("scipy.sparse.csgraph").shortest_path
    edge_index, batch = random_batch(sizes, degree=1.5)
    paths = shortest_paths(edge_index, batch, directed=directed)
    dense = to_dense_adj(edge_index, max_num_nodes=sum(sizes))[0].cpu().numpy()
    expected = torch.tensor(shortest_path(dense, directed=directed, unweighted=True))
    assert len(paths.distance) == sum(size * size for size in sizes)
    assert torch.equal(
        paths.distance, expected.nan_to_num(posinf=-1)[tuple(paths.pair_index())].int()
    )


def check(sizes, heads, max_hops, single_path, dtype):
    edge_index, batch = random_batch(sizes, degree=3)
    assert_matches_twin(
        lambda table: path_encoding(table, shortest_paths(edge_index, batch), single_path),
        [scores(edge_index.size(1), max_hops, heads, dtype=dtype)],
        dtype,
    )


@each_batch
@pytest.mark.parametrize("single_path", [False, True])
def test_encoding_of_batches(sizes, single_path):
    check(sizes, 2, 3, single_path, torch.float32)


@each_dtype
@pytest.mark.parametrize(("heads", "max_hops"), [(1, 1), (8, 20), (37, 2)])
def test_encoding_types_and_sizes(heads, max_hops, dtype):
    check([12, 5], heads, max_hops, False, dtype)


def test_more_paths_than_fp64_can_count(native):
    nodes, parallel = 220, 32  # A chain with 32^219 = 2^1095 paths from end to end.
    chain = torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)])
    table = torch.randn(nodes - 1, parallel, 2, 1, dtype=torch.float64)
    paths = shortest_paths(chain.repeat_interleave(parallel, 1))
    out = path_encoding(table.flatten(0, 1), paths, False)
    torch.testing.assert_close(out[nodes - 1], (table[0, :, 0] + table[1, :, 1]).mean(0) / 2)

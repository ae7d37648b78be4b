"""A small Graphormer, and graphs for it."""

import torch
from torch_geometric.data import Batch, Data
from torch_geometric.utils import to_undirected

from pyg_graphattn.models import Graphormer
from tests.graphs import random_batch


def molecule(nodes, edge_index=None):
    edge_index = to_undirected(random_batch([nodes])[0]) if edge_index is None else edge_index
    attr = torch.randint(3, (edge_index.size(1), 1))
    return Data(torch.randint(5, (nodes, 2)), edge_index, attr)


def chain(nodes):
    return to_undirected(torch.stack([torch.arange(nodes - 1), torch.arange(1, nodes)]))


def small_model(**options):
    return Graphormer([5, 5], 12, 2, 3, heads=3, edge_dim=[3], **options).eval()


def inputs(*graphs):
    batch = Batch.from_data_list(graphs)
    return batch.x, batch.edge_index, batch.edge_attr, batch.batch

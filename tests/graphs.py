"""Graphs for tests. All are drawn from torch's generator, which each test seeds."""

import torch


def random_edges(sources, targets, edges):
    """Unsorted, with repeated edges, loops and (if few) nodes without any."""
    return torch.stack([torch.randint(sources, (edges,)), torch.randint(targets, (edges,))])


def with_degrees(degrees, sources):
    target = torch.repeat_interleave(torch.tensor(degrees))
    edge_index = torch.stack([torch.randint(sources, target.shape), target])
    return edge_index[:, torch.randperm(len(target))]


def random_batch(sizes, degree=2.0):
    """``edge_index`` and ``batch`` of directed graphs, in which some pairs have no path."""
    parts, first = [torch.zeros(2, 0, dtype=torch.long)], 0
    for size in filter(None, sizes):
        parts.append(first + random_edges(size, size, int(degree * (size - 1))))
        first += size
    edge_index = torch.cat(parts, 1)
    batch = torch.repeat_interleave(torch.tensor(sizes, dtype=torch.long))
    return edge_index[:, torch.randperm(edge_index.size(1))], batch

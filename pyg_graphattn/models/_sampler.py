from collections.abc import Iterator, Sequence

import torch


class PairBudgetSampler(torch.utils.data.Sampler[list[int]]):
    """Batches graphs by their number of pairs, which is what a Graphormer's memory follows.

    Pass it to PyG's ``DataLoader`` as ``batch_sampler``. A graph that is over the budget by itself
    gets a batch of its own: none is dropped.

    Args:
        num_nodes: The size of each graph of the dataset.
        max_pairs: The budget. A graph of n nodes has (n + 1)² pairs, with its virtual node.
        shuffle: Draw a new order for each pass. ``len`` is that of the coming or current pass.
        generator: For the order; by default torch's own.
    """

    def __init__(
        self,
        num_nodes: Sequence[int],
        max_pairs: int,
        shuffle: bool = False,
        generator: torch.Generator | None = None,
    ) -> None:
        if max_pairs < 1:
            raise ValueError(f"'max_pairs' must be positive, not {max_pairs}")
        self._pairs = [(int(n) + 1) ** 2 for n in num_nodes]
        self._max_pairs, self._shuffle, self._generator = max_pairs, shuffle, generator
        self._planned: list[list[int]] | None = None

    def __len__(self) -> int:
        return len(self._plan())

    def __iter__(self) -> Iterator[list[int]]:
        try:
            yield from self._plan()
        finally:
            self._planned = None

    def _plan(self) -> list[list[int]]:
        if self._planned is None:
            order: Sequence[int] = range(len(self._pairs))
            if self._shuffle:
                order = torch.randperm(len(order), generator=self._generator).tolist()
            self._planned, room = [], 0
            for graph in order:
                if self._pairs[graph] > room:
                    self._planned.append([])
                    room = self._max_pairs
                self._planned[-1].append(graph)
                room -= self._pairs[graph]
        return self._planned

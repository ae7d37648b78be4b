"""A random forest kept as plain arrays, since scikit-learn's own form needs pickle."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from torch import Tensor

_ROWS_AT_ONCE = 1024


class Forest(NamedTuple):
    """All trees' nodes, end to end."""

    roots: Tensor  # [targets, trees]
    children: Tensor  # [nodes, 2]; negative at leaves.
    feature: Tensor
    threshold: Tensor
    value: Tensor

    @staticmethod
    def fit(x: NDArray[np.uint8], labels: Tensor, binary: bool, trees: int, seed: int) -> "Forest":
        """One forest per target, on the rows that have its label."""
        options = {"min_samples_leaf": 2, "random_state": seed, "n_jobs": torch.get_num_threads()}
        parts, roots, count = [], [], 0
        for y in labels.t().numpy():
            if binary:
                model = RandomForestClassifier(trees, criterion="entropy", **options)
            else:
                model = RandomForestRegressor(trees, max_features=0.2, **options)
            model.fit(x[~np.isnan(y)], y[~np.isnan(y)])
            for tree in (estimator.tree_ for estimator in model.estimators_):
                children = np.stack([tree.children_left, tree.children_right], 1)
                children = np.where(children < 0, -1, children + count)
                value = tree.value[:, 0] @ model.classes_ if binary else tree.value[:, 0, 0]
                parts.append((children, tree.feature, tree.threshold, value))
                roots.append(count)
                count += tree.node_count
        dtypes = (torch.int32, torch.int16, torch.float32, torch.float32)
        arrays = zip(zip(*parts, strict=True), dtypes, strict=True)
        return Forest(
            torch.tensor(roots).view(-1, trees),
            *(torch.from_numpy(np.concatenate(array)).to(dtype) for array, dtype in arrays),
        )

    def predict(self, x: NDArray[np.uint8]) -> Tensor:
        """``[rows, targets]``: probabilities, or values."""
        return torch.cat([self._descend(rows) for rows in torch.from_numpy(x).split(_ROWS_AT_ONCE)])

    def _descend(self, x: Tensor) -> Tensor:
        node = self.roots.flatten().repeat(x.size(0))
        moving = torch.arange(node.numel())
        while (moving := moving[self.children[node[moving], 0] >= 0]).numel():
            at = node[moving]
            values = x[moving // self.roots.numel(), self.feature[at].long()]
            node[moving] = self.children[at, (values > self.threshold[at]).long()].long()
        return self.value[node].view(-1, *self.roots.shape).double().mean(2)

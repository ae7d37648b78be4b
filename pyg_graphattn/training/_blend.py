"""Combines a trained network with a random forest on fingerprints."""

import contextlib
from typing import Any

import torch
from torch import Tensor

from pyg_graphattn._settings import Settings
from pyg_graphattn.mol import fingerprints, graphs
from pyg_graphattn.mol.dataset import Molecules
from pyg_graphattn.training._forest import Forest
from pyg_graphattn.training._predictor import Predictor

_SHARES = [k / 10 for k in range(11)]


def add_forest(
    predictor: Predictor, molecules: Molecules, predicted: dict[str, Tensor], settings: Settings
) -> dict[str, Any]:
    """Fits the forest, chooses its share on the validation split, and returns the scores.

    Args:
        predicted: The network's predictions for the validation and test splits.
    """
    task, split = predictor.task, molecules.split
    known = _fingerprints(molecules)
    rows = [row for row in split["train"] if row in known]
    x = fingerprints.stack([known[row] for row in rows])
    forest = Forest.fit(x, molecules.labels[rows], task.is_binary, settings.trees, settings.seed)

    voted = {}
    for part in predicted:
        # OGB's sets have a few SMILES that today's RDKit rejects. They get the training mean.
        voted[part] = torch.tensor(task.mean).double().repeat(len(split[part]), 1)
        x = fingerprints.stack([known[row] for row in split[part] if row in known])
        voted[part][torch.tensor([row in known for row in split[part]])] = forest.predict(x)

    def score(part: str, share: float) -> float:
        return task.score(predicted[part].lerp(voted[part], share), molecules.labels[split[part]])

    best = max(_SHARES, key=lambda share: task.merit(score("valid", share)))
    predictor.forest, predictor.forest_share = forest, best
    return {
        **{part: score(part, best) for part in predicted},
        "network_alone": {part: score(part, 0) for part in predicted},
        "forest_alone": {part: score(part, 1) for part in predicted},
        "forest_share": best,
        "without_fingerprint": len(molecules.graphs) - len(known),
    }


def _fingerprints(molecules: Molecules) -> dict[int, Any]:
    known = {}
    for row, text in enumerate(molecules.structures or ()):
        with contextlib.suppress(graphs.MoleculeError):
            known[row] = fingerprints.fingerprint(graphs.parse(text))
    return known

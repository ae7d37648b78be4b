"""What is predicted: the loss, the metric, and the scale of the outputs."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from pyg_graphattn.mol import ogb_sets
from pyg_graphattn.mol._ogb import Evaluator
from pyg_graphattn.mol.dataset import Molecules

_PART_NAMES = {"train": "training", "valid": "validation", "test": "test"}
_SET_WITH_METRIC = {"rocauc": "ogbg-molhiv", "ap": "ogbg-molpcba", "rmse": "ogbg-molesol"}


@dataclass(frozen=True)
class Task:
    targets: list[str]
    metric: str  # One of OGB's.
    mean: list[float]  # A regression model works on standardised labels.
    std: list[float]

    @staticmethod
    def of(molecules: Molecules, kind: str) -> "Task":
        if molecules.ogb_name:
            metric = ogb_sets.describe(molecules.ogb_name)["eval metric"]
        else:
            metric = "rocauc" if _is_binary(molecules, kind) else "rmse"
        _check_split(molecules, is_binary=metric != "rmse")
        labels = molecules.labels[molecules.split["train"]].double()
        mean = labels.nanmean(0)
        std = (labels - mean).square().nanmean(0).sqrt()
        return Task(molecules.targets, metric, mean.tolist(), std.where(std > 0, 1).tolist())

    @property
    def is_binary(self) -> bool:
        return self.metric != "rmse"

    def summed_loss(self, out: Tensor, labels: Tensor) -> Tensor:
        """Over the labels that are present."""
        out, missing = out.float(), labels.isnan()
        if self.is_binary:
            losses = F.binary_cross_entropy_with_logits(out, labels.nan_to_num(), reduction="none")
        else:
            standard = (labels - out.new_tensor(self.mean)) / out.new_tensor(self.std)
            losses = (out - standard.nan_to_num()).square()
        return losses.masked_fill(missing, 0).sum()

    def predictions(self, out: Tensor) -> Tensor:
        """Probabilities, or values in the labels' units."""
        out = out.double()
        if self.is_binary:
            return out.sigmoid()
        return out * out.new_tensor(self.std) + out.new_tensor(self.mean)

    def score(self, predictions: Tensor, labels: Tensor) -> float:
        """The mean over the targets that can be scored, by OGB's evaluator."""
        has_labels = ~labels.isnan().all(0)
        evaluator = Evaluator(_SET_WITH_METRIC[self.metric])
        evaluator.num_tasks = int(has_labels.sum())
        scores = {"y_true": labels[:, has_labels], "y_pred": predictions[:, has_labels]}
        return float(evaluator.eval(scores)[self.metric])

    def merit(self, score: float) -> float:
        """Higher is better."""
        return score if self.is_binary else -score


def _is_binary(molecules: Molecules, kind: str) -> bool:
    if kind == "regression":
        return False
    values = {
        target: set(labels[~labels.isnan()].tolist())
        for target, labels in zip(molecules.targets, molecules.labels.t(), strict=True)
    }
    others = {target: found - {0, 1} for target, found in values.items() if found - {0, 1}}
    if not others:
        return True
    target, example = next((target, min(found)) for target, found in others.items())
    if kind == "binary":
        raise ValueError(f"column '{target}' holds {example:g}, but binary labels are 0 or 1")
    if few := [name for name, found in values.items() if 0 < len(found) <= 2]:
        raise ValueError(
            f"column '{few[0]}' looks like classes, but column '{target}' holds {example:g}. "
            f"Write classes as 0 and 1 and train on them alone, or pass --task regression"
        )
    return False


def _check_split(molecules: Molecules, is_binary: bool) -> None:
    for part, rows in molecules.split.items():
        labels, name = molecules.labels[rows], f"the {_PART_NAMES[part]} split"
        remedy = "Use more molecules, or another --split"
        if not rows:
            raise ValueError(f"{name} is empty. {remedy}")
        unlabelled = labels.isnan().all(0)
        if unlabelled.all() or (part == "train" and unlabelled.any()):
            target = molecules.targets[int(torch.nonzero(unlabelled)[0])]
            raise ValueError(f"{name} has no label for '{target}'. {remedy}")
        if is_binary and not ((labels == 0).any(0) & (labels == 1).any(0)).any():
            raise ValueError(f"{name} has only one class, so it cannot be scored. {remedy}")

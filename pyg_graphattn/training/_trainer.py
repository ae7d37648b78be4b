"""Optimisation steps and evaluation, on one process or several."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel
from torch_geometric.data import Batch
from tqdm import tqdm

from pyg_graphattn._settings import Settings
from pyg_graphattn.mol.dataset import Molecules
from pyg_graphattn.training._predictor import Predictor
from pyg_graphattn.training._team import Team

_FLAG_STEPS, _FLAG_STEP_SIZE = 3, 0.01
_HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def learning_rate(settings: Settings, step: int, steps: int) -> float:
    """A linear rise, then a linear fall towards zero."""
    rising = math.ceil(settings.warmup * steps)
    return settings.lr * min((step + 1) / (rising + 1), (steps - step) / max(steps - rising, 1))


class Trainer:
    def __init__(
        self, predictor: Predictor, molecules: Molecules, settings: Settings, team: Team
    ) -> None:
        self.predictor, self.molecules = predictor, molecules
        self.settings, self.team = settings, team
        self.network = predictor.network.to(team.device)
        self.module: Any = DistributedDataParallel(self.network) if team.size > 1 else self.network
        self.optimizer = torch.optim.AdamW(
            self.network.parameters(), weight_decay=settings.weight_decay, fused=True
        )
        self.scaler = torch.amp.GradScaler(team.device.type, enabled=settings.precision == "fp16")
        self.rows = torch.tensor(molecules.split["train"])
        self.steps_per_epoch = math.ceil(len(self.rows) / settings.batch_size)
        if len(self.rows) // self.steps_per_epoch < team.size:
            raise ValueError(f"--batch-size is too small to share among {team.size} processes")

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"network": self.network, "optimizer": self.optimizer, "scaler": self.scaler}

    def train_epoch(self, epoch: int, shows_bar: bool) -> float:
        """Returns the mean loss. All randomness follows from the seed and ``epoch``, from 1."""
        settings, team = self.settings, self.team
        seeds = np.random.SeedSequence([settings.seed, epoch]).generate_state(1 + team.size)
        order = torch.randperm(len(self.rows), generator=torch.manual_seed(seeds[0]))
        torch.manual_seed(seeds[1 + team.rank])
        self.module.train()
        total = torch.zeros((), device=team.device)
        batches = self.rows[order].tensor_split(self.steps_per_epoch)
        bar = tqdm(batches, f"epoch {epoch}", leave=False, disable=None if shows_bar else True)
        for step, rows in enumerate(bar, (epoch - 1) * self.steps_per_epoch):
            rate = learning_rate(settings, step, settings.epochs * self.steps_per_epoch)
            self.optimizer.param_groups[0]["lr"] = rate
            total += self._step(rows)
        team.share_buffers(self.network)
        return sum(team.gather(total.item())) / (team.size * self.steps_per_epoch)

    def _step(self, rows: Tensor) -> Tensor:
        team, labels = self.team, self.molecules.labels
        # Gradients are averaged over processes, so this makes the loss a mean over all labels.
        weight = team.size / max(int((~labels[rows].isnan()).sum()), 1)
        mine = rows[team.rank :: team.size]
        batch = Batch.from_data_list([self.molecules.graphs[row] for row in mine.tolist()])
        batch, targets = batch.to(team.device), labels[mine].to(team.device)

        self.optimizer.zero_grad()
        if self.settings.flag:
            loss = self._adversarial_backward(batch, targets, weight)
        else:
            loss = self._backward(batch, targets, weight)
        if self.settings.clip:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

    def _backward(
        self, batch: Batch, labels: Tensor, weight: float, *perturbation: Tensor
    ) -> Tensor:
        dtype = _HALF_TYPES.get(self.settings.precision)
        with torch.autocast(self.team.device.type, dtype, enabled=dtype is not None):
            out = self.module(batch, *perturbation)
        loss = self.predictor.task.summed_loss(out, labels) * weight
        self.scaler.scale(loss).backward()
        return loss.detach()

    def _adversarial_backward(self, batch: Batch, labels: Tensor, weight: float) -> Tensor:
        """FLAG: sums the gradients at each step of an ascent on the atoms' embeddings."""
        shift = labels.new_empty(batch.num_nodes, self.network.width)
        shift.uniform_(-_FLAG_STEP_SIZE, _FLAG_STEP_SIZE)
        total = labels.new_zeros(())
        for remaining in reversed(range(_FLAG_STEPS)):
            defers = remaining and self.team.size > 1
            with self.module.no_sync() if defers else contextlib.nullcontext():
                total += self._backward(batch, labels, weight / _FLAG_STEPS, shift.requires_grad_())
            assert shift.grad is not None
            shift = shift.detach() + _FLAG_STEP_SIZE * shift.grad.sign()
        return total

    def predict(self, rows: Sequence[int]) -> Tensor:
        """Each process takes its own run of ``rows``, and all get every prediction."""
        count, team = len(rows), self.team
        mine = rows[count * team.rank // team.size : count * (team.rank + 1) // team.size]
        graphs = [self.molecules.graphs[row] for row in mine]
        return torch.cat(team.gather(self.predictor.from_graphs(graphs)))

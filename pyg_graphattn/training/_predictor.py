"""A trained model with all that it needs to predict, and its file."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor
from torch_geometric.data import Batch, Data

from pyg_graphattn import _storage
from pyg_graphattn.models import PairBudgetSampler
from pyg_graphattn.training import _networks
from pyg_graphattn.training._forest import Forest
from pyg_graphattn.training._task import Task

FORMAT = _storage.Format("pyg_graphattn.predictor", version=1)
_PAIRS_PER_BATCH = 100_000  # About 128 drug-like molecules.


@dataclass
class Predictor:
    network: _networks.Network
    task: Task
    forest: Forest | None = None
    forest_share: float = 0.0

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    @torch.no_grad()
    def from_graphs(self, graphs: Sequence[Data]) -> Tensor:
        """The network's ``[molecules, targets]`` predictions, on the CPU."""
        self.network.eval()
        outs = [self.network(batch.to(self.device)).cpu() for batch in _batches(graphs)]
        return self.task.predictions(torch.cat([torch.empty(0, len(self.task.targets)), *outs]))

    def save(self, path: Path) -> None:
        FORMAT.write(
            path,
            architecture=self.network.architecture,
            state={name: value.cpu() for name, value in self.network.state_dict().items()},
            task=asdict(self.task),
            forest=self.forest and self.forest._asdict(),
            forest_share=self.forest_share,
        )

    @staticmethod
    def load(path: Path) -> "Predictor":
        stored = FORMAT.read(path, "architecture", "state", "task", "forest", "forest_share")
        network = _networks.build(stored["architecture"])
        _storage.load_state(network, stored["state"], path)
        forest = stored["forest"] and Forest(**stored["forest"])
        return Predictor(network.eval(), Task(**stored["task"]), forest, stored["forest_share"])


def _batches(graphs: Sequence[Data]) -> Iterator[Batch]:
    for rows in PairBudgetSampler([graph.num_nodes for graph in graphs], _PAIRS_PER_BATCH):
        yield Batch.from_data_list([graphs[row] for row in rows])

"""The network that a run starts from: new, or with the weights of an earlier one."""

import contextlib
from pathlib import Path

from pyg_graphattn import _storage
from pyg_graphattn._settings import Settings
from pyg_graphattn.models import Graphormer
from pyg_graphattn.mol.graphs import ATOM_VOCABULARY, BOND_VOCABULARY
from pyg_graphattn.training import _networks, _predictor
from pyg_graphattn.training._run import Run
from pyg_graphattn.training._task import Task


def initial_network(settings: Settings, task: Task) -> _networks.Network:
    if not settings.init:
        return _networks.build(_networks.architecture_of(settings, len(task.targets)))
    earlier, targets = _load(Path(settings.init))
    rates = {name: settings.dropout for name in earlier.architecture if name.endswith("dropout")}
    changes = {"out_channels": len(task.targets), **rates}
    network = _networks.build(earlier.architecture | changes)
    state = earlier.state_dict()
    if targets != task.targets:
        last = network.last_layer
        state |= network.get_submodule(last).state_dict(prefix=f"{last}.")
    network.load_state_dict(state)
    return network


def _load(path: Path) -> tuple[_networks.Network, list[str] | None]:
    """The network in a file of any supported kind, and its targets if they are known."""
    path, kind = Run(path).model if path.is_dir() else path, None
    with contextlib.suppress(ValueError, AttributeError):  # Microsoft's files are not plain data.
        kind = _storage.read_plain(path).get("format")
    if kind == _predictor.FORMAT.name:
        predictor = _predictor.Predictor.load(path)
        return predictor.network, predictor.task.targets

    model = Graphormer.load(path) if kind else Graphormer.from_official(path)
    config = model.config
    for name, needed in (("in_channels", ATOM_VOCABULARY), ("edge_dim", BOND_VOCABULARY)):
        if not isinstance(config[name], list) or len(config[name]) != len(needed):
            raise ValueError(f"{path} is not for OGB's features: its '{name}' is {config[name]}")
    network = _networks.build({"kind": "graphormer", **config, "level": "graph"})
    network.get_submodule("model").load_state_dict(model.state_dict())
    return network, None

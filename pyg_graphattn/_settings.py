"""The settings of a training run: keywords of ``training.train``, and flags of the command."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

# Chosen on the validation split of ogbg-molhiv; see docs/molecules.md.
_GAT = {"layers": 4, "width": 64, "heads": 8, "dropout": 0.2, "lr": 3e-3, "epochs": 25}
MODEL_DEFAULTS: dict[str, dict[str, Any]] = {
    "graphormer": {"layers": 4, "width": 64, "heads": 8, "dropout": 0.1, "lr": 1e-3, "epochs": 20},
    "gat": _GAT,
    "gatv2": _GAT,
}
ENCODINGS = ("spatial", "centrality", "edge")


def _option(default: Any, help: str, **details: Any) -> Any:
    """``details`` may give ``choices``, or the limits ``least`` and ``below``."""
    return field(default=default, metadata={"help": help, **details})


def _per_model(help: str, **details: Any) -> Any:
    return _option(None, help, **details)


@dataclass
class Settings:
    dataset: str = _option("", "an ogbg-mol* set, or a CSV, TSV, SMILES or SDF file")
    root: str = _option("dataset", "where OGB's sets are, or are downloaded to")
    target: tuple[str, ...] = _option((), "the file's columns to predict")
    smiles_column: str = _option("", "the file's column of SMILES, if its name does not say so")
    task: str = _option("auto", "the kind of labels", choices=("auto", "binary", "regression"))
    split: str = _option("scaffold", "scaffold, random, or a column holding train, valid and test")

    model: str = _option("graphormer", "the architecture", choices=tuple(MODEL_DEFAULTS))
    layers: int = _per_model("the number of layers", least=1)
    width: int = _per_model("channels per atom", least=1)
    heads: int = _per_model("attention heads", least=1)
    dropout: float = _per_model("the dropout probability", least=0, below=1)
    encodings: tuple[str, ...] = _option(ENCODINGS, "Graphormer's encodings", choices=ENCODINGS)
    attention_radius: int = _option(1, "Graphormer attends this many bonds far; 0: all", least=0)
    init: str = _option("", "start from a run, a saved Graphormer or Microsoft's checkpoint")
    fingerprints: bool = _option(False, "blend the model with a random forest on fingerprints")
    trees: int = _option(500, "the size of that forest", least=1)

    epochs: int = _per_model("passes over the training set", least=1)
    batch_size: int = _option(128, "molecules per step, over all processes", least=1)
    lr: float = _per_model("AdamW's peak learning rate", least=0)
    warmup: float = _option(0.1, "the share of steps before the linear decay", least=0, below=1)
    weight_decay: float = _option(0.01, "AdamW's weight decay", least=0)
    clip: float = _option(1.0, "the largest gradient norm; 0: any", least=0)
    patience: int = _option(0, "stop after this many epochs without a new best; 0: never", least=0)
    flag: bool = _option(False, "FLAG: 3 adversarial steps of 0.01 on the atom embeddings")
    precision: str = _option("fp32", "mixed precision", choices=("fp32", "bf16", "fp16"))
    seed: int = _option(0, "for weights, order, dropout and random splits", least=0, below=2**32)
    device: str = _option("auto", "where to run", choices=("auto", "cpu", "cuda"))

    def __post_init__(self) -> None:
        for name, default in MODEL_DEFAULTS.get(self.model, _GAT).items():
            if getattr(self, name) is None:
                setattr(self, name, default)
        for option in fields(self):
            value = normalised(option.name, getattr(self, option.name))
            setattr(self, option.name, value)
            _check(flag(option.name), value, **option.metadata)
        if not self.dataset:
            raise ValueError("--dataset is required")
        if self.width % self.heads:
            raise ValueError(f"--width {self.width} is not a multiple of --heads {self.heads}")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def normalised(name: str, value: Any) -> Any:
    """``value`` in the plain type that is stored: paths as text, and lists as tuples."""
    kind = Settings.__annotations__.get(name)
    if kind is None:
        raise TypeError(f"there is no setting '{name}'")
    if kind == tuple[str, ...]:
        return (value,) if isinstance(value, str) else tuple(value)
    return kind(value)


def _check(
    name: str,
    value: Any,
    help: str,
    choices: tuple[str, ...] = (),
    least: float | None = None,
    below: float = math.inf,
) -> None:
    if choices and not set(value if isinstance(value, tuple) else [value]) <= set(choices):
        raise ValueError(f"{name} must be among {', '.join(choices)}, not {value!r}")
    if least is not None and not least <= value < below:
        limit = f" and below {below}" if below < math.inf else ""
        raise ValueError(f"{name} must be at least {least}{limit}, not {value}")

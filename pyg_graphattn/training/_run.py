"""The folder that holds a run."""

import json
import platform
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyg_graphattn
from pyg_graphattn import _storage
from pyg_graphattn._settings import Settings, flag, normalised

_SETTINGS = _storage.Format("pyg_graphattn.run", version=1)
_MOVABLE = ("root", "device")  # A resumed run may change these.


class Run:
    def __init__(self, folder: _storage.PathLike) -> None:
        self.folder = Path(folder)
        self.settings = self.folder / "settings.json"
        self.model = self.folder / "model.pt"
        self.checkpoint = self.folder / "checkpoint.pt"
        self.metrics = self.folder / "metrics.json"
        self.curves = self.folder / "curves.png"
        self.rejected = self.folder / "rejected.csv"

    def resolve(self, given: dict[str, Any], resume: bool) -> Settings:
        """The settings to train with. Raises if that would overwrite anything."""
        given = {name: normalised(name, v) for name, v in given.items() if v is not None}
        if not (resume and self.settings.exists()):
            if self.folder.exists() and any(p.suffix != ".partial" for p in self.folder.iterdir()):
                hint = "pass --resume to continue it, or " if self.settings.exists() else ""
                raise ValueError(f"{self.folder} is not empty: {hint}choose another --out")
            return Settings(**given)
        stored = _SETTINGS.checked(read_json(self.settings), self.settings, "settings")
        earlier = asdict(Settings(**stored["settings"]))
        for name, value in given.items():
            if name not in _MOVABLE and value != earlier[name]:
                raise ValueError(
                    f"cannot resume {self.folder} with {flag(name)} {value}: "
                    f"it was started with {earlier[name]}"
                )
        return Settings(**earlier | given)

    def begin(self, settings: Settings) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if not self.settings.exists():
            versions = {
                name: version(name) for name in ("torch", "torch_geometric", "ogb", "rdkit")
            }
            versions |= {"pyg_graphattn": pyg_graphattn.__version__}
            versions |= {"python": platform.python_version()}
            write_json(self.settings, _SETTINGS.tag(settings=asdict(settings), versions=versions))


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def write_json(path: Path, contents: dict[str, Any]) -> None:
    with _storage.atomic_write(path) as file:
        file.write(json.dumps(contents, indent=2).encode() + b"\n")

"""OGB's molecule sets, through OGB's own loader."""

import contextlib
import socket
import sys
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.data.data import DataEdgeAttr, DataTensorAttr
from torch_geometric.data.storage import GlobalStorage

from pyg_graphattn._storage import PathLike
from pyg_graphattn.mol._ogb import PygGraphPropPredDataset, ogb
from pyg_graphattn.mol.dataset import Molecules

_DOWNLOAD_TIMEOUT_SECONDS = 20


def describe(name: str) -> "pd.Series[str]":
    sets = pd.read_csv(Path(ogb.__file__).parent / "graphproppred" / "master.csv", index_col=0)
    known = [key for key in sets if key.startswith("ogbg-mol")]
    if name not in known:
        raise ValueError(f"'{name}' is neither a file nor one of {', '.join(known)}")
    return sets[name]


@contextlib.contextmanager
def _tamed_loader() -> Iterator[None]:
    """OGB's loader prints, waits for the network forever, and unpickles PyG's classes."""
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_DOWNLOAD_TIMEOUT_SECONDS)
    try:
        with (
            torch.serialization.safe_globals([Data, DataEdgeAttr, DataTensorAttr, GlobalStorage]),
            contextlib.redirect_stdout(sys.stderr),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")
            yield
    finally:
        socket.setdefaulttimeout(timeout)


def _open(name: str, root: Path) -> PygGraphPropPredDataset:
    about, folder = describe(name), root / name.replace("-", "_")
    if (older := folder.with_name(f"{folder.name}_pyg")).exists():
        folder = older
    marker = f"RELEASE_v{about['version']}.txt"
    remedy = f"Unpack {about['url']} so that {folder} holds raw/, split/ and {marker}"
    is_new = not folder.exists()
    if not is_new and not all((folder / part).exists() for part in (marker, "raw/edge.csv.gz")):
        # OGB would ask whether to delete the folder, or delete it without asking.
        raise ValueError(f"{folder} is incomplete or of another release. {remedy}")
    try:
        with _tamed_loader():
            return PygGraphPropPredDataset(name, str(root))
    except (OSError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
        if not is_new:
            raise ValueError(
                f"cannot load {folder} ({error}). It must be writable; "
                f"if its processed/ folder is damaged, delete that"
            ) from error
        for empty in (folder / "raw", folder):
            with contextlib.suppress(OSError):
                empty.rmdir()
        raise ValueError(f"cannot download {name} ({error}). {remedy}") from error


def load(name: str, root: PathLike) -> Molecules:
    """Downloads the set into ``root`` unless it is there."""
    dataset = _open(name, Path(root))
    targets, structures = [f"task{k}" for k in range(dataset.num_tasks)], None
    if (path := Path(dataset.root) / "mapping" / "mol.csv.gz").exists():
        mapping = pd.read_csv(path, dtype=str, keep_default_na=False)
        structures = [smiles.strip() for smiles in mapping["smiles"]]
        names = [column for column in mapping if column not in ("smiles", "mol_id")]
        targets = names if len(names) == len(targets) else targets
    split = {part: rows.tolist() for part, rows in dataset.get_idx_split().items()}
    return Molecules(dataset, dataset.y.float(), targets, split, structures, ogb_name=name)

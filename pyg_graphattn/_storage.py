"""Versioned files of plain data and tensors, written atomically and read without running code."""

import os
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import torch

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Whenever the process dies, ``path`` holds either its old contents or all of the new."""
    partial = Path(f"{os.fspath(path)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_plain(path: PathLike) -> Any:
    with open(path, "rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # A damaged file can fail anywhere in the unpickler.
            problem = "is truncated, or is not a torch file"
            if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
                problem = "holds Python objects besides tensors and plain data"
            raise ValueError(f"{path} {problem}") from error


def load_state(model: torch.nn.Module, state: dict[str, torch.Tensor], origin: object) -> None:
    """Loads ``state``, keeping the floating-point type that it was saved in."""
    dtypes = [tensor.dtype for tensor in state.values() if tensor.is_floating_point()]
    try:
        model.to(dtype=dtypes[0] if dtypes else None).load_state_dict(state)
    except RuntimeError as error:
        raise ValueError(f"the weights in {origin} do not fit the model: {error}") from None


@dataclass(frozen=True)
class Format:
    name: str
    version: int

    def tag(self, **contents: Any) -> dict[str, Any]:
        return {"format": self.name, "version": self.version, **contents}

    def write(self, path: PathLike, **contents: Any) -> None:
        with atomic_write(path) as file:
            torch.save(self.tag(**contents), file)

    def read(self, path: PathLike, *keys: str) -> dict[str, Any]:
        return self.checked(read_plain(path), path, *keys)

    def checked(self, stored: Any, path: PathLike, *keys: str) -> dict[str, Any]:
        if not isinstance(stored, dict) or stored.get("format") != self.name:
            raise ValueError(f"{path} is not a {self.name} file")
        for key in ("version", *keys):
            if key not in stored:
                raise ValueError(f"{path} is missing its '{key}'")
        if stored["version"] > self.version:
            raise ValueError(
                f"{path} has format version {stored['version']}, and this release reads up to "
                f"{self.version}: upgrade pyg_graphattn"
            )
        return stored

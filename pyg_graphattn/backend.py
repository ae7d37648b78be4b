"""Loads the native libraries, and chooses between them and the scatter fallback."""

import ctypes
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch.autograd import forward_ad

__all__ = ["use_backend"]

_REBUILD = (
    "reinstall it: pip install --force-reinstall --no-deps --no-cache-dir --no-build-isolation ."
)
_REMEDIES = {
    "cpu": f"Install a C++17 compiler (GCC or Clang) and {_REBUILD}",
    "cuda": f"Put nvcc on PATH and {_REBUILD}",
}


class Library(NamedTuple):
    name: str
    vector_bytes: int  # Each head's features must fill a whole number of these.
    has_half_types: bool


libraries: dict[str, Library] = {}  # By device type.
load_failures: dict[str, str] = {}
_warned: set[str] = set()


def _load(device_type: str, path: Path) -> None:
    if not path.exists():
        load_failures[device_type] = f"the {device_type.upper()} library was not built"
        return
    try:
        library = ctypes.CDLL(str(path))  # Loading registers its kernels with torch.
    except OSError as error:
        load_failures[device_type] = f"the {device_type.upper()} library did not load ({error})"
        return
    libraries[device_type] = Library(
        name=path.name.split(".")[0].lstrip("_"),
        vector_bytes=library.graphattn_vector_bytes(),
        has_half_types=bool(library.graphattn_has_half_types()),
    )


def _load_libraries() -> None:
    folder = Path(__file__).parent
    cpu = folder / "_cpu_avx2.abi3.so"
    if not (torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and cpu.exists()):
        cpu = folder / "_cpu_baseline.abi3.so"
    # The variable lets the tests swap in a sanitised or emulated build.
    _load("cpu", Path(os.environ.get("PYG_GRAPHATTN_CPU_LIBRARY", cpu)))
    if torch.version.cuda:
        _load("cuda", folder / "_cuda.abi3.so")


def _checked(name: str, origin: str) -> str:
    if name not in ("auto", "native", "scatter"):
        raise ValueError(f"{origin} must be 'auto', 'native' or 'scatter', not {name!r}")
    return name


_load_libraries()
_backend = _checked(os.environ.get("PYG_GRAPHATTN_BACKEND") or "auto", "PYG_GRAPHATTN_BACKEND")


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Chooses how ops run inside a ``with`` block.

    The choice holds for the whole process, like torch's own backend flags: a checkpointed layer is
    recomputed on another thread, and must take the same path there.

    Args:
        name: ``"auto"`` uses native kernels where it can. ``"native"`` raises, with the reason,
            wherever ``"auto"`` would fall back. ``"scatter"`` always uses plain scatter ops.
    """
    global _backend
    previous, _backend = _backend, _checked(name, "the backend")
    try:
        yield
    finally:
        _backend = previous


def is_transforming() -> bool:
    """Whether derivatives are being taken in a way that custom ops do not support."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def fallback_reason(device: torch.device) -> str | None:
    """Why ops on ``device`` would now run on scatter ops, or None if they would run natively."""
    if _backend == "scatter":
        return "the scatter backend is selected"
    if device.type not in libraries:
        return load_failures.get(device.type, f"there are no kernels for {device.type} tensors")
    if is_transforming():
        return "a torch.func transform or forward-mode differentiation is active"
    if torch.onnx.is_in_onnx_export():
        return "ONNX has no form for the native ops"
    return None


def allow_fallback(reason: str) -> None:
    """Call before leaving the native path."""
    if _backend == "native":
        raise RuntimeError(f"the native backend is selected, but cannot be used: {reason}")


def is_native(device: torch.device) -> bool:
    """Decides the path of one op."""
    reason = fallback_reason(device)
    if reason is None:
        return True
    allow_fallback(reason)
    if _backend == "auto" and not torch.compiler.is_compiling():
        _warn_once_if_missing(device.type)
    return False


def describe_failure(device_type: str) -> str:
    return f"{load_failures[device_type]}. {_REMEDIES[device_type]}"


def _warn_once_if_missing(device_type: str) -> None:
    if device_type in load_failures and device_type not in _warned:
        _warned.add(device_type)
        warnings.warn(
            f"pyg_graphattn is running on its slower scatter fallback, because "
            f"{describe_failure(device_type)}",
            stacklevel=2,
        )

"""Chooses which native libraries this machine can build; csrc/build.py compiles them."""

import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

native = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "csrc" / "build.py")))


def cuda_architectures() -> str | None:
    """What to compile the CUDA library for, or None to leave it out."""
    import torch

    force = os.environ.get("FORCE_CUDA")
    if force == "1" and not native.find_nvcc():
        raise RuntimeError("FORCE_CUDA=1, but nvcc is neither on PATH nor under CUDA_HOME")
    if force == "0" or not (force == "1" or (native.find_nvcc() and torch.version.cuda)):
        return None
    present = {torch.cuda.get_device_capability(i) for i in range(torch.cuda.device_count())}
    detected = ";".join(f"{major}.{minor}" for major, minor in sorted(present))
    default = f"{detected}+PTX" if detected else native.DEFAULT_CUDA_ARCHITECTURES
    return os.environ.get("TORCH_CUDA_ARCH_LIST") or default


def choose_libraries() -> dict[str, object]:
    if not native.has_compiler():
        print("No usable C++ compiler: pyg_graphattn will run on its fallback.", file=sys.stderr)
        return {}
    libraries = native.cpu_libraries()
    if architectures := cuda_architectures():
        libraries.append(native.cuda_library(native.find_nvcc(), architectures))
    return {f"pyg_graphattn._{library.name}": library for library in libraries}


LIBRARIES = choose_libraries()


class BuildLibraries(build_ext):
    def build_extension(self, extension: Extension) -> None:
        output = Path(self.get_ext_fullpath(extension.name))
        native.build(LIBRARIES[extension.name], output, Path("build/objects"))


setup(
    ext_modules=[Extension(name, sources=[], py_limited_api=True) for name in LIBRARIES],
    cmdclass={"build_ext": BuildLibraries},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)

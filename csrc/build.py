"""Compiles the native libraries, for setup.py and for the tests' instrumented builds.

torch's own extension builder cannot compile CUDA sources beside a CPU torch, nor one source for
several instruction sets. The libraries use only torch's stable ABI, and nothing of Python's.
"""

import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CSRC = Path(__file__).resolve().parent
STABLE_ABI = "-DTORCH_TARGET_VERSION=0x020A000000000000"  # torch 2.10 and later
HOST_FLAGS = ("-fPIC", "-fvisibility=hidden", "-Wall", "-Wno-unknown-pragmas")
DEFAULT_CUDA_ARCHITECTURES = "7.5;8.0;9.0+PTX"


@dataclass(frozen=True)
class Unit:
    """One source file, with the compiler and flags that are particular to it."""

    source: Path
    compiler: tuple[str, ...]
    variant: str  # Units of one variant share a folder, and libraries share their objects.


@dataclass(frozen=True)
class Library:
    name: str
    units: tuple[Unit, ...]
    linker: tuple[str, ...]


def cxx() -> tuple[str, ...]:
    return tuple(shlex.split(os.environ.get("CXX", "c++")))


def find_nvcc() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home:
        return shutil.which("nvcc", path=os.path.join(home, "bin"))
    return shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")


def has_compiler() -> bool:
    """Whether a C++17 program that has nothing of ours in it compiles."""
    if sys.platform == "win32":  # The kernels use GCC's and Clang's vector types.
        return False
    command = [*cxx(), "-std=c++17", "-x", "c++", "-fsyntax-only", "-"]
    program = b"#include <optional>\nint main() { return *std::optional<int>(0); }\n"
    try:
        return subprocess.run(command, input=program, capture_output=True).returncode == 0
    except OSError:
        return False


def units(pattern: str, compiler: Sequence[str], variant: str) -> tuple[Unit, ...]:
    return tuple(Unit(source, tuple(compiler), variant) for source in sorted(CSRC.glob(pattern)))


def cpu_libraries(extra_flags: Sequence[str] = ()) -> list[Library]:
    """One library per instruction set, so that no AVX2 code can leak into the baseline's."""
    host = (*cxx(), *HOST_FLAGS, "-DGRAPHATTN_DISPATCH_KEY=CPU")
    instruction_sets: dict[str, tuple[str, ...]] = {"baseline": ()}
    if platform.machine().lower() in ("x86_64", "amd64"):
        instruction_sets["avx2"] = ("-mavx2", "-mfma")
    shared = units("ops/*.cpp", (*host, "-O1", *extra_flags), "cpu")
    return [
        Library(
            f"cpu_{name}",
            # The kernels come first: the linker keeps the first copy of an inline function.
            units("cpu/*.cpp", (*host, "-O3", "-ffp-contract=fast", *flags, *extra_flags), name)
            + shared,
            (*cxx(), *extra_flags),
        )
        for name, flags in instruction_sets.items()
    ]


def cuda_library(nvcc: str, architectures: str, extra_flags: Sequence[str] = ()) -> Library:
    defines = ("-DGRAPHATTN_CUDA", "-DGRAPHATTN_DISPATCH_KEY=CUDA", "-DUSE_CUDA")
    device: tuple[str, ...] = (nvcc, "-O3", "-lineinfo", "--expt-relaxed-constexpr", *defines)
    device += (f"-Xcompiler={','.join(HOST_FLAGS)}", *gencode_flags(architectures), *extra_flags)
    host = (*cxx(), *HOST_FLAGS, "-O1", *defines)
    sources = units("cuda/*.cu", device, "cuda") + units("cuda/*.cpp", host, "cuda")
    sources += units("ops/*.cpp", host, "cuda")
    return Library("cuda", sources, (nvcc, *gencode_flags(architectures)))


def gencode_flags(architectures: str) -> list[str]:
    """nvcc's flags for a list in the form of TORCH_CUDA_ARCH_LIST, such as "8.0;9.0+PTX"."""
    flags = []
    for architecture in re.split(r"[;,\s]+", architectures.strip("; ")):
        match = re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", architecture)
        if not match:
            raise ValueError(
                f"TORCH_CUDA_ARCH_LIST must list versions such as 9.0 or 9.0+PTX, "
                f"not {architecture!r}"
            )
        number = match[1] + match[2]
        flags.append(f"-gencode=arch=compute_{number},code=sm_{number}")
        if match[3]:
            flags.append(f"-gencode=arch=compute_{number},code=compute_{number}")
    return flags


def build(library: Library, output: Path, scratch: Path) -> str:
    """Builds what is out of date, and returns the compilers' messages for all of the library."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise RuntimeError("building pyg_graphattn needs torch's headers: install torch first")
    torch = Path(spec.origin).parent
    common = ["-std=c++17", STABLE_ABI, f"-I{CSRC}", "-isystem", str(torch / "include")]

    def compile_unit(unit: Unit) -> Path:
        target = scratch / unit.variant / f"{unit.source.parent.name}_{unit.source.stem}.o"
        _compile([*unit.compiler, *common, "-c", str(unit.source)], target)
        return target

    jobs = int(os.environ.get("MAX_JOBS", min(os.cpu_count() or 1, 16)))
    with ThreadPoolExecutor(jobs) as pool:
        objects = list(pool.map(compile_unit, library.units))

    # libtorch brings in libtorch_cuda where there is one, so one binary suits both kinds of torch.
    link = [f"-L{torch / 'lib'}", "-ltorch", "-ltorch_cpu"]
    if sys.platform == "linux":
        link = ["-Xlinker", "--no-as-needed", *link]
    output.parent.mkdir(parents=True, exist_ok=True)
    _run([*library.linker, "-shared", *map(str, objects), *link, "-o", str(output)])
    return "".join(target.with_suffix(".log").read_text() for target in objects)


def _compile(command: list[str], target: Path) -> None:
    log, dependencies = target.with_suffix(".log"), target.with_suffix(".d")
    header = shlex.join(command) + "\n"
    if target.exists() and log.exists() and log.read_text().startswith(header):
        inputs = [Path(word) for word in dependencies.read_text().split() if word[-1] not in ":\\"]
        built = target.stat().st_mtime
        if all(path.exists() and path.stat().st_mtime <= built for path in inputs):
            return
    target.parent.mkdir(parents=True, exist_ok=True)
    log.unlink(missing_ok=True)
    messages = _run([*command, "-MMD", "-MF", str(dependencies), "-o", str(target)])
    log.write_text(header + messages)


def _run(command: list[str]) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)}\n{result.stdout}")
    print(result.stdout, end="", file=sys.stderr)
    return result.stdout

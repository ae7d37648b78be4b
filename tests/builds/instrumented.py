"""Builds the kernels with sanitisers, and runs tests against such a build in another process."""

import dataclasses
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from csrc import build

ROOT = Path(__file__).parents[2]
OUT = ROOT / "build" / "instrumented"
EMULATOR = Path(__file__).with_name("emulator")
# UBSan's checks of pointers repeat ASan's work, and slow the build.
_UNDEFINED = "alignment,bounds,shift,signed-integer-overflow,integer-divide-by-zero"
SANITISE = (f"-fsanitize=address,{_UNDEFINED}", "-fno-sanitize-recover=all", "-g1")
# The same checks as calls instead of inline code, which the unrolled kernels take long to compile.
SANITISE += ("--param=asan-instrumentation-with-call-threshold=0",)


def need(available, what):
    """CI has every tool, so there a missing one is a failure."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def sanitiser_runtime():
    need(sys.platform == "linux" and platform.machine() == "x86_64", "Linux on x86-64")
    need(build.has_compiler(), "a C++ compiler")
    # ASan intercepts C++ exceptions, so their library must be loaded as early as it is.
    paths = [
        subprocess.check_output([*build.cxx(), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    need(all(map(os.path.isabs, paths)), "GCC's AddressSanitizer")
    return " ".join(paths)


def _built(library):
    output = OUT / f"_{library.name}.so"
    build.build(library, output, OUT)
    return output


def sanitised_cpu_library():
    sanitiser_runtime()
    return _built(build.cpu_libraries((*SANITISE, "-O1"))[-1])


def emulated_library():
    sanitiser_runtime()
    defines = ("-DGRAPHATTN_CUDA", "-DGRAPHATTN_DISPATCH_KEY=CPU", f"-I{EMULATOR}")
    compiler = (*build.cxx(), *build.HOST_FLAGS, *SANITISE, *defines, "-O1", "-x", "c++")
    compiler += ("-fno-strict-aliasing",)
    units = tuple(build.Unit(path, compiler, "emulated") for path in EMULATOR.glob("*.cpp"))
    for pattern in ("cuda/*.cu", "cuda/device.cpp", "ops/*.cpp"):
        units += build.units(pattern, compiler, "emulated")
    return build.Library("emulated", units, (*build.cxx(), *SANITISE))


def emulated(fault=None):
    """With a ``fault``, one kernel is built from a copy of the sources with one edit."""
    library = emulated_library()
    if fault is None:
        return _built(library)
    sources = OUT / "sources" / fault.name
    shutil.copytree(build.CSRC / "cuda", sources / "cuda", dirs_exist_ok=True)
    edited = sources / "cuda" / fault.file
    assert edited.read_text().count(fault.old) == 1
    edited.write_text(edited.read_text().replace(fault.old, fault.new))
    units = tuple(
        build.Unit(sources / "cuda" / fault.kernel, (*unit.compiler, f"-I{sources}"), fault.name)
        if unit.source.name == fault.kernel
        else unit
        for unit in library.units
    )
    return _built(dataclasses.replace(library, name=fault.name, units=units))


def run_tests(*arguments, library=None, **variables):
    if library is not None:
        variables |= {
            "PYG_GRAPHATTN_CPU_LIBRARY": str(library),
            "LD_PRELOAD": sanitiser_runtime(),
            # New memory is all ones, so whatever a kernel fails to write is NaN.
            "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:"
            "malloc_fill_byte=255:max_malloc_fill_size=100000000",
        }
    command = [sys.executable, "-m", "pytest", "-qx", "--capture=sys", "-p", "no:cacheprovider"]
    return subprocess.run(
        [*command, *arguments],
        cwd=ROOT,
        env=os.environ | variables | {"CUDA_VISIBLE_DEVICES": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_passes(result, library_name):
    assert result.returncode == 0, result.stdout[-6000:]
    assert f"kernels: {library_name}\n" in result.stdout

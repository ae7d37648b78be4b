"""All that can be known of the CUDA kernels without a GPU."""

import re
from typing import NamedTuple

import pytest

from csrc import build
from tests.builds import instrumented


def test_compiles_and_links_for_sm_90_without_spills():
    nvcc = build.find_nvcc()
    instrumented.need(nvcc, "nvcc")
    library = build.cuda_library(nvcc, "9.0", ["-Xptxas=-v"])
    messages = build.build(library, instrumented.OUT / "_cuda.so", instrumented.OUT)
    kernels = re.findall(r"properties for (\S+)\n.*?(\d+) bytes spill stores", messages)
    assert len(kernels) == messages.count("Compiling entry function") > 0
    assert [name for name, spilled in kernels if spilled != "0"] == []
    assert "warning" not in messages


@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_emulated_kernels_match_their_twins(order):
    library = instrumented.emulated()
    result = instrumented.run_tests("tests/kernels", library=library, EMULATOR_ORDER=order)
    instrumented.assert_passes(result, "emulated")


class Fault(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    kernel: str
    test: str
    symptom: str


FAULTS = [
    Fault(
        name="one_row_too_many",
        file="launch.h",
        old="if (row < rows)",
        new="if (row <= rows)",
        kernel="dropout.cu",
        test="tests/kernels/test_dropout.py",
        symptom="AddressSanitizer: heap-buffer-overflow",
    ),
    Fault(
        name="no_barrier_between_tiles",
        file="tiles.h",
        old="__syncthreads();  // The last tile has been used.",
        new="",
        kernel="attention.cu",
        test="tests/kernels/test_attention.py",
        symptom="Tensor-likes are not close",
    ),
]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_emulation_finds_a_planted_fault(fault):
    result = instrumented.run_tests(fault.test, library=instrumented.emulated(fault))
    assert result.returncode != 0
    assert fault.symptom in result.stdout


def test_architecture_lists():
    assert build.gencode_flags("8.0;9.0+PTX") == [
        "-gencode=arch=compute_80,code=sm_80",
        "-gencode=arch=compute_90,code=sm_90",
        "-gencode=arch=compute_90,code=compute_90",
    ]
    with pytest.raises(ValueError, match=r"TORCH_CUDA_ARCH_LIST.*'Hopper'"):
        build.gencode_flags("Hopper")

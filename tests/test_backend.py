import os
import subprocess
import sys

import pytest
import torch

from pyg_graphattn import ops, use_backend
from pyg_graphattn.cli import main
from pyg_graphattn.scatter import softmax as twin


def python(program, **variables):
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_a_missing_library_warns_once_and_native_raises(tmp_path):
    program = """
import warnings, torch, pyg_graphattn
warnings.simplefilter("always")
layer, arguments = pyg_graphattn.nn.GATConv(2, 2), (torch.ones(2, 2), torch.tensor([[0], [1]]))
layer(*arguments), layer(*arguments)
with pyg_graphattn.use_backend("native"):
    layer(*arguments)
"""
    errors = python(program, PYG_GRAPHATTN_CPU_LIBRARY=str(tmp_path / "none.so")).stderr
    assert errors.count("slower scatter fallback") == errors.count("Install a C++17 compiler") == 1
    assert errors.endswith("cannot be used: the CPU library was not built\n")


def test_the_variable_chooses_the_backend():
    program = "import pyg_graphattn as p, torch; print(p.backend.is_native(torch.device('cpu')))"
    assert python(program, PYG_GRAPHATTN_BACKEND="scatter").stdout == "False\n"


def test_an_unknown_backend():
    with pytest.raises(ValueError, match="not 'fast'"), use_backend("fast"):
        pass


def test_other_devices_use_the_twins():
    src, index = torch.ones(3, device="meta"), torch.zeros(3, dtype=torch.long, device="meta")
    assert ops.softmax(src, index, num_nodes=1).shape == (3,)
    with use_backend("native"), pytest.raises(RuntimeError, match="no kernels for meta"):
        ops.softmax(src, index, num_nodes=1)


def test_doctor(capsys, monkeypatch):
    assert main(["doctor"]) == 0
    assert "library cpu_" in capsys.readouterr().out
    right = twin.softmax
    monkeypatch.setattr(twin, "softmax", lambda *arguments: 1.01 * right(*arguments))
    assert main(["doctor"]) == 1
    assert "softmax        FAILED: differs" in capsys.readouterr().out

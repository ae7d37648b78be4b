import os
from pathlib import Path

import pytest
import torch

from pyg_graphattn import backend, use_backend

DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


def pytest_terminal_summary(terminalreporter):
    names = " ".join(library.name for library in backend.libraries.values())
    terminalreporter.write_line(f"kernels: {names}")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=DEVICES)
def device(request):
    """Also the default device, so that a test's tensors and modules are made on it."""
    if request.param == "cpu":  # A default device slows every call, and confuses tracers.
        yield torch.device("cpu")
        return
    with torch.device(request.param) as default:
        yield default


@pytest.fixture(params=["native", "scatter"])
def each_backend(request):
    """Under "native", falling back is an error."""
    with use_backend(request.param):
        yield request.param


@pytest.fixture
def native():
    with use_backend("native"):
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of data sets and reference outputs. Once it is named, all of it must be there."""
    folder = os.environ.get("PYG_GRAPHATTN_DATA")
    if not folder:
        pytest.skip("set PYG_GRAPHATTN_DATA to the folder of data sets and reference outputs")
    return Path(folder)

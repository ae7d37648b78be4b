import pytest

from pyg_graphattn import training
from tests.molecules import TINY, write_csv


@pytest.fixture(scope="session")
def csv_file(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("data") / "molecules.csv")


@pytest.fixture
def train(csv_file, tmp_path):
    def run(name="run", **settings):
        settings = TINY | {"dataset": csv_file, "target": "oxygen"} | settings
        return training.train(tmp_path / name, quiet=True, **settings)

    return run


@pytest.fixture(scope="session", params=["graphormer", "gat"])
def run(request, csv_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    training.train(folder, dataset=csv_file, target="oxygen", model=request.param, **TINY)
    return folder

import shutil
import subprocess
import sys
import urllib.error
import urllib.request

import pytest
import torch

from pyg_graphattn.mol import graphs, ogb_sets, splits


@pytest.fixture
def copy_of(data, tmp_path):
    def copy(name):
        shutil.copytree(data / name, tmp_path / name, copy_function=shutil.copyfile)
        (tmp_path / name).chmod(0o755)
        return tmp_path

    return copy


def test_molhiv_loads_twice(copy_of):
    root = copy_of("ogbg_molhiv")
    for _ in range(2):
        molecules = ogb_sets.load("ogbg-molhiv", root)
        actives = [int(molecules.labels[rows].sum()) for rows in molecules.split.values()]
        assert (len(molecules.graphs), actives) == (41_127, [1232, 81, 130])
    with pytest.raises(Exception, match="Weights only load failed"):  # It is still on.
        torch.load(next((root / "ogbg_molhiv" / "processed").glob("geometric*")))


def test_the_scaffold_split_is_ogbs(copy_of):
    molecules = ogb_sets.load("ogbg-molbace", copy_of("ogbg_molbace"))
    split = splits.by_scaffold([splits.scaffold(graphs.parse(s)) for s in molecules.structures])
    assert {k: sorted(v) for k, v in split.items()} == {
        k: sorted(v) for k, v in molecules.split.items()
    }


def test_without_a_network_the_message_says_where_to_put_the_set(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr(urllib.request, "urlopen", offline)
    for _ in range(2):  # The first failure must leave nothing that changes the second.
        with pytest.raises(
            ValueError, match=r"cannot download.*Unpack .*hiv.zip so that .*ogbg_molhiv"
        ):
            ogb_sets.load("ogbg-molhiv", tmp_path)


def test_imports_are_light_and_check_no_version():
    program = """
import sys, pyg_graphattn.cli, pyg_graphattn.models
assert not {"ogb", "rdkit", "sklearn"} & set(sys.modules)
import pyg_graphattn.training, ogb.version
assert ogb.version.check_outdated is None
"""
    subprocess.run([sys.executable, "-c", program], check=True)

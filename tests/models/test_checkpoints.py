import argparse
import os

import pytest
import torch

from pyg_graphattn.models import Graphormer
from pyg_graphattn.nn import SpatialEncoding
from tests.graphs import random_batch


class Trap:
    """Unpickling this makes a folder."""

    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_save_and_load(tmp_path):
    model = Graphormer([4], 6, 2, 3, heads=2, max_hops=2, edge_dim=1, level="node").double().eval()
    model.save(tmp_path / "model.pt")
    loaded = Graphormer.load(tmp_path / "model.pt")
    arguments = torch.randint(4, (9,)), random_batch([9])[0], torch.randn(16)
    assert loaded.config == model.config
    assert torch.equal(loaded(*arguments), model(*arguments))


def test_a_custom_encoding_must_be_passed_again(tmp_path):
    model = Graphormer(1, 4, 1, 1, heads=2, spatial=SpatialEncoding(2, 3))
    model.save(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="pass spatial="):
        Graphormer.load(tmp_path / "model.pt")
    loaded = Graphormer.load(tmp_path / "model.pt", spatial=SpatialEncoding(2, 3))
    assert torch.equal(loaded.spatial.table, model.spatial.table)


def test_load_refuses_what_it_cannot_read(tmp_path):
    path = tmp_path / "model.pt"
    Graphormer(1, 4, 1, 1, heads=2).save(path)
    stored = torch.load(path)
    for contents, message in [
        (stored | {"version": 99}, "format version 99"),
        (stored | {"state": {}}, "Missing key"),
        (stored | {"config": Trap(tmp_path / "sprung")}, "holds Python objects"),
        (stored["state"], "is not a pyg_graphattn.Graphormer file"),
    ]:
        torch.save(contents, path)
        with pytest.raises(ValueError, match=message):
            Graphormer.load(path)
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def official(data):
    return data / "graphormer_reference" / "post_norm.ckpt.pt"


@pytest.mark.parametrize("name", ["post_norm", "pre_norm"])
def test_microsofts_outputs_and_biases(name, data, device, each_backend):
    folder = data / "graphormer_reference"
    cases = torch.load(folder / f"{name}.cases.pt", device)
    model = Graphormer.from_official(folder / f"{name}.ckpt.pt", cases["max_hops"])
    arguments = [cases[key] for key in ("x", "edge_index", "edge_attr", "batch")]
    with torch.no_grad():
        actual = [model(*arguments), *model.attention_bias(*arguments)[:8]]
    expected = [cases["output"], *cases["attention_bias"]]
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def test_a_new_head_survives_saving(official, tmp_path):
    Graphormer.from_official(official, out_channels=7).save(tmp_path / "model.pt")
    tuned, original = Graphormer.load(tmp_path / "model.pt"), Graphormer.from_official(official)
    assert tuned.head[-1].out_features == 7
    torch.testing.assert_close(tuned.blocks.state_dict(), original.blocks.state_dict())


def test_official_settings_objects_are_never_run(official, tmp_path):
    extras = {"args": argparse.Namespace(lr=1), "cfg": Trap(tmp_path / "sprung")}
    torch.save(torch.load(official) | extras, tmp_path / "real.pt")
    assert len(Graphormer.from_official(tmp_path / "real.pt").blocks) == 2
    assert not (tmp_path / "sprung").exists()


def test_damaged_official_files(official, tmp_path):
    path, stored = tmp_path / "bad.pt", torch.load(official)
    path.write_bytes(official.read_bytes()[:5000])
    with pytest.raises(ValueError, match="truncated"):
        Graphormer.from_official(path)
    torch.save(stored["model"], path)
    with pytest.raises(ValueError, match="no 'model' entry"):
        Graphormer.from_official(path)
    del stored["model"]["encoder.graph_encoder.layers.1.fc2.bias"]
    torch.save(stored, path)
    with pytest.raises(ValueError, match=r"missing the weight .*layers\.1\.fc2\.bias"):
        Graphormer.from_official(path)

import csv
import io
import itertools

import pytest

from pyg_graphattn import training
from pyg_graphattn.cli import main
from tests.molecules import REJECTED, write_csv


def predicted(run, path, capsys):
    capsys.readouterr()
    assert main(["predict", str(run), str(path)]) == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def test_one_row_for_each_row_in_order(run, tmp_path, capsys):
    rows = [("a", "CCO"), ("b", REJECTED), ("c", ""), ("d", "[Na+].[Cl-]"), ("e", "C")] * 300
    out = predicted(run, write_csv(tmp_path / "a.csv", rows, "id,SMILES"), capsys)
    assert [(row["id"], row["SMILES"]) for row in out] == rows
    assert all(
        bool(row["error"]) == (row["id"] in "bc") != bool(row["predicted_oxygen"]) for row in out
    )
    assert "valence" in out[1]["error"]
    (alone,) = training.predict(run, ["OCC"])
    assert float(out[-5]["predicted_oxygen"]) == pytest.approx(alone.values["oxygen"], rel=1e-4)


def test_text_never_becomes_a_formula(run, tmp_path, capsys):
    rows = [("C", note) for note in ("=1+1", "@A1", "+x", "-x", "-1.5")]
    out = predicted(run, write_csv(tmp_path / "a.csv", rows, "smiles,=note"), capsys)
    assert [row["'=note"] for row in out] == ["'=1+1", "'@A1", "'+x", "'-x", "-1.5"]


def test_input_is_streamed(run):
    assert next(training.predict(run, itertools.repeat("CC"))).error is None


@pytest.mark.parametrize(("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml")])
def test_explain(run, suffix, start, tmp_path):
    path = tmp_path / f"picture.{suffix}"
    assert main(["explain", str(run), "Oc1ccccc1", "--out", str(path)]) == 0
    assert path.read_bytes().startswith(start)
    shares = training.explain(run, "Oc1ccccc1", path)
    assert sum(shares) == pytest.approx(1)
    assert shares[2:4] == pytest.approx(shares[:4:-1])  # The ring is symmetric.
    assert shares[0] != pytest.approx(shares[4])


def test_explain_names_a_bad_molecule(run, tmp_path, capsys):
    assert main(["explain", str(run), "C(", "--out", str(tmp_path / "a.png")]) == 1
    assert "RDKit rejects" in capsys.readouterr().err

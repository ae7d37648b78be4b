"""Files as people save them give what a clean one gives."""

import gzip
import io

import pytest
import torch
from rdkit import Chem

from pyg_graphattn.mol import dataset, graphs
from pyg_graphattn.mol._ogb import ogb
from tests.molecules import REJECTED

CLEAN = "smiles,active,µM\nCCO,1,0.5\nc1ccccc1,0,-12.25\nCC(=O)O,,3\n"


def as_sdf():
    text = io.StringIO()
    with Chem.SDWriter(text) as writer:
        for smiles, *labels in (line.split(",") for line in CLEAN.splitlines()[1:]):
            molecule = Chem.MolFromSmiles(smiles)
            for name, label in zip(("active", "µM"), labels, strict=True):
                molecule.SetProp(name, label)
            writer.write(molecule)
    return text.getvalue()


FORMS = {
    "clean.csv": CLEAN.encode(),
    "tabs.tsv": CLEAN.replace(",", "\t").encode(),
    "decimal_commas.csv": CLEAN.replace(",", ";").replace(".", ",").encode(),
    "byte_order_mark.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "capitals.csv": CLEAN.replace("smiles", "SMILES").encode(),
    "padded.csv": CLEAN.replace(",", " , ").encode(),
    "empty_rows.csv": CLEAN.replace("\n", "\n,,\n\n").encode(),
    "title.csv": f"Assay 7, plate 2\n\n{CLEAN}".encode(),
    "floats.csv": CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0.0,").encode(),
    "words.csv": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",FALSE,").encode(),
    "zipped.csv.gz": gzip.compress(CLEAN.encode()),
    "spaces.smi": CLEAN.replace(",,", ",NA,").replace(",", " ").encode(),
    "blocks.sdf": as_sdf().encode(),
    "blocks.sdf.gz": gzip.compress(as_sdf().replace("\n", "\r\n").encode()),
}


def read(path, contents, targets=("active", "µM"), split="random"):
    path.write_bytes(contents)
    return dataset.from_file(path, targets, split)


@pytest.mark.parametrize("name", FORMS)
def test_forms(name, tmp_path):
    molecules = read(tmp_path / name, FORMS[name])
    expected = torch.tensor([[1, 0.5], [0, -12.25], [torch.nan, 3]])
    torch.testing.assert_close(molecules.labels, expected, equal_nan=True)
    assert [graph.num_nodes for graph in molecules.graphs] == [3, 6, 4]
    assert molecules.rejected == []


def test_a_rejected_molecule_is_reported_and_the_rest_keep_their_labels(tmp_path):
    molecules = read(tmp_path / "a.csv", CLEAN.replace("c1ccccc1", REJECTED).encode())
    assert molecules.structures == ["CCO", "CC(=O)O"]
    assert molecules.labels[:, 1].tolist() == [0.5, 3]
    ((line, reason),) = molecules.rejected
    assert line == 3
    assert "valence" in reason


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "no header with a column 'smiles'"),
        (b"smiles,y\n", "no usable molecule"),
        (b"smiles,x\nC,1\n", "no column 'y', only: smiles, x"),
        (b"smiles,y,y\nC,1,0\n", "2 columns named 'y'"),
        (b"smiles,y\nC,1\nCC,>10\n", "line 3, column 'y': '>10' is not"),
        (b'smiles,y\nC,"1,234"\n', "line 2, column 'y': '1,234' could have decimals or thousands"),
        (b"smiles,y\nC,0,5\n", "line 2: there are cells past"),
        (b'smiles,y\n"C,1\nCC,0\n', "line 2 has a stray quote"),
        (b"smiles_a,smiles_b,y\nC,C,1\n", "several columns of SMILES"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged gzip"),
        (b"PK\3\4\0\0", "is not text"),
    ],
)
def test_what_is_ambiguous_or_damaged_is_named(contents, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "a.csv", contents, ["y"])


@pytest.mark.parametrize("smiles", ["C", "[Na+].[Cl-]", "C/C=C/[C@H](N)c1ccccc1"])
def test_graphs_are_ogbs(smiles):
    graph, expected = graphs.to_graph(graphs.parse(smiles)), ogb.utils.smiles2graph(smiles)
    for ours, theirs in (
        ("x", "node_feat"),
        ("edge_index", "edge_index"),
        ("edge_attr", "edge_feat"),
    ):
        assert graph[ours].tolist() == expected[theirs].tolist()

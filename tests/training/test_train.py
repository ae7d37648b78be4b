import json
import os
import subprocess
import sys

import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score, root_mean_squared_error

from pyg_graphattn import training
from pyg_graphattn.cli import main
from pyg_graphattn.models import Graphormer
from pyg_graphattn.mol import fingerprints, graphs
from pyg_graphattn.training._forest import Forest
from pyg_graphattn.training._task import Task
from tests.molecules import REJECTED, ROWS, TINY, flags, write_csv

TEST_ROWS = [row for row in ROWS if row[3] == "test"]


def weights(folder):
    return torch.load(folder / "checkpoint.pt")["trainer"]["network"]


def predictions(folder, target):
    return [p.values[target] for p in training.predict(folder, [row[0] for row in TEST_ROWS])]


@pytest.mark.parametrize("model", ["graphormer", "gat", "gatv2"])
def test_learns_and_reports_the_best_validation_epoch(model, train, tmp_path):
    metrics = train(model=model, epochs=12, lr=0.02, dropout=0)
    assert metrics == json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert metrics["valid"] == max(row["valid"] for row in metrics["history"]) > 0.9
    labels = [row[1] for row in TEST_ROWS]
    assert metrics["test"] == roc_auc_score(labels, predictions(tmp_path / "run", "oxygen"))
    assert (tmp_path / "run" / "curves.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("with_forest", [False, True])
def test_regression_is_in_the_labels_units(with_forest, train, tmp_path):
    metrics = train(target="size", fingerprints=with_forest, trees=10)
    error = root_mean_squared_error(
        [r[2] for r in TEST_ROWS], predictions(tmp_path / "run", "size")
    )
    assert (metrics["metric"], metrics["test"]) == ("rmse", pytest.approx(error, rel=1e-5))
    if with_forest:
        assert metrics["valid"] <= min(
            metrics[k]["valid"] for k in ("network_alone", "forest_alone")
        )


def test_the_stored_forest_is_scikit_learns():
    x = fingerprints.stack([fingerprints.fingerprint(graphs.parse(row[0])) for row in ROWS])
    y = torch.randint(2, (len(x), 1)).float()
    theirs = RandomForestClassifier(7, criterion="entropy", min_samples_leaf=2, random_state=3)
    expected = theirs.fit(x, y[:, 0]).predict_proba(x)[:, 1]
    assert Forest.fit(x, y, True, 7, 3).predict(x)[:, 0].tolist() == pytest.approx(expected)


def test_missing_labels_are_masked(train, tmp_path):
    task, out = Task(list("abc"), "rocauc", [0] * 3, [1] * 3), torch.randn(1, 3, requires_grad=True)
    task.summed_loss(out, torch.tensor([[1, torch.nan, 0]])).backward()
    assert (out.grad != 0).tolist() == [[True, False, True]]
    rows = [(s, y, "" if k % 4 == 0 else y, 1 - y, part) for k, (s, y, _, part) in enumerate(ROWS)]
    metrics = train(
        dataset=write_csv(tmp_path / "a.csv", rows, "smiles,a,b,c,set"), target=list("abc")
    )
    scores = []
    for column, target in enumerate("abc", 1):
        labels = [row[column] for row in rows if row[4] == "test"]
        pairs = zip(labels, predictions(tmp_path / "run", target), strict=True)
        scores.append(roc_auc_score(*zip(*(pair for pair in pairs if pair[0] != ""), strict=True)))
    assert metrics["test"] == pytest.approx(sum(scores) / 3)


@pytest.mark.parametrize(
    "option",
    [{"flag": True}, {"precision": "bf16"}, {"precision": "fp16"}, {"warmup": 0.5}],
    ids=str,
)
def test_options_change_training_slightly(option, train, tmp_path):
    plain, changed = (
        train(n, dropout=0, **o)["history"][0]["loss"] for n, o in (("a", {}), ("b", option))
    )
    assert changed != plain
    assert changed == pytest.approx(plain, rel=0.1)


def test_early_stopping(train):
    assert len(train(lr=0, epochs=9, patience=2)["history"]) == 3


def test_starting_from_a_run_or_a_saved_model(train, tmp_path):
    train("first", epochs=1)
    train("second", init=tmp_path / "first", lr=0)
    torch.testing.assert_close(weights(tmp_path / "second"), weights(tmp_path / "first"))
    saved = Graphormer(graphs.ATOM_VOCABULARY, 6, 1, 5, 3, graphs.BOND_VOCABULARY)
    saved.save(tmp_path / "saved.pt")
    train("third", init=tmp_path / "saved.pt", lr=0)
    assert torch.equal(weights(tmp_path / "third")["model.virtual_node"], saved.virtual_node)


def test_starting_from_microsofts_checkpoint(train, data, tmp_path):
    path = data / "graphormer_reference" / "pre_norm.ckpt.pt"
    train(init=path, lr=0)
    expected = Graphormer.from_official(path).spatial.table
    assert torch.equal(weights(tmp_path / "run")["model.spatial.table"], expected)


def test_resuming_after_a_kill_at_each_write(train, tmp_path, monkeypatch):
    class Killed(BaseException):
        pass

    def fsync(descriptor):
        nonlocal writes
        writes += 1
        if writes == fatal:
            raise Killed

    monkeypatch.setattr(os, "fsync", fsync)
    writes = fatal = 0
    expected = train("unbroken", model="gat")
    assert writes >= 7
    for fatal in range(1, writes + 1):
        writes = 0
        with pytest.raises(Killed):
            train(str(fatal), model="gat")
        assert train(str(fatal), model="gat", resume=True)["test"] == expected["test"]
        ours, theirs = weights(tmp_path / str(fatal)), weights(tmp_path / "unbroken")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_a_run_is_never_overwritten(train):
    train()
    with pytest.raises(ValueError, match="not empty: pass --resume"):
        train()
    with pytest.raises(ValueError, match=r"cannot resume .* with --seed 1"):
        train(resume=True, seed=1)


def test_two_processes_train_as_one(train, csv_file, tmp_path):
    settings = TINY | {"dataset": csv_file, "target": "size", "dropout": 0, "device": "cpu"}
    launcher = ["torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launcher += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "pyg_graphattn", "train", *flags(**settings, out=tmp_path / "two")]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-m", *launcher, *command], env=environment, check=True)
    one, two = train(**settings), json.loads((tmp_path / "two" / "metrics.json").read_text())
    for key in ("valid", "test"):
        assert two[key] == pytest.approx(one[key], rel=1e-4)


def test_rejected_rows_are_listed(train, tmp_path):
    path = write_csv(tmp_path / "a.csv", [*ROWS[:40], (REJECTED, 1, 1, "train"), *ROWS[40:]])
    assert train(dataset=path)["rejected"] == 1
    assert (tmp_path / "run" / "rejected.csv").read_text().splitlines()[1].startswith("42,")


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([r for r in ROWS if r[3] != "valid" or r[1]], {}, "validation split has only one class"),
        (ROWS, {"target": "potency"}, "has no column 'potency'"),
        (ROWS, {"heads": 3}, "not a multiple of --heads"),
        (ROWS, {"dataset": "missing.csv"}, "missing.csv"),
        (ROWS, {"dataset": "ogbg-molhiv"}, "are for files"),
    ],
)
def test_the_command_reports_errors_in_one_line(rows, settings, message, tmp_path, capsys):
    base = {"dataset": write_csv(tmp_path / "a.csv", rows), "target": "oxygen"}
    assert main(["train", *flags(**TINY | base | settings, out=tmp_path / "run")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "run").exists()

"""The code in the README, the docs, the examples and the benchmarks runs."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks import __main__ as benchmarks
from benchmarks.harness import OURS, Work, check_agreement
from tests.graphs import random_edges
from tests.molecules import ROWS, write_csv

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_python_blocks(page, tmp_path, monkeypatch, native):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "assay.csv", ROWS * 3, "smiles,active,size,set")
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["main"]()


def test_inductive_example(monkeypatch, native):
    with_edges, without = run_example("inductive", monkeypatch)
    assert with_edges > 0.9 > 0.7 > without


def test_citation_example(data, tmp_path, monkeypatch, capsys, native):
    (tmp_path / "Cora").mkdir()
    (tmp_path / "Cora" / "raw").symlink_to(data / "Cora" / "raw")
    run_example("citation", monkeypatch, "Cora", "--root", tmp_path, "--seeds", 1, "--epochs", 30)
    assert float(re.search(r"test accuracy: ([\d.]+)", capsys.readouterr().out)[1]) > 70


def test_demo_model_beats_the_mean(capsys):
    runpy.run_path(str(ROOT / "examples" / "demo.py"))["train_graphormer"]()
    ours, mean = re.search(r"RMSE: ([\d.]+); .* mean: ([\d.]+)", capsys.readouterr().out).groups()
    assert float(ours) < float(mean)


def test_benchmark_on_a_users_graph(tmp_path, monkeypatch):
    np.savez(tmp_path / "mine.npz", edge_index=random_edges(50, 50, 200).numpy())
    options = [
        "--graph",
        tmp_path / "mine.npz",
        "--peers",
        "pyg",
        "--seconds",
        0,
        "--out",
        tmp_path,
    ]
    monkeypatch.setattr(sys, "argv", ["benchmarks", "gat", *map(str, options)])
    benchmarks.main()
    assert (tmp_path / "gat.md").read_text().count("| mine, ") == 2
    assert (tmp_path / "gat.png").exists()


def test_benchmarks_refuse_to_time_different_results():
    contenders = {
        OURS: Work(list, lambda: [torch.ones(3)]),
        "pyg": Work(list, lambda: [torch.rand(3)]),
    }
    with pytest.raises(AssertionError, match="pyg and we differ"):
        check_agreement(contenders)

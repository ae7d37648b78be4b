"""Using a finished run."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

import torch
from rdkit import Chem
from torch_geometric.data import Batch, Data

from pyg_graphattn._storage import PathLike, atomic_write
from pyg_graphattn.mol import drawing, fingerprints, graphs
from pyg_graphattn.mol.files import read_table
from pyg_graphattn.mol.table import Row
from pyg_graphattn.training._predictor import Predictor
from pyg_graphattn.training._run import Run
from pyg_graphattn.training._team import choose_device

_ROWS_AT_ONCE = 1024
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


class Prediction(NamedTuple):
    values: dict[str, float]  # By target: probabilities, or values. Empty if there is an error.
    error: str | None


def predict(run: PathLike, smiles: Iterable[str], *, device: str = "auto") -> Iterator[Prediction]:
    """Yields ``(values by target, error)`` for each SMILES string, in order."""
    if isinstance(smiles, str):
        raise TypeError("'smiles' must be a list of strings, not one string")
    # Anything but text, such as the NaN of an empty cell in pandas, counts as empty.
    rows = (Row(0, [], text.strip() if isinstance(text, str) else "") for text in smiles)
    return (prediction for _, prediction in _stream(_load(run, device), rows))


def predict_file(
    run: PathLike,
    path: PathLike,
    out: TextIO,
    *,
    smiles_column: str | None = None,
    device: str = "auto",
) -> None:
    """Writes CSV to ``out``: each row of the file, its predictions, and any error."""
    predictor, table = _load(run, device), read_table(path, smiles_column)
    targets, header = predictor.task.targets, list(table.columns)
    for name in (*(f"predicted_{target}" for target in targets), "error"):
        while name in header:
            name += "_"
        header.append(name)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_as_text, header))
    for row, (values, error) in _stream(predictor, table.rows):
        numbers = [f"{values[target]:.6g}" if values else "" for target in targets]
        writer.writerow(map(_as_text, [*row.cells, *numbers, error or ""]))


def explain(run: PathLike, smiles: str, out: PathLike) -> list[float]:
    """Draws the molecule to a PNG or SVG file, and returns its atoms' shares of attention."""
    predictor, smiles = _load(run, "cpu"), smiles.strip()
    molecule, graph = _usable(predictor, Row(0, [], smiles))
    with torch.no_grad():
        attention = predictor.network.atom_attention(Batch.from_data_list([graph]))
    shares = (attention / attention.sum()).tolist()
    ((values, _),) = _predictions(predictor, [Row(0, [], smiles)])
    caption = ", ".join(f"{target}: {value:.3g}" for target, value in islice(values.items(), 3))
    picture = drawing.draw(molecule, shares, f"Predicted {caption}", Path(out))
    with atomic_write(out) as file:
        file.write(picture)
    return shares


def _load(run: PathLike, device: str) -> Predictor:
    path = Path(run) if Path(run).is_file() else Run(run).model
    if not path.exists():
        raise ValueError(f"{run} is not a trained run: it has no {path.name}")
    predictor = Predictor.load(path)
    predictor.network.to(choose_device(device))
    return predictor


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running the cell as a formula. Numbers stay numbers."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _usable(predictor: Predictor, row: Row) -> tuple[Chem.Mol, Data]:
    if row.problem:
        raise graphs.MoleculeError(row.problem)
    molecule, limit = graphs.parse(row.structure), predictor.network.max_atoms
    if molecule.GetNumAtoms() > limit:
        raise graphs.MoleculeError(f"the molecule has more than the model's {limit} atoms")
    return molecule, graphs.to_graph(molecule)


def _stream(predictor: Predictor, rows: Iterator[Row]) -> Iterator[tuple[Row, Prediction]]:
    while chunk := list(islice(rows, _ROWS_AT_ONCE)):
        yield from zip(chunk, _predictions(predictor, chunk), strict=True)


def _predictions(predictor: Predictor, rows: Sequence[Row]) -> list[Prediction]:
    results, usable = {}, {}
    for k, row in enumerate(rows):
        try:
            usable[k] = _usable(predictor, row)
        except graphs.MoleculeError as error:
            results[k] = Prediction({}, str(error))
    values = predictor.from_graphs([graph for _, graph in usable.values()])
    if predictor.forest is not None and usable:
        x = fingerprints.stack([fingerprints.fingerprint(m) for m, _ in usable.values()])
        values = values.lerp(predictor.forest.predict(x), predictor.forest_share)
    for k, numbers in zip(usable, values.tolist(), strict=True):
        results[k] = Prediction(dict(zip(predictor.task.targets, numbers, strict=True)), None)
    return [results[k] for k in range(len(rows))]

"""Labelled molecules, and how a user's file becomes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch_geometric.data import Data

from pyg_graphattn._storage import PathLike
from pyg_graphattn.mol import graphs, splits
from pyg_graphattn.mol.files import read_table
from pyg_graphattn.mol.labels import parse_labels


@dataclass
class Molecules:
    graphs: Sequence[Data]
    labels: Tensor  # [molecules, targets]; NaN where missing.
    targets: list[str]
    split: splits.Split
    structures: Sequence[str] | None  # SMILES or mol blocks, if known.
    ogb_name: str | None = None
    rejected: list[tuple[int, str]] = field(default_factory=list)  # Lines left out, and why.


def from_file(
    path: PathLike,
    targets: Sequence[str],
    split: str = "scaffold",
    seed: int = 0,
    smiles_column: str | None = None,
) -> Molecules:
    """``split`` is "scaffold", "random" or the name of a column."""
    table = read_table(path, smiles_column)
    if not targets:
        raise ValueError(f"choose --target among the columns of {path}: {', '.join(table.columns)}")
    columns = [table.find(target) for target in targets]
    split_column = None if split in ("scaffold", "random") else table.find(split)

    rows, kept, scaffolds, rejected = [], [], [], []
    for row in table.rows:
        if row.problem:
            raise ValueError(f"{path}, line {row.line}: {row.problem}")
        try:
            molecule = graphs.parse(row.structure)
            kept.append(graphs.to_graph(molecule))
        except graphs.MoleculeError as error:
            rejected.append((row.line, str(error)))
            continue
        rows.append(row)
        if split == "scaffold":
            scaffolds.append(splits.scaffold(molecule))
    if not rows:
        first = "; line {}: {}".format(*rejected[0]) if rejected else ""
        raise ValueError(f"{path} has no usable molecule{first}")

    places = [f"{path}, line {row.line}" for row in rows]
    labels = [
        parse_labels([row.cells[k] for row in rows], places, table.columns[k], table.delimiter)
        for k in columns
    ]
    if split_column is not None:
        parts = splits.by_column([row.cells[split_column] for row in rows], places, split)
    elif split == "random":
        parts = splits.at_random(len(rows), seed)
    else:
        parts = splits.by_scaffold(scaffolds)
    names, structures = [table.columns[k] for k in columns], [row.structure for row in rows]
    return Molecules(kept, torch.tensor(labels).t(), names, parts, structures, rejected=rejected)

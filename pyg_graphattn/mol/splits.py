"""Ways to divide molecules among training, validation and test."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from rdkit import Chem
from rdkit.Chem.Scaffolds.MurckoScaffold import MurckoScaffoldSmiles

Split = dict[str, list[int]]

PARTS = ("train", "valid", "test")
_SPELLINGS = {"training": "train", "val": "valid", "validation": "valid", "testing": "test"}


def scaffold(molecule: Chem.Mol) -> str:
    return MurckoScaffoldSmiles(mol=molecule, includeChirality=True)


def by_scaffold(scaffolds: Sequence[str]) -> Split:
    """OGB's rule: largest group first, ties by the later first row, filling 80 / 10 / 10."""
    groups = defaultdict(list)
    for row, key in enumerate(scaffolds):
        groups[key].append(row)
    train: list[int] = []
    valid: list[int] = []
    test: list[int] = []
    for group in sorted(groups.values(), key=lambda rows: (len(rows), rows[0]), reverse=True):
        if len(train) + len(group) <= 0.8 * len(scaffolds):
            train += group
        elif len(train) + len(valid) + len(group) <= 0.9 * len(scaffolds):
            valid += group
        else:
            test += group
    return {"train": train, "valid": valid, "test": test}


def at_random(count: int, seed: int) -> Split:
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    parts = order.tensor_split([count * 8 // 10, count * 9 // 10])
    return {name: rows.tolist() for name, rows in zip(PARTS, parts, strict=True)}


def by_column(cells: Sequence[str], places: Sequence[str], column: str) -> Split:
    split: Split = {name: [] for name in PARTS}
    for row, cell in enumerate(cells):
        part = _SPELLINGS.get(cell.lower(), cell.lower())
        if part not in split:
            raise ValueError(
                f"{places[row]}, column '{column}': '{cell}' is not train, valid or test"
            )
        split[part].append(row)
    return split

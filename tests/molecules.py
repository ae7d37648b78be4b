"""A small labelled set, made up for tests."""

from pathlib import Path

RINGS = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CC1", "c1ccsc1", "C1CCOC1", "C1CCNCC1", "c1ccoc1"]
GROUPS = ["C", "CC", "O", "N", "OC", "NC", "Cl", "OCC", "CCC", "OC(=O)"]
REJECTED = "Cc1ccc([B-2]2(c3ccc(C)cc3)=NCCO2)cc1"

# SMILES, whether the group has oxygen, a size, and the split.
ROWS = [
    (
        group + ring,
        int("O" in group),
        len(group + ring) / 4,
        {0: "valid", 1: "test"}.get(k, "train"),
    )
    for k, ring in enumerate(RINGS)
    for group in GROUPS
]
TINY = {"layers": 1, "width": 8, "heads": 2, "epochs": 2, "batch_size": 16, "split": "set"}


def write_csv(path: Path, rows=ROWS, header="smiles,oxygen,size,set"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n")
    return path


def flags(**settings):
    return [word for k, v in settings.items() for word in ("--" + k.replace("_", "-"), str(v))]

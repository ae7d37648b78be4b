"""What every file of molecules is read as: named columns, and a stream of rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple


class Row(NamedTuple):
    line: int
    cells: list[str]  # One per column.
    structure: str  # SMILES, or a mol block.
    problem: str | None = None  # Why the cells cannot be matched with the columns.


@dataclass
class Table:
    name: str
    columns: list[str]
    rows: Iterator[Row]
    delimiter: str | None = None

    def find(self, column: str) -> int:
        """The position of a column; case matters only if it tells two columns apart."""
        for key in (str, str.casefold):
            found = [k for k, name in enumerate(self.columns) if key(name) == key(column.strip())]
            if len(found) == 1:
                return found[0]
            if found:
                raise ValueError(f"{self.name} has {len(found)} columns named '{column}'")
        raise ValueError(f"{self.name} has no column '{column}', only: {', '.join(self.columns)}")

"""Tables with a column of SMILES: finds the header and the delimiter, and streams the rows."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from pyg_graphattn.mol.table import Row, Table

_HEADER_SEARCH_LINES = 100
_SPACES = " "  # As a delimiter, any run of white space.
_LIKE_SMILES = re.compile(r"(\w+ )?\w*smiles\w*", re.IGNORECASE)  # Such as canonical_smiles.


def read_delimited(
    name: str, lines: Iterator[str], smiles_column: str | None, is_smiles_file: bool
) -> Table:
    head = list(islice(lines, _HEADER_SEARCH_LINES))
    if header := _find_header(name, head, smiles_column, is_smiles_file):
        start, delimiter, columns, smiles_column = header
    elif is_smiles_file and smiles_column is None:
        start, delimiter, columns, smiles_column = 0, _SPACES, ["smiles", "name"], "smiles"
    else:
        raise ValueError(
            f"{name} has no header with a column '{smiles_column or 'smiles'}'. "
            f"Add one, or name the column with --smiles-column"
        )
    table = Table(name, columns, iter(()), delimiter)
    table.rows = _rows(table, chain(head[start:], lines), start, table.find(smiles_column))
    return table


def _find_header(
    name: str, head: list[str], smiles_column: str | None, is_smiles_file: bool
) -> tuple[int, str, list[str], str] | None:
    """The header's line number, delimiter and columns, and the column of SMILES."""
    wanted = re.compile(re.escape(smiles_column or "smiles"), re.IGNORECASE)
    for pattern in [wanted] if smiles_column else [wanted, _LIKE_SMILES]:
        for number, line in enumerate(head, 1):
            for delimiter in ",;\t|" + _SPACES * is_smiles_file:
                columns = _split_header(line, delimiter)
                found = [column for column in columns if pattern.fullmatch(column)]
                if len(set(found)) > 1 and not smiles_column:
                    raise ValueError(
                        f"{name} has several columns of SMILES ({', '.join(found)}): "
                        f"choose one with --smiles-column"
                    )
                if found:
                    return number, delimiter, columns, smiles_column or found[0]
    return None


def _split_header(line: str, delimiter: str) -> list[str]:
    if delimiter == _SPACES:
        return line.split()
    cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])
    return _trimmed([cell.strip().strip('"') for cell in cells], 0)


def _trimmed(cells: list[str], least: int) -> list[str]:
    """Without padding, and without empty cells past the first ``least``."""
    cells = [cell.strip() for cell in cells]
    while len(cells) > least and not cells[-1]:
        cells.pop()
    return cells


def _records(table: Table, lines: Iterable[str], start: int) -> Iterator[tuple[int, list[str]]]:
    delimiter = table.delimiter
    if delimiter is None or delimiter == _SPACES:
        for number, line in enumerate(lines, start + 1):
            yield number, line.split(maxsplit=len(table.columns) - 1)
        return
    # Strict, as otherwise an unclosed quote swallows the rows after it. Only padding is forgiven.
    padding = re.compile(rf'(?<=[^"]") +(?={re.escape(delimiter)}|$)')
    unpadded = (padding.sub("", line) for line in lines)
    reader = csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{table.name}, line {number} has a stray quote ({error})") from None


def _rows(table: Table, lines: Iterable[str], start: int, smiles: int) -> Iterator[Row]:
    width = len(table.columns)
    for number, record in _records(table, lines, start):
        cells = _trimmed(record, width)
        if not any(cells):
            continue
        problem = None
        if len(cells) > width:
            problem = f"there are cells past the header's {width} columns: {cells[width:]}"
        cells = (cells + [""] * width)[:width]
        yield Row(number, cells, cells[smiles], problem)

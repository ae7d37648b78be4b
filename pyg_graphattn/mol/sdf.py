"""SD files. RDKit's own reader loses the data fields of a molecule that it rejects."""

import re
from collections.abc import Callable, Iterator

from pyg_graphattn.mol.table import Row, Table

_FIELD = re.compile(r"^>[^<\n]*<(.*)>.*\n((?:.*\S.*\n?)*)", re.MULTILINE)


def read_sdf(name: str, open_lines: Callable[[], Iterator[str]]) -> Table:
    """The columns are each record's title and all data fields, found by a first pass."""
    fields = list({key: None for *_, values in _records(open_lines()) for key in values})
    rows = (
        Row(line, [block.partition("\n")[0].strip(), *(values.get(f, "") for f in fields)], block)
        for line, block, values in _records(open_lines())
    )
    return Table(name, ["_Name", *fields], rows)


def _records(lines: Iterator[str]) -> Iterator[tuple[int, str, dict[str, str]]]:
    start, record = 1, []
    for number, line in enumerate(lines, 1):
        if not line.startswith("$$$$"):
            record.append(line)
            continue
        yield _split(start, record)
        start, record = number + 1, []
    if any(line.strip() for line in record):
        yield _split(start, record)


def _split(line: int, record: list[str]) -> tuple[int, str, dict[str, str]]:
    text = "".join(record)
    block, end, data = text.partition("\nM  END")
    values = {key.strip(): value.strip() for key, value in _FIELD.findall(data if end else text)}
    return line, f"{block}{end}\n", values

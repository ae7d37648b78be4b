"""Columns of labels, as people write them."""

import math
import re
from collections.abc import Sequence

_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "nan", "null", "none"), math.nan
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # A decimal mark, or one of thousands?
_LARGEST = 3e38  # In fp32.


def parse_labels(
    cells: Sequence[str], places: Sequence[str], column: str, delimiter: str | None
) -> list[float]:
    """NaN stands for a missing label. ``places`` name the cells' rows in messages."""

    def error(at: int, problem: str) -> ValueError:
        return ValueError(f"{places[at]}, column '{column}': '{cells[at]}' {problem}")

    texts = [cell.lower().replace("\N{MINUS SIGN}", "-") for cell in cells]
    mark = _decimal_mark(texts)
    if mark is None:
        mark = "," if delimiter == ";" else "."  # Spreadsheets pair them so.
        for at, text in enumerate(texts):
            if _EITHER_WAY.fullmatch(text) and mark not in text:
                raise error(at, "could have decimals or thousands: write numbers as 1234.5")

    groups = "[., '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]".replace(mark, "")
    whole = rf"(\d*|[1-9]\d{{0,2}}({groups}\d{{3}})+)"
    number = re.compile(rf"[+-]?(?=[{mark}]?\d){whole}([{mark}]\d*)?(e[+-]?\d+)?")
    labels = []
    for at, text in enumerate(texts):
        if text in _WORDS:
            labels.append(_WORDS[text])
        elif number.fullmatch(text):
            labels.append(float(re.sub(groups, "", text).replace(mark, ".")))
        else:
            raise error(at, f"is not empty, TRUE, FALSE or a number with '{mark}' for decimals")
        if abs(labels[-1]) > _LARGEST:
            raise error(at, "is too large")
    return labels


def _decimal_mark(texts: Sequence[str]) -> str | None:
    """That of the first number that shows it beyond doubt."""
    for text in texts:
        marks = re.findall(r"[.,]", text)
        if marks and marks.count(marks[-1]) == 1 and not _EITHER_WAY.fullmatch(text):
            return marks[-1]
    return None

"""Opens CSV, TSV, SMILES and SDF files, gzipped or not."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from pathlib import Path

from pyg_graphattn._storage import PathLike
from pyg_graphattn.mol.delimited import read_delimited
from pyg_graphattn.mol.sdf import read_sdf
from pyg_graphattn.mol.table import Table


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# A stream cannot be searched for its encoding first, so bytes that are not UTF-8 decide it.
codecs.register_error("pyg_graphattn.cp1252", _as_windows_1252)


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
            is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            encoding = "utf-16" if is_utf16 else "utf-8-sig"
            with io.TextIOWrapper(file, encoding, "pyg_graphattn.cp1252") as text:
                for number, line in enumerate(text, 1):
                    if "\0" in line:
                        raise ValueError(f"{path}, line {number} is not text: save as UTF-8 CSV")
                    yield line
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is a damaged gzip file: {error}") from None


def read_table(path: PathLike, smiles_column: str | None = None) -> Table:
    path = Path(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".sdf", ".sd", ".mol"):
        return read_sdf(str(path), lambda: _lines(path))
    return read_delimited(str(path), _lines(path), smiles_column, suffix in (".smi", ".smiles"))

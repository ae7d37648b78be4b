"""Molecules as graphs: OGB's sets and users' files. Internal; needs the extra ``mol``."""

from importlib.util import find_spec

if _missing := [name for name in ("ogb", "rdkit", "matplotlib") if find_spec(name) is None]:
    raise ModuleNotFoundError(
        f"working with molecules needs {', '.join(_missing)}: install pyg_graphattn[mol]"
    )
